package config

import (
	"regexp"

	"github.com/turnpike/turnpike/internal/config/document"
)

// secretKeyPattern matches the config keys whose own values are secrets.
var secretKeyPattern = regexp.MustCompile(`(?i)(key|token|secret|password|authorization)$`)

// secretValues returns the secrets that the file holds or refers to, also in the sections that are not Turnpike's.
func (l *loader) secretValues(root *document.Node) (values []string) {
	for _, name := range l.config.Secrets {
		values = append(values, l.decoder.Getenv(name))
	}
	for node, text := range root.Texts() {
		// A skill's skillKey, a session's mainKey and the like name something.
		if secretKeyPattern.MatchString(node.Name) && !nameKeyPattern.MatchString(node.Name) {
			values = append(values, text)
		}
	}
	return values
}

var nameKeyPattern = regexp.MustCompile(`(?i)^(skill|main|session)Key$|ConfigKey$`)
