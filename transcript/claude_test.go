package transcript

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/turnpike/turnpike/turn"
)

func claudeFixture(t testing.TB, name string) string {
	data, err := os.ReadFile("testdata/claude_" + name + ".jsonl")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func claudeSays(role turn.Role, text string) string {
	return fmt.Sprintf(`{"type":%q,"uuid":"id","message":{"content":%q}}`+"\n", role, text)
}

func TestReadClaude(t *testing.T) {
	t.Parallel()
	one, two := claudeSays(turn.User, "one"), claudeSays(turn.Assistant, "two")
	both := Past{Messages: []turn.Message{said("one"), answered("two")}}
	compacted := Past{
		Summary: "This session is being continued from a previous conversation …",
		Messages: []turn.Message{
			answered("echo: two | user_turns=2"), said("three"), answered("echo: three | user_turns=2"),
		},
	}
	const boundary = `{"type":"system","subtype":"compact_boundary","content":"Conversation compacted"}` + "\n"
	const legacy = `{"type":"summary","summary":"Earlier"}` + "\n"
	summarized := Past{Summary: "Earlier", Messages: []turn.Message{answered("two")}}
	for name, test := range map[string]struct {
		file    string
		want    Past
		problem string
	}{
		"compacted": {file: claudeFixture(t, "compact"), want: compacted},
		"compacted twice": {
			file: claudeFixture(t, "tool_read") + legacy + boundary + claudeFixture(t, "compact"), want: compacted,
		},
		"BOM and CRLF":      {file: "\ufeff" + strings.ReplaceAll(one+two, "\n", "\r\n"), want: both},
		"summary, boundary": {file: one + legacy + boundary + two, want: summarized},
		"boundary, summary": {file: one + boundary + legacy + two, want: summarized},
		"boundary's own words": {
			file: one + strings.Replace(boundary, "Conversation compacted", "Earlier", 1) + two, want: summarized,
		},
		"boundary alone": {file: one + two + boundary, want: both},
		"sub-agent":      {file: one + claudeFixture(t, "sidechain") + two, want: both},
		"torn":           {file: one + two + one[:20], want: both, problem: "first line 3"},
		"oversized": {
			file: one + claudeSays(turn.User, "") + strings.Repeat("x", maxClaudeLine+1) + "\n" + two,
			want: both, problem: "oversized",
		},
		"foreign": {
			file: `{"type":"response_item","payload":{}}` + "\n\x00\xff", problem: "no Claude Code conversation",
		},
		"empty": {problem: "no Claude Code conversation"},
	} {
		got, err := ReadClaude(strings.NewReader(test.file), math.MaxInt)
		errAsWanted := (err == nil) == (test.problem == "") && strings.Contains(fmt.Sprint(err), test.problem)
		if !reflect.DeepEqual(got, test.want) || !errAsWanted {
			t.Errorf("%s: got %+v and %v", name, got, err)
		}
	}
}

func TestReadClaudeKeepsOnlyDialogue(t *testing.T) {
	t.Parallel()
	file := claudeFixture(t, "api_error") + claudeFixture(t, "sigint") + claudeFixture(t, "tool_read")
	past, err := ReadClaude(strings.NewReader(file), math.MaxInt)
	if err != nil {
		t.Fatal(err)
	}
	last := past.Messages[len(past.Messages)-1]
	if last.Role != turn.Assistant || !strings.Contains(last.Content, "(tool call: Read)\n(tool result: ") {
		t.Errorf("the tool call reads %+v", last)
	}
	for _, generated := range []string{
		"API Error", "Request interrupted", "No response requested", "system-reminder>\n#",
	} {
		if strings.Contains(past.Prelude(""), generated) {
			t.Errorf("%q is in %q", generated, past.Prelude(""))
		}
	}
}

// heapGauge measures the live heap when the file before it has been read.
type heapGauge struct{ live uint64 }

func (g *heapGauge) Read([]byte) (int, error) {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	g.live = stats.HeapAlloc
	return 0, io.EOF
}

// Not parallel, since it measures the heap.
func TestReadClaudeHoldsLittleOfAHugeFile(t *testing.T) {
	exchange := claudeSays(turn.User, strings.Repeat("q", 5000)) +
		claudeSays(turn.Assistant, strings.Repeat("a", 5000))
	var file []io.Reader
	for range 50 << 20 / len(exchange) {
		file = append(file, strings.NewReader(exchange))
	}
	var gauge heapGauge
	broken := errors.New("disk fault")
	file = append(file, strings.NewReader(claudeSays(turn.User, "newest")), &gauge, iotest.ErrReader(broken))

	past, err := ReadClaude(io.MultiReader(file...), 48_000)
	size := length(past.Prelude(""))
	if !errors.Is(err, broken) || !past.Omitted || size < 40_000 || size > 48_000 {
		t.Fatalf("got %d characters and %v", size, err)
	}
	if !reflect.DeepEqual(past.Messages[len(past.Messages)-1], said("newest")) || gauge.live > 10<<20 {
		t.Errorf("the newest message is lost, or the heap held %d bytes", gauge.live)
	}
}

func FuzzReadClaude(f *testing.F) {
	f.Add(claudeFixture(f, "compact"), 500)
	f.Add(`{"type":"user","message":{"content":[{"type":"tool_result","content":[{"type":"text","text":"x"}]}]}}`, 300)
	f.Fuzz(func(t *testing.T, file string, budget int) {
		past, _ := ReadClaude(strings.NewReader(file), budget)
		if size := length(past.Prelude("")); size > max(budget, 0) {
			t.Errorf("%d characters", size)
		}
	})
}
