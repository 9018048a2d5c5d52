package backends

import (
	"strings"
	"unicode"
)

// withoutSpace returns the text with all white space removed.
func withoutSpace(text string) string { return strings.Join(strings.Fields(text), "") }

// cutPrefixIgnoringSpace is strings.CutPrefix for a text whose white space may differ from the prefix's.
func cutPrefixIgnoringSpace(text, prefix string) (rest string, found bool) {
	if rest, found = strings.CutPrefix(text, prefix); found {
		return rest, true
	}
	// Having found nothing, CutPrefix left all of text in rest.
	for _, wanted := range withoutSpace(prefix) {
		if rest, found = strings.CutPrefix(strings.TrimLeftFunc(rest, unicode.IsSpace), string(wanted)); !found {
			return text, false
		}
	}
	return rest, true
}
