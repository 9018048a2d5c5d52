package output

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func cutInto(output string, size int) (pieces []string) {
	for piece := range slices.Chunk([]byte(output), size) {
		pieces = append(pieces, string(piece))
	}
	return pieces
}

func TestTheAnswerIsTheSameHoweverTheOutputIsCut(t *testing.T) {
	t.Parallel()
	codes := rapid.SampledFrom([]string{
		"a", "word", " ", "你", "\u0301", "\xe4", "\n", "\r", "\b", "...", "\x1b", "\x1b[31m",
		"\x1b[2D", "\x1b[3C", "\x1b[K", "\x1b[1K", "\x1b[A", "\x1b[B", "\x1b[J", "\x1b[H", "\x1b7", "\x1b8",
		"\x1b]0;", "\a", "\x1b[?25l", "\x1b[2047G", strings.Repeat("x\n", screenRows/2),
	})
	all := shapes(t)
	rapid.Check(t, func(t *rapid.T) {
		drawn := shape{kind: "text", output: strings.Join(rapid.SliceOfN(codes, 5, 40).Draw(t, "codes"), "")}
		for _, s := range []shape{drawn, rapid.SampledFrom(all).Draw(t, "shape")} {
			var pieces []string
			for rest := s.output; rest != ""; {
				size := min(rapid.IntRange(0, 40).Draw(t, "size"), len(rest))
				pieces, rest = append(pieces, rest[:size]), rest[size:]
			}
			want, got := parseOutput(s.kind, s.output), parseOutput(s.kind, pieces...)
			if got.text != want.text || got.class != want.class {
				t.Fatalf("whole %s, cut %s", want, got)
			}
		}
	})
}

func FuzzJSONOutputIsTheSameWhereverItIsCut(f *testing.F) {
	captures, _ := filepath.Glob("testdata/one-shot/*")
	for _, path := range captures {
		data, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(data), uint8(6))
	}
	for _, s := range shapes(f) {
		f.Add(s.output, uint8(0))
	}
	f.Fuzz(func(t *testing.T, output string, size uint8) {
		Complaint(output, output[:len(output)/2])
		for _, kind := range []string{"json", "jsonl", "unset"} {
			want, got := parseOutput(kind, output), parseOutput(kind, cutInto(output, int(size)+1)...)
			if got != want || min(got.usage.Input, got.usage.Output, got.usage.CacheRead) < 0 {
				t.Errorf("%s: whole %#v, cut %#v", kind, want, got)
			}
		}
	})
}

func FuzzTextOutputIsTheSameWhereverItIsCut(f *testing.F) {
	f.Add([]byte("\ufeff\r\n  héllo\r\n\r\nworld \r\n"), uint8(0))
	for _, c := range terminalCases {
		f.Add([]byte(strings.ReplaceAll(c.output, "|", "")), uint8(0))
	}
	f.Fuzz(func(t *testing.T, output []byte, size uint8) {
		want, got := parseOutput("text", string(output)), parseOutput("text", cutInto(string(output), int(size)+1)...)
		clean := utf8.ValidString(got.text) && !strings.ContainsAny(got.text, "\x1b\r\b") &&
			!strings.HasSuffix(got.text, "\n")
		if got.text != want.text || !clean {
			t.Errorf("whole %s, cut %s", want, got)
		}
	})
}
