// Package terminal turns a CLI's output, with its colours, spinners and redraws, into the text that a terminal would
// show. It can hand that text out while the output is still arriving.
package terminal

import (
	"bytes"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi/parser"
)

const (
	escape = '\x1b'
	// longestParameters is more than any code that moves or erases needs.
	longestParameters = 16
)

// Terminal draws a CLI's output on a screen: it obeys the codes that move the cursor or erase, and drops the others.
// The zero value is an empty screen.
type Terminal struct {
	screen screen

	// splitRune holds the first bytes of a character that the next Write completes.
	splitRune []byte
	// begun says that the first character, which may be a byte order mark, has been read.
	begun bool
	// state and parameters describe the escape code that is being read.
	state      parser.State
	parameters []byte
	// saved is where the CLI has asked for the cursor's place to be remembered.
	saved screenPlace

	// drawsRow says that the CLI has moved the cursor within its row, and so may redraw that row.
	drawsRow bool
	// cursorHidden and drawsRows are signs that it may redraw any row.
	cursorHidden, drawsRows bool
	// wrapsWords says that the CLI has stepped back over text, as one does that moves a word to the next line.
	wrapsWords bool
}

// Render returns output as a terminal would show it.
func Render(output []byte) string {
	var t Terminal
	t.Write(output)
	t.Close()
	return t.screen.take()
}

// Write draws a piece of output, which may end anywhere, even inside a character or a code.
func (t *Terminal) Write(piece []byte) {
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

// Release makes the text that is unlikely to change ready for Take. paused says that the output has stopped for a
// moment, so that its last word counts as complete.
func (t *Terminal) Release(paused bool) { t.screen.advance(t.stableUpTo(paused)) }

// AwaitsPause reports whether Release would make more text ready after a pause.
func (t *Terminal) AwaitsPause() bool {
	afterPause := t.stableUpTo(true)
	return afterPause != t.stableUpTo(false) && afterPause != t.screen.taken
}

// Take returns the text that is ready, and forgets it.
func (t *Terminal) Take() string { return t.screen.take() }

// Ready returns how many bytes Take would return.
func (t *Terminal) Ready() int { return len(t.screen.ready) }

// Redrawn reports whether the CLI has changed text that was already taken. This happens at most once, and the text
// that is ready then starts again from the beginning of the output.
func (t *Terminal) Redrawn() bool { return t.screen.redrawn }

// Close ends the output, and makes all of its text ready.
func (t *Terminal) Close() {
	for range t.splitRune {
		t.read(utf8.RuneError)
	}
	t.screen.advance(t.screen.end())
}

func (t *Terminal) read(r rune) {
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
		t.screen.cursor.column = 0
		t.drawsRow = true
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

// readCode takes the next character of an escape code.
func (t *Terminal) readCode(r rune) {
	// The table would read the bytes of a character beyond ASCII as codes of their own, so it gets a stand-in.
	code := byte('~')
	if r < utf8.RuneSelf {
		code = byte(r)
	}
	before := t.state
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
func (t *Terminal) obey(command byte, parameters string) {
	if strings.ContainsAny(parameters, "?<=>") {
		if parameters == "?25" {
			t.cursorHidden = command == 'l'
		}
		return
	}
	firstText, secondText, _ := strings.Cut(parameters, ";")
	first, _ := strconv.Atoi(firstText) // A parameter that is left out is 0.
	second, _ := strconv.Atoi(secondText)
	s := &t.screen
	at := s.cursor
	count := max(first, 1)
	switch command {
	case 'A': // up
		s.moveTo(at.row-count, at.column)
	case 'B': // down
		s.moveTo(at.row+count, at.column)
	case 'C': // right
		s.moveTo(at.row, at.column+count)
	case 'D': // left
		s.moveLeft(count)
		t.wrapsWords = true
	case 'E': // to the start of a later row
		s.moveTo(at.row+count, 0)
	case 'F': // to the start of an earlier row
		s.moveTo(at.row-count, 0)
	case 'G': // to a column
		s.moveTo(at.row, count-1)
	case 'H', 'f': // to a row and a column
		s.moveTo(count-1, second-1)
	case 'J':
		t.eraseRows(first)
	case 'K':
		t.eraseInRow(first)
	case 's': // save the cursor's place
		t.saved = at
		t.drawsRows = true
	case 'u': // restore it
		s.moveTo(t.saved.row, t.saved.column)
	default:
		return
	}
	t.drawsRow = true
	t.drawsRows = t.drawsRows || s.cursor.row < at.row
}

// The parameter of an erase says which side of the cursor it takes. Any other takes both.
const eraseAfter, eraseBefore = 0, 1

func (t *Terminal) eraseInRow(side int) {
	s := &t.screen
	at := s.cursor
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

func (t *Terminal) eraseRows(side int) {
	t.eraseInRow(side)
	at := t.screen.cursor.row
	for row := range t.screen.rows {
		if row > at && side != eraseBefore || row < at && side != eraseAfter {
			t.screen.erase(screenPlace{row: row})
		}
	}
}

// stableUpTo returns the place up to which the text is unlikely to change. After a pause, that includes the last word.
func (t *Terminal) stableUpTo(paused bool) screenPlace {
	s := &t.screen
	row := s.row()
	at := s.cursor.row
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
