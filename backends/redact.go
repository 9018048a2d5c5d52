package backends

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/internal/lazyregexp"
)

// shortestSecret keeps values such as "1" from being hidden wherever they occur.
const shortestSecret = 8

var secretName = lazyregexp.New(`(?i)key|token|secret|passw|credential|signature`)

// NamesSecret reports whether a variable's or a parameter's name suggests that its value is a secret.
func NamesSecret(name string) bool { return secretName().MatchString(name) }

// Secret is a key or token that does not show when it is printed. Convert it to a string to use it.
type Secret string

const redacted = "[redacted]"

// Format implements fmt.Formatter.
func (Secret) Format(out fmt.State, _ rune) { fmt.Fprint(out, redacted) }

// Redact hides the secrets in a message, since CLIs and servers quote those that they reject.
// The worker does this for Login.Secret, the child's environment and the MCP servers; a driver need only add others.
func Redact(message string, secrets ...string) string {
	var forms []string
	for _, secret := range secrets {
		forms = append(forms, formsOf(strings.TrimPrefix(secret, "Bearer "))...)
	}
	// One secret may be part of a longer one, which must then be replaced first.
	slices.SortFunc(forms, func(a, b string) int { return len(b) - len(a) })
	for _, form := range forms {
		message = strings.ReplaceAll(message, form, redacted)
	}
	return message
}

// formsOf returns the texts that give a secret away: itself, how it stands in a tool's JSON arguments, and the lines of
// a key, which a diff or a file's listing prints with a margin.
func formsOf(secret string) []string {
	if len(secret) < shortestSecret {
		return nil
	}
	encoded, _ := json.Marshal(secret) // A string always has a JSON form.
	inJSON := string(encoded[1 : len(encoded)-1])
	forms := []string{secret, inJSON, unescapeHTML.Replace(inJSON)}
	for line := range strings.Lines(secret) {
		if line = strings.TrimSpace(line); len(line) >= shortestSecret && !strings.Contains(line, " ") {
			forms = append(forms, line)
		}
	}
	slices.Sort(forms)
	return slices.Compact(forms)
}

// unescapeHTML undoes the escapes that Go writes into JSON, and that the CLIs do not.
var unescapeHTML = strings.NewReplacer(`\u003c`, "<", `\u003e`, ">", `\u0026`, "&")
