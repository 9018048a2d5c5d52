package terminal

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"
)

const (
	// A screen's size bounds its memory, and the work that one code can cause.
	screenRows, screenColumns = 100, 2048
	// rightHalf fills the second cell of a wide character.
	rightHalf rune = -1
)

// screen holds the rows that a terminal could still change, and hands out their text from the top.
type screen struct {
	rows   []screenRow
	cursor screenPlace
	// taken is where the text that has been handed out ends, and scrolled is the text of the rows that are gone.
	taken    screenPlace
	scrolled []byte
	// ready is the text before taken that the reader has yet to collect.
	ready []byte
	// redrawn says that text was changed after it was handed out. From then on, only rows that scroll off are ready.
	redrawn bool
}

type screenPlace struct{ row, column int }

type screenRow struct {
	cells []rune
	// wrapped says that the row goes on in the next, with no newline.
	wrapped bool
	// overwritten says that spaces at the row's end are what is left of erased text.
	overwritten bool
}

// ensureRow gives a new screen its first row.
func (s *screen) ensureRow() {
	if len(s.rows) == 0 {
		s.rows = make([]screenRow, 1)
	}
}

// row returns the row that the cursor is in.
func (s *screen) row() *screenRow {
	s.ensureRow()
	return &s.rows[s.cursor.row]
}

func (s *screen) print(r rune) {
	s.put(r)
	if r >= utf8.RuneSelf {
		kind := width.LookupRune(r).Kind()
		if kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			s.put(rightHalf)
		}
	}
}

// put fills the cell under the cursor, and moves on.
func (s *screen) put(r rune) {
	if s.cursor.column >= screenColumns {
		s.change(screenPlace{s.cursor.row, screenColumns})
		s.row().wrapped = true
		s.newline()
	}
	row := s.row()
	column := s.cursor.column
	s.cursor.column++
	if column >= len(row.cells) {
		s.change(screenPlace{s.cursor.row, len(row.cells)})
		for len(row.cells) < column {
			row.cells = append(row.cells, ' ')
		}
		row.cells = append(row.cells, r)
	} else if row.cells[column] != r {
		s.change(screenPlace{s.cursor.row, column})
		row.cells[column] = r
		row.overwritten = true
	}
}

func (s *screen) newline() {
	s.ensureRow()
	s.cursor = screenPlace{row: s.cursor.row + 1}
	if s.cursor.row < len(s.rows) {
		return
	}
	s.rows = append(s.rows, screenRow{})
	if len(s.rows) <= screenRows {
		return
	}
	// The top row scrolls off, and can no longer change.
	if s.taken.row == 0 {
		s.advance(screenPlace{row: 1})
	}
	if !s.redrawn {
		if cap(s.scrolled)-len(s.scrolled) < len(s.rows[0].cells)*utf8.UTFMax {
			s.scrolled = slices.Grow(s.scrolled, len(s.scrolled)) // Appending would grow it in many small steps.
		}
		s.scrolled = s.rows[0].appendRest(s.scrolled, 0)
	}
	s.rows[len(s.rows)-1].cells = s.rows[0].cells[:0] // The new row reuses the memory.
	s.rows = s.rows[1:]
	s.cursor.row--
	s.taken.row--
}

func (s *screen) moveTo(row, column int) {
	s.ensureRow()
	s.cursor = screenPlace{min(max(row, 0), len(s.rows)-1), min(max(column, 0), screenColumns)}
}

// moveLeft counts columns as a terminal does, where a combining mark has none.
func (s *screen) moveLeft(columns int) {
	cells := s.row().cells
	for columns > 0 && s.cursor.column > 0 {
		s.cursor.column--
		if s.cursor.column >= len(cells) || !unicode.In(cells[s.cursor.column], unicode.Mn, unicode.Me, unicode.Cf) {
			columns--
		}
	}
}

// erase empties a row from a column on.
func (s *screen) erase(from screenPlace) {
	s.ensureRow()
	row := &s.rows[from.row]
	if from.column < len(row.cells) {
		s.change(from)
		row.cells = row.cells[:from.column]
		row.overwritten = true
	}
}

// change is called before the text at a place changes. If that text has been handed out, all text is handed out again.
func (s *screen) change(at screenPlace) {
	if at.row < s.taken.row || at.row == s.taken.row && at.column < s.taken.column {
		s.ready = s.scrolled
		s.scrolled = nil
		s.taken = screenPlace{}
		s.redrawn = true
	}
}

// advance makes the text up to a place ready.
func (s *screen) advance(to screenPlace) {
	for ; s.taken.row < to.row; s.taken = (screenPlace{row: s.taken.row + 1}) {
		s.ready = s.rows[s.taken.row].appendRest(s.ready, s.taken.column)
	}
	if s.taken.row == to.row && s.taken.column < to.column {
		s.ready = appendCells(s.ready, s.rows[to.row].cells[s.taken.column:to.column])
		s.taken = to
	}
}

// end is the place after the last text.
func (s *screen) end() screenPlace {
	s.ensureRow()
	last := len(s.rows) - 1
	return screenPlace{last, s.rows[last].textEnd()}
}

// take returns the text that is ready, and forgets it.
func (s *screen) take() string {
	text := string(s.ready)
	s.ready = s.ready[:0]
	return text
}

func (r *screenRow) textEnd() int {
	end := len(r.cells)
	for end > 0 && r.cells[end-1] == ' ' {
		end--
	}
	return end
}

// lastWordAt returns the column of the space before the last word, or 0.
func (r *screenRow) lastWordAt() int {
	before := screenRow{cells: r.cells[:r.textEnd()]}
	for len(before.cells) > 0 && before.cells[len(before.cells)-1] != ' ' {
		before.cells = before.cells[:len(before.cells)-1]
	}
	return before.textEnd()
}

// looksLikeProgress reports whether a row is like "⠋ Thinking" or "Loading...", which are printed to be erased.
func (r *screenRow) looksLikeProgress() bool {
	cells := r.cells[:r.textEnd()]
	if len(cells) == 0 {
		return false
	}
	hasSpinner := unicode.Is(unicode.So, cells[0]) || strings.ContainsRune(`|/\`, cells[0])
	endsInDots := slices.Equal(cells[max(len(cells)-3, 0):], []rune("..."))
	return hasSpinner || endsInDots || strings.ContainsRune("…%", cells[len(cells)-1])
}

// appendRest adds a finished row's text from a column on.
func (r *screenRow) appendRest(text []byte, from int) []byte {
	switch {
	case r.wrapped:
		return appendCells(text, r.cells[from:])
	case r.overwritten:
		return append(appendCells(text, r.cells[from:max(from, r.textEnd())]), '\n')
	}
	return append(appendCells(text, r.cells[from:]), '\n')
}

func appendCells(text []byte, cells []rune) []byte {
	for _, r := range cells {
		if r != rightHalf {
			text = utf8.AppendRune(text, r)
		}
	}
	return text
}
