package main

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// fakeTerminal acts on what the editor draws as xterm does. The second column of a wide character is an empty cell.
type fakeTerminal struct {
	size window
	rows [][]string
	// column equals size.columns while a wrap is pending.
	row, column int
}

var (
	drawnPart    = regexp.MustCompile("\x1b\\[(\\d*)[AJ]|.\u0301*")
	sampleWidths = map[string]int{"a": 1, " ": 1, "e\u0301": 1, "世": 2, "😀": 2, "Ａ": 2, ">": 1}
)

func (f *fakeTerminal) write(drawn string) {
	for _, part := range drawnPart.FindAllStringSubmatch(drawn, -1) {
		switch text := part[0]; {
		case text == "\r":
			f.column = 0
		case text == eraseBelow:
			f.rows = f.rows[:f.row+1]
			clear(f.rows[f.row][f.column:])
		case part[1] != "":
			up, _ := strconv.Atoi(part[1])
			f.row = max(f.row-up, 0)
		default:
			if f.column+sampleWidths[text] > f.size.columns {
				f.row, f.column = f.row+1, 0
			}
			if f.row == len(f.rows) {
				f.rows = append(f.rows, make([]string, f.size.columns))
			}
			if len(f.rows) > f.size.rows {
				f.rows, f.row = f.rows[1:], f.row-1
			}
			f.rows[f.row][f.column] = text
			f.column += sampleWidths[text]
		}
	}
}

// around returns what the screen shows before its cursor, and from there on.
func (f *fakeTerminal) around() (before, after string) {
	var cells []string
	for _, row := range f.rows {
		cells = append(cells, row...)
	}
	cursor := f.row*f.size.columns + f.column
	return strings.Join(cells[:cursor], ""), strings.TrimRight(strings.Join(cells[cursor:], ""), " ")
}

func TestTheScreenShowsTheLineAndItsCursorWhateverTheCharactersWidths(t *testing.T) {
	t.Parallel()
	typed := [][]key{
		{'a'}, {' '}, {'e', '\u0301'}, {'世'}, {'世'}, {'😀'}, {'Ａ'}, {'a', '世', '世', 'a', '世', '世', '世', 'a'},
		{keyLeft}, {keyLeft}, {keyRight}, {keyBackspace}, {keyDelete}, {keyHome}, {keyEnd}, {keyEraseWord}, {keyUp},
	}
	rapid.Check(t, func(t *rapid.T) {
		size := window{columns: rapid.IntRange(4, 9).Draw(t, "columns"), rows: rapid.IntRange(2, 9).Draw(t, "rows")}
		screen, line, view := fakeTerminal{size: size}, newEditedLine([]string{"世a世"}), lineView{}
		for _, keys := range rapid.SliceOfN(rapid.SampledFrom(typed), 10, 40).Draw(t, "keys") {
			for _, pressed := range keys {
				line.press(pressed)
			}
			screen.write(view.redraw(line, size))
			before, after := screen.around()
			wantBefore := linePrompt + string(line.text[:line.cursor])
			wantAfter := strings.TrimRight(string(line.text[line.cursor:]), " ")
			right := before == wantBefore && after == wantAfter
			if len(screen.rows) == size.rows { // The window may then show only a part.
				right = strings.HasSuffix(wantBefore, before) && strings.HasPrefix(wantAfter, after)
			}
			if !right || screen.column == size.columns {
				t.Fatalf("the screen shows %q|%q for %q|%q", before, after, wantBefore, wantAfter)
			}
		}
	})
}
