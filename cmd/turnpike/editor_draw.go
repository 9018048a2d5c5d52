package main

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

const (
	linePrompt           = "> "
	eraseBelow, eraseAll = "\x1b[J", "\x1b[2J\x1b[H"
)

// window is the size of a terminal.
type window struct{ columns, rows int }

// lineView draws a line. The terminal wraps it, so that it is copied as one line and follows a resize.
type lineView struct {
	// drawn is what the screen shows before the cursor.
	drawn []rune
}

// redraw returns what replaces the last drawing. Of a line taller than the window it shows the rows at the cursor,
// since a row that has left the screen cannot be drawn again.
func (v *lineView) redraw(line *editedLine, size window) string {
	var out strings.Builder
	if v.drawn != nil {
		out.WriteString("\r" + cursorUp(len(rowStarts(v.drawn, size.columns))-1) + eraseBelow)
	}
	shown := []rune(linePrompt + strings.Map(toVisible, string(line.text)))
	cursor := len(linePrompt) + line.cursor
	starts := rowStarts(shown, size.columns)
	cursorRow := len(rowStarts(shown[:cursor], size.columns)) - 1
	top := max(cursorRow-size.rows+1, 0)
	if bottom := top + size.rows; bottom < len(starts) {
		// The last row stays short of the edge, where the terminal would scroll.
		shown, starts = shown[:starts[bottom]], starts[:bottom]
		for len(shown) > cursor && len(rowStarts(shown[starts[bottom-1]:], size.columns)) > 1 {
			shown = shown[:len(shown)-1]
		}
	}
	out.WriteString(string(shown[starts[top]:]))
	if starts[len(starts)-1] == len(shown) {
		out.WriteString(" \r") // A terminal leaves its cursor on a full row until more is written.
	}
	// Writing the row's start again places the cursor, even if the terminal gives a character another width than we do.
	if cursor < len(shown) || cursorRow < len(starts)-1 {
		out.WriteString("\r" + cursorUp(len(starts)-1-cursorRow) + string(shown[starts[cursorRow]:cursor]))
	}
	v.drawn = slices.Clone(shown[starts[top]:cursor])
	return out.String()
}

func cursorUp(rows int) string {
	if rows == 0 {
		return ""
	}
	return fmt.Sprintf("\x1b[%dA", rows)
}

// rowStarts returns the index at which each row of a wrapped text starts. A full last row is followed by an empty one.
func rowStarts(text []rune, columns int) []int {
	starts, used := []int{0}, 0
	for index, r := range text {
		if used += columnsOf(r); used > columns {
			starts, used = append(starts, index), columnsOf(r)
		}
	}
	if used >= columns {
		starts = append(starts, len(text))
	}
	return starts
}

// columnsOf returns how many columns a terminal gives a rune.
func columnsOf(r rune) int {
	switch kind := width.LookupRune(r).Kind(); {
	case r < '\u0300':
		return 1
	case unicode.In(toVisible(r), unicode.Mn, unicode.Me, unicode.Cf):
		return 0
	case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
		return 2
	default:
		return 1
	}
}

// toVisible returns the sign that is drawn for a character of the line.
func toVisible(r rune) rune {
	switch {
	case r == '\n':
		return '↵'
	case r == '\t':
		return '⇥'
	case unicode.In(r, unicode.Cc, unicode.Bidi_Control):
		return unicode.ReplacementChar
	default:
		return r
	}
}
