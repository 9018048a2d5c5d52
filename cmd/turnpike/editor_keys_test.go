package main

import (
	"bufio"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

// edit returns the first line that the input gives, and its drawing.
func edit(t *testing.T, input string) (text, drawn string) {
	t.Helper()
	decoder := keyDecoder{in: bufio.NewReader(strings.NewReader(input)), hasMore: func() bool { return false }}
	line := newEditedLine([]string{"older", "old"})
	for pressed, err := decoder.next(); pressed != keyEnter; pressed, err = decoder.next() {
		if err != nil {
			t.Fatal(err)
		}
		line.press(pressed)
	}
	return string(line.text), new(lineView).redraw(line, window{columns: 1 << 30, rows: 1})
}

func TestTheEditorKnowsTheKeysOfCommonTerminals(t *testing.T) {
	t.Parallel()
	for input, want := range map[string]string{
		"b\x1b[1~a\x1b[4~c\r":              "abc",
		"ac\x1bODb\n":                      "abc",
		"one two\x1b[1;5Dand \r":           "one and two",
		"one\x1b\rtwo\r":                   "one\ntwo",
		"one two\x1b\x7f\x7f\r":            "one",
		"a\x1b[15~\x1b[1;2Pb\tc\r":         "ab\tc",
		"ne\u0301e\x02\x7f\x05\x14\r":      "en",
		"a b c\x01\x1bf\x04\x15\x06\x0b\r": " ",
		"new\x10\x10\x10\x0e!\r":           "old!",
		"new\x1b[A\x1b[B\x1b[B\r":          "new",
	} {
		if line, _ := edit(t, input); line != want {
			t.Errorf("%q gives %q, want %q", input, line, want)
		}
	}
}

func FuzzAPasteArrivesWholeAndIsDrawnAsText(f *testing.F) {
	for _, seed := range []string{
		"a\r\nb\rc\n", "\x1b]0;title\a\x03\x04\x1a\x7f", "\u009b2J\ufffd", "\x1b[20", "\x1b",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) || strings.Contains(text, pasteEnd) {
			return
		}
		line, drawn := edit(t, pasteStart+text+pasteEnd+"\r")
		if want := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text); line != want {
			t.Errorf("the line is %q, want %q", line, want)
		}
		if strings.ContainsFunc(drawn, unicode.IsControl) {
			t.Errorf("drew %q", drawn)
		}
	})
}
