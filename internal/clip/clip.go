// Package clip shortens text for messages and previews.
package clip

import (
	"fmt"
	"strings"
)

// Text returns text unchanged if it has at most limit bytes. Otherwise it cuts it to that size, without splitting a
// character, and adds an ellipsis.
func Text(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

// Middle returns text if it has at most limit bytes, and otherwise that much of its start and its end, with a line
// between them that says how much is missing.
func Middle(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	start, end := ends(text, limit)
	return fmt.Sprintf("%s\n… (%d bytes left out) …\n%s", start, len(text)-len(start)-len(end), end)
}

// Ends is Middle for a text that may have lost its middle before, so that nobody knows how much is missing.
func Ends(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	start, end := ends(text, limit)
	return start + "\n…\n" + end
}

func ends(text string, limit int) (start, end string) {
	return strings.ToValidUTF8(text[:limit/2], ""), strings.ToValidUTF8(text[len(text)-limit/2:], "")
}
