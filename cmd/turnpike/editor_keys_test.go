package main

import (
	"bufio"
	"errors"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// edit returns the first line that the input gives, and what was drawn for it.
func edit(t *testing.T, input string) (line, drawn string) {
	t.Helper()
	var screen strings.Builder
	e := &editor{out: bufio.NewWriter(&screen)}
	e.decoder = keyDecoder{in: bufio.NewReader(strings.NewReader(input)), hasMore: func() bool { return false }}
	line, err := term.NewTerminal(e, "").ReadLine()
	if errors.Is(err, term.ErrPasteIndicator) {
		err = nil
	}
	if err := errors.Join(err, e.out.Flush()); err != nil {
		t.Fatal(err)
	}
	return strings.Map(fromStandIn, line), screen.String()
}

func TestTheEditorKnowsTheKeysOfCommonTerminals(t *testing.T) {
	t.Parallel()
	for input, want := range map[string]string{
		"b\x1b[1~a\x1b[4~c\r":      "abc",
		"ac\x1bODb\n":              "abc",
		"one two\x1b[1;5Dand \r":   "one and two",
		"one\x1b\rtwo\r":           "one\ntwo",
		"one two\x1b\x7f\x7f\r":    "one",
		"a\x1b[15~\x1b[1;2Pb\tc\r": "ab\tc",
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
		if !utf8.ValidString(text) || strings.Contains(text, pasteEnd) || strings.Map(fromStandIn, text) != text {
			return
		}
		line, drawn := edit(t, pasteStart+text+pasteEnd+"\r")
		if want := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text); line != want {
			t.Errorf("the line is %q, want %q", line, want)
		}
		if strings.ContainsFunc(strings.ReplaceAll(drawn, "\r\n", ""), unicode.IsControl) {
			t.Errorf("drew %q", drawn)
		}
	})
}
