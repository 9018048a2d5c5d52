package main

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"
)

// escapeControls writes the control characters that a terminal would act on as \uXXXX, which JSON also reads back. It
// keeps newlines and tabs, and drops carriage returns.
func escapeControls(text string) string {
	return escapeRunes(text, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' })
}

// oneLine makes text safe for a cell of a table. It joins the lines, and escapes control characters and those that
// would reverse the direction of the rest of the row.
func oneLine(text string) string {
	joined := strings.Join(strings.Fields(text), " ")
	return escapeRunes(joined, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control) })
}

func escapeRunes(text string, isUnsafe func(rune) bool) string {
	var plain strings.Builder
	plain.Grow(len(text))
	for _, r := range text {
		switch {
		case r == '\r':
		case isUnsafe(r):
			fmt.Fprintf(&plain, `\u%04x`, r)
		default:
			plain.WriteRune(r)
		}
	}
	return plain.String()
}

// shorten cuts text to a number of runes.
func shorten(text string, runes int) string {
	if fmt.Sprintf("%.*s", runes, text) != text {
		return fmt.Sprintf("%.*s…", runes-1, text)
	}
	return text
}

var plainWord = regexp.MustCompile(`^[\w./:@+-]+$`)

// shellWord quotes text for a command that the user may paste.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// span formats a duration in one unit, such as 90s or 3h.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Second:
		return fmt.Sprintf("%dms", max(d, 0).Milliseconds())
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%dh", d/time.Hour)
	default:
		return fmt.Sprintf("%dd", d/day)
	}
}

func clock(t time.Time) string { return t.Local().Format(time.DateTime + " MST") }

// count returns a number with its noun, such as "1 turn" or "2 turns".
func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
