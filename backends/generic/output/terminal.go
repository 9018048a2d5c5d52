package output

import (
	"bytes"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi/parser"
)

const (
	escape        = '\x1b'
	byteOrderMark = "\ufeff"
	// longestParameters is more than any code that moves or erases needs.
	longestParameters = 16
)

// terminal draws a CLI's output on a screen: it obeys the codes that move the cursor or erase, and drops the others.
type terminal struct {
	screen screen

	splitRune  []byte
	begun      bool
	state      parser.State
	parameters []byte
	saved      screenPlace

	// The signs that a redraw is coming: of the cursor's row, or of any.
	drawsRow, cursorHidden, drawsRows bool
	// wrapsWords says that the CLI has stepped back over text, as one does that moves a word to the next line.
	wrapsWords bool
}

// shownText returns output as a terminal would show it.
func shownText(output []byte) string {
	var t terminal
	t.write(output)
	t.close()
	return t.screen.take()
}

// shownLine is shownText for a line that is likely to need no change, and keeps its newline.
func shownLine(line []byte) []byte {
	line = bytes.TrimPrefix(line, []byte(byteOrderMark))
	if bytes.IndexByte(line, escape) < 0 && bytes.IndexByte(bytes.TrimRight(line, "\r\n"), '\r') < 0 {
		return line
	}
	// A record drawn over a longer spinner would have the end of that stuck to it.
	if at := bytes.LastIndexByte(bytes.TrimRight(line, "\r\n"), '\r'); at >= 0 && isRecord(line[at+1:]) {
		return line[at+1:]
	}
	return []byte(shownText(line))
}

func (t *terminal) write(piece []byte) {
	if len(t.splitRune) > 0 {
		piece = append(t.splitRune, piece...)
	}
	for utf8.FullRune(piece) {
		r, size := utf8.DecodeRune(piece)
		t.read(r)
		piece = piece[size:]
	}
	t.splitRune = bytes.Clone(piece)
}

// close makes all the text ready.
func (t *terminal) close() {
	for range t.splitRune {
		t.read(utf8.RuneError)
	}
	t.screen.advance(t.screen.end())
}

func (t *terminal) read(r rune) {
	first := !t.begun
	t.begun = true
	if r == '\n' {
		t.state = parser.GroundState // A code that is never closed must not swallow the answer.
	}
	if t.state != parser.GroundState || r == escape {
		t.readCode(r)
		return
	}
	switch r {
	case '\n':
		t.screen.newline()
		t.drawsRow = false
	case '\r':
		t.screen.cursor.column, t.drawsRow = 0, true
	case '\b':
		t.screen.moveLeft(1)
		t.wrapsWords = true
	case '\a', '\x0e', '\x0f': // The bell, and the shifts between character sets.
	default:
		if !first || r != '\ufeff' {
			t.screen.print(r)
		}
	}
}

func (t *terminal) readCode(r rune) {
	// To the table, the bytes of a character beyond ASCII would be codes of their own.
	code, before := byte('~'), t.state
	if r < utf8.RuneSelf {
		code = byte(r)
	}
	var action parser.Action
	t.state, action = parser.Table.Transition(before, code)
	switch {
	case r == escape:
		t.parameters = t.parameters[:0]
	case action == parser.ParamAction || action == parser.PrefixAction || action == parser.CollectAction:
		if len(t.parameters) < longestParameters {
			t.parameters = append(t.parameters, code)
		}
	case action != parser.DispatchAction:
	case before == parser.CsiEntryState || before == parser.CsiParamState:
		t.obey(code, string(t.parameters))
	case before == parser.EscapeState && code == '7':
		t.obey('s', "")
	case before == parser.EscapeState && code == '8':
		t.obey('u', "")
	}
}

// obey carries out a control sequence, such as the 'D' and "8" of ESC[8D.
func (t *terminal) obey(command byte, parameters string) {
	if strings.ContainsAny(parameters, "?<=>") {
		if parameters == "?25" {
			t.cursorHidden = command == 'l'
		}
		return
	}
	firstText, secondText, _ := strings.Cut(parameters, ";")
	first, _ := strconv.Atoi(firstText) // One that is left out is 0.
	second, _ := strconv.Atoi(secondText)
	s, at, count := &t.screen, t.screen.cursor, max(first, 1)
	switch command {
	case 'A':
		s.moveTo(at.row-count, at.column)
	case 'B':
		s.moveTo(at.row+count, at.column)
	case 'C':
		s.moveTo(at.row, at.column+count)
	case 'D':
		s.moveLeft(count)
		t.wrapsWords = true
	case 'E':
		s.moveTo(at.row+count, 0)
	case 'F':
		s.moveTo(at.row-count, 0)
	case 'G':
		s.moveTo(at.row, count-1)
	case 'H', 'f':
		s.moveTo(count-1, second-1)
	case 'J':
		t.eraseRows(first)
	case 'K':
		t.eraseInRow(first)
	case 's':
		t.saved, t.drawsRows = at, true
	case 'u':
		s.moveTo(t.saved.row, t.saved.column)
	default:
		return
	}
	t.drawsRow = true
	t.drawsRows = t.drawsRows || s.cursor.row < at.row
}

// The parameter of an erase says which side of the cursor it takes. Any other takes both.
const eraseAfter, eraseBefore = 0, 1

func (t *terminal) eraseInRow(side int) {
	s, at := &t.screen, t.screen.cursor
	switch {
	case side == eraseAfter:
		s.erase(at)
	case side == eraseBefore && at.column+1 < len(s.row().cells):
		for s.cursor.column = 0; s.cursor.column <= at.column; {
			s.put(' ')
		}
		s.cursor = at
	default:
		s.erase(screenPlace{row: at.row})
	}
}

func (t *terminal) eraseRows(side int) {
	t.eraseInRow(side)
	at := t.screen.cursor.row
	for row := range t.screen.rows {
		if row > at && side != eraseBefore || row < at && side != eraseAfter {
			t.screen.erase(screenPlace{row: row})
		}
	}
}

// settled returns the place up to which the text is unlikely to change. After a pause, that includes the last word.
func (t *terminal) settled(paused bool) screenPlace {
	s := &t.screen
	row, at := s.row(), s.cursor.row
	switch {
	case s.redrawn || t.cursorHidden || t.drawsRows:
		return s.taken
	case len(row.cells) == 0 && at > 0 && s.rows[at-1].looksLikeProgress():
		return screenPlace{row: at - 1}
	case t.drawsRow || row.looksLikeProgress():
		return screenPlace{row: at}
	case paused && !t.wrapsWords:
		return screenPlace{at, row.textEnd()}
	}
	return screenPlace{at, row.lastWordAt()}
}
