// Package spacing compares texts without regard to white space, which CLIs change when they repeat an answer.
package spacing

import (
	"strings"
	"unicode"
)

// Remove returns the text with all white space removed.
func Remove(text string) string { return strings.Join(strings.Fields(text), "") }

// CutPrefix is strings.CutPrefix for a text whose white space may differ from the prefix's.
func CutPrefix(text, prefix string) (rest string, found bool) {
	if rest, ok := strings.CutPrefix(text, prefix); ok {
		return rest, true
	}
	rest = text
	for _, wanted := range Remove(prefix) {
		rest, found = strings.CutPrefix(strings.TrimLeftFunc(rest, unicode.IsSpace), string(wanted))
		if !found {
			return text, false
		}
	}
	return rest, true
}
