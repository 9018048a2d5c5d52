package backends

import (
	"strings"

	"github.com/turnpike/turnpike/turn"
)

// CallerName is the name under which a CLI sees the MCP server that offers Setup.Functions.
const CallerName = "caller"

// CallResult is the caller's result for a call of the function Name.
type CallResult struct {
	turn.ToolResult
	Name string
}

// NameRule says which names of functions a CLI or an API keeps as they are.
type NameRule struct {
	// Extra holds the characters that are allowed besides ASCII letters, digits and the underscore.
	Extra string
	// MaxLength is at least 16.
	MaxLength int
}

// Fit returns a name that keeps the rule as it is, and an alias for any other. The alias depends on nothing but the
// name, so that it is the same in every turn.
func (r NameRule) Fit(name string) string {
	const hashLength = 8
	plain := strings.Map(func(char rune) rune {
		isLetter := char >= 'a' && char <= 'z' || char >= 'A' && char <= 'Z'
		if isLetter || char >= '0' && char <= '9' || strings.ContainsRune(r.Extra, char) {
			return char
		}
		return '_'
	}, name)
	if plain == name && len(name) <= r.MaxLength {
		return name
	}
	return plain[:min(len(plain), r.MaxLength-hashLength-1)] + "_" + turn.Hash(name)[:hashLength]
}
