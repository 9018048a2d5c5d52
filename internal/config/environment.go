package config

import (
	"cmp"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config/document"
	"github.com/turnpike/turnpike/internal/settings"
)

var (
	// secretPlacePattern matches the keys whose values go to one recipient alone.
	secretPlacePattern = regexp.MustCompile(`(?i)\.(env|headers)[.\[]|^mcp\.servers\b|(key|token|secret|password)$`)
	secretNamePattern  = regexp.MustCompile(`KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL`)
	// ordinaryPattern matches what every child needs, however the file uses it.
	ordinaryPattern = regexp.MustCompile(`^(PATH|HOME|USER|LOGNAME|HOSTNAME|SHELL|PWD|LANG|TERM|TZ|TMPDIR|NODE_EXTRA_CA_CERTS|SSL_CERT_FILE|(LC|XDG)_.*|.*_(HOME|DIR|PATH|PROXY))$`)
)

// secretVariables covers the ignored sections too: a chat channel's token is nothing for a CLI either.
func secretVariables(root *document.Node) []string {
	var names []string
	for name, holder := range root.Variables() {
		if !ordinaryPattern.MatchString(name) && (secretNamePattern.MatchString(name) || secretPlacePattern.MatchString(holder.Key())) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// HostEnv returns environ without Turnpike's own settings, NATS's, a bridge token and the config's secrets.
func (c *Config) HostEnv(environ []string) []string {
	// Never nil, which would make a child inherit everything.
	return slices.DeleteFunc(append([]string{}, environ...), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return strings.HasPrefix(name, settings.Prefix) || strings.HasPrefix(name, "NATS_") ||
			name == backends.TokenVariable || slices.Contains(c.Secrets, name)
	})
}

// variables returns the lookup for ${NAME}: the environment, and then the file's env section, which no child inherits.
func (l *loader) variables(section *document.Node) func(string) string {
	if shell := section.Get("shellEnv"); shell.Present() {
		l.Ignored = append(l.Ignored, shell.Key())
	}
	return func(name string) string {
		value, inline := os.Getenv(name), document.Decoder{Getenv: os.Getenv}
		for _, node := range []*document.Node{section.Get("vars", name), section.Get(name)} {
			if value == "" {
				inline.Strict(node, &value)
			}
		}
		l.Err = cmp.Or(l.Err, inline.Err)
		return value
	}
}

// checkVariables refuses the keys of an env object that no environment can hold.
func (l *loader) checkVariables(env *document.Node) {
	for _, variable := range l.Members(env) {
		if variable.Name == "" || strings.ContainsAny(variable.Name, "=\x00") {
			l.Failf(variable, `is not a variable's name; write NAME: "value"`)
		}
	}
}
