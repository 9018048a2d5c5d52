package main

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"
)

// harmless spells out the control characters that a terminal would act on, in a form that JSON reads back.
// Newlines and tabs stay, and carriage returns go.
func harmless(text string) string {
	return spellOut(text, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' })
}

// oneLine makes text fit a table's cell, which it can neither leave nor reorder.
func oneLine(text string) string {
	return spellOut(strings.Join(strings.Fields(text), " "), func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control) })
}

func spellOut(text string, acts func(rune) bool) string {
	var plain strings.Builder
	plain.Grow(len(text))
	for _, r := range text {
		switch {
		case r == '\r':
		case acts(r):
			fmt.Fprintf(&plain, `\u%04x`, r)
		default:
			plain.WriteRune(r)
		}
	}
	return plain.String()
}

// shorten cuts text to a number of runes.
func shorten(text string, runes int) string {
	if kept := fmt.Sprintf("%.*s", runes, text); kept != text {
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

// span gives a duration in its largest unit.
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

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
