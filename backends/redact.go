package backends

import (
	"fmt"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends/internal/lazyregexp"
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
	// One secret may be part of a longer one, which must then be replaced first.
	longestFirst := func(a, b string) int { return len(b) - len(a) }
	for _, secret := range slices.SortedFunc(slices.Values(secrets), longestFirst) {
		secret = strings.TrimPrefix(secret, "Bearer ")
		if len(secret) >= shortestSecret {
			message = strings.ReplaceAll(message, secret, redacted)
		}
	}
	return message
}
