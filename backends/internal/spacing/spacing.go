package spacing

import (
	"strings"
	"unicode"
)

// Remove returns the text with all white space removed.
func Remove(text string) string { return strings.Join(strings.Fields(text), "") }

// CutPrefix is strings.CutPrefix for a text whose white space may differ from the prefix's.
func CutPrefix(text, prefix string) (rest string, found bool) {
	if rest, found = strings.CutPrefix(text, prefix); found {
		return rest, true
	}
	// Having found nothing, CutPrefix left all of text in rest.
	for _, wanted := range Remove(prefix) {
		if rest, found = strings.CutPrefix(strings.TrimLeftFunc(rest, unicode.IsSpace), string(wanted)); !found {
			return text, false
		}
	}
	return rest, true
}
