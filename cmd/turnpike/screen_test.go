package main

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"
	"unicode"
)

const hostile = "a\x1b]0;title\x07b\u009b2J\r\n\tc"

func TestAnAnswerIsExactInAPipeAndHarmlessOnATerminal(t *testing.T) {
	t.Parallel()
	for terminal, want := range map[bool]string{
		false: hostile,
		true:  `a\u001b]0;title\u0007b\u009b2J` + "\n\tc\n",
	} {
		var out strings.Builder
		s := &screen{out: &out, terminal: terminal}
		s.answer(hostile)
		s.endAnswer()
		if out.String() != want {
			t.Errorf("terminal %v: printed %q", terminal, out.String())
		}
	}
}

func TestProgressStartsOnALineOfItsOwn(t *testing.T) {
	t.Parallel()
	var both strings.Builder
	s := &screen{out: &both, progress: &both, together: true, terminal: true}
	s.answer("so far")
	s.sayf("[tool %s]", "\x1b[2J")
	s.endAnswer()
	if want := "so far\n[tool \\u001b[2J]\n"; both.String() != want {
		t.Errorf("printed %q", both.String())
	}
}

func FuzzTextCannotActOnATerminal(f *testing.F) {
	f.Add(hostile)
	f.Add("\u202eevil\x7f\xff\v\f")
	f.Fuzz(func(t *testing.T, text string) {
		var table, line strings.Builder
		(&screen{out: &table}).printTable([][]string{{text, text}})
		(&screen{out: &line}).printJSON(text)
		for _, printed := range []string{table.String(), line.String()} {
			if strings.ContainsFunc(strings.TrimSuffix(printed, "\n"), unicode.IsControl) {
				t.Errorf("printed %q", printed)
			}
		}
		var back string
		if err := json.Unmarshal([]byte(line.String()), &back); err != nil || back != string([]rune(text)) {
			t.Errorf("%q came back as %q, %v", text, back, err)
		}
	})
}

func TestAQuotedWordSurvivesTheShell(t *testing.T) {
	t.Parallel()
	for _, word := range []string{"c-abc", "two words", "it's $HOME `id` \\ *", "~", "việt"} {
		out, err := exec.Command("sh", "-c", "printf %s "+shellWord(word)).Output()
		if err != nil || string(out) != word {
			t.Errorf("%q came back as %q, %v", word, out, err)
		}
	}
}

func TestACallIsShownWithNothingHidden(t *testing.T) {
	t.Parallel()
	got := quoteLines(inputMargin, "rm -rf x\rls \x1b[2K\u202e\u200b\u3164\n[approval 1: allowed]\tviệt\n")
	want := "\n  > " + `rm -rf x\u000dls \u001b[2K\u202e\u200b\u3164` + "\n  > [approval 1: allowed]\tviệt"
	if got != want {
		t.Errorf("printed %q", got)
	}
}
