package config

import (
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config/document"
	"github.com/turnpike/turnpike/internal/settings"
)

var (
	// secretPlacePattern matches the config keys whose values are meant for one backend, server or skill alone.
	secretPlacePattern = regexp.MustCompile(`(?i)\.(env|headers)[.\[]|^mcp\.servers\b|(key|token|secret|password)$`)
	secretNamePattern  = regexp.MustCompile(`KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL`)
	// ordinaryPattern matches the variables that every child needs. They never count as secrets.
	ordinaryPattern = regexp.MustCompile(`^(PATH|HOME|USER|LOGNAME|HOSTNAME|SHELL|PWD|LANG|TERM|TZ|TMPDIR|` +
		`NODE_EXTRA_CA_CERTS|SSL_CERT_FILE|(LC|XDG)_.*|.*_(HOME|DIR|PATH|PROXY))$`)
)

// secretVariables lists the variables that the file uses as secrets. It covers the ignored sections too, since a CLI
// should not see a chat channel's token either.
func secretVariables(root *document.Node) []string {
	var names []string
	for name, holder := range root.Variables() {
		looksSecret := secretNamePattern.MatchString(name) || secretPlacePattern.MatchString(holder.Key())
		if looksSecret && !ordinaryPattern.MatchString(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// HostEnv returns the part of environ that a child process may inherit. It leaves out Turnpike's settings, those of
// NATS, a bridge token and the config's secrets.
func (c *Config) HostEnv(environ []string) []string {
	// The result is never nil, because exec.Cmd takes a nil Env to mean the whole environment.
	return slices.DeleteFunc(append([]string{}, environ...), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return strings.HasPrefix(name, settings.Prefix) || strings.HasPrefix(name, "NATS_") ||
			name == backends.TokenVariable || slices.Contains(c.Secrets, name)
	})
}

// variableLookup returns the function that gives ${NAME} its value: from the environment, or else from the file's env
// section. That section serves only these references and the API providers' usual keys. No child inherits it.
func (l *loader) variableLookup(section *document.Node) func(string) string {
	if shell := section.Get("shellEnv"); shell.Present() {
		l.decoder.Ignore(shell)
	}
	return func(name string) string {
		value := os.Getenv(name)
		// References inside the env section see only the real environment, so they cannot form a cycle.
		inline := document.Decoder{Getenv: os.Getenv}
		for _, node := range []*document.Node{section.Get("vars", name), section.Get(name)} {
			if value == "" {
				inline.Strict(node, &value)
			}
		}
		l.decoder.Adopt(&inline)
		return value
	}
}

// readSecrets runs read. If its only errors are of secrets that this process lacks, they are returned and do not fail
// the load.
func (l *loader) readSecrets(read func()) (lacking error) {
	outer := l.decoder
	l.decoder = document.Decoder{Getenv: outer.Getenv}
	read()
	if l.decoder.OnlyLacksSecrets() {
		lacking = l.decoder.Err()
	} else {
		outer.Adopt(&l.decoder)
	}
	l.decoder = outer
	return lacking
}

// lookUp returns the value of a variable that the file does not refer to, and that may therefore be unset.
func (l *loader) lookUp(name string) (value string) {
	if l.readSecrets(func() { value = l.decoder.Getenv(name) }) != nil {
		return ""
	}
	return value
}

// checkVariables refuses the keys of an env object that no environment can hold.
func (l *loader) checkVariables(env *document.Node) {
	for _, variable := range l.decoder.Members(env) {
		if variable.Name == "" || strings.ContainsAny(variable.Name, "=\x00") {
			l.failf(variable, `is not a variable's name; write NAME: "value"`)
		}
	}
}
