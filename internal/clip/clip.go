package clip

import "strings"

// Text shortens text to about limit bytes, between characters.
func Text(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
