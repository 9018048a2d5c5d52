// Package clip shortens text for messages and previews.
package clip

import "strings"

// Text returns text unchanged if it has at most limit bytes. Otherwise it cuts it to that size, without splitting a
// character, and adds an ellipsis.
func Text(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
