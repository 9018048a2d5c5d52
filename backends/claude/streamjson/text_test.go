package streamjson

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
)

// claudeAnswer returns the whole answer that the lines give, or the failure's text.
func claudeAnswer(t *testing.T, parser Parser, lines ...string) (answer string, allToolsReported bool) {
	stream := backends.NewStream(backends.StreamOptions{Abort: func(error) {}})
	t.Cleanup(stream.Close)
	for line := range strings.Lines(strings.Join(lines, "\n")) {
		parser.Feed([]byte(line), stream)
	}
	result, err := parser.Result()
	if err != nil {
		return "failed: " + err.Error(), stream.TakeSummary().AllToolsReported
	}
	answer, _ = stream.Finish(result.Text)
	return answer, stream.TakeSummary().AllToolsReported
}

func claudeSays(id, text, more string) string {
	return fmt.Sprintf(`{"type":"assistant","message":{"id":%q,"content":[{"type":"text","text":%q}]}%s}`, id, text, more)
}

func claudeCloses(text, more string) string {
	return fmt.Sprintf(`{"type":"result","result":%q%s}`, text, more)
}

func claudeEvent(format string, args ...any) string {
	return `{"type":"stream_event","event":` + fmt.Sprintf(format, args...) + `}`
}

const claudeCall = `{"type":"assistant","message":{"id":"call","content":[{"type":"tool_use","id":"t","name":"Bash"}]}}
{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"t"}]}}`

func TestClaudeDialectSaysEachWordOnce(t *testing.T) {
	t.Parallel()
	const (
		cursorCall = `{"type":"tool_call","subtype":"started"}` + "\n" + `{"type":"tool_call","subtype":"completed"}`
		piece      = `,"timestamp_ms":1`
		resume     = `{"type":"user","isSynthetic":true,"message":{"content":[{"type":"text","text":"Resume directly"}]}}`
		notice     = `{"type":"assistant","message":{"model":"<synthetic>",` +
			`"content":[{"type":"text","text":"No response."}]}}`
	)
	say := func(text, more string) string { return claudeSays("", text, more) }
	for name, test := range map[string]struct {
		lines []string
		want  string
	}{
		"cursor": {[]string{say("A", ""), cursorCall, say("B", ""), claudeCloses("AB", "")}, "A\n\nB"},
		"cursor in pieces": {[]string{
			say("ha", piece), say("ha", piece), say("haha", piece+`,"model_call_id":"m"`), cursorCall,
			say("B", piece), say("C", piece), say("BC", ""), claudeCloses("hahaBC", ""),
		}, "haha\n\nBC"},
		"a sum of the turn": {[]string{
			say("A", piece), cursorCall, say("B", piece), say("AB", ""), claudeCloses("AB", ""),
		}, "A\n\nB"},
		"blocks": {[]string{claudeSays("1", "A", ""), claudeSays("1", "A", ""), claudeCloses("A", "")}, "AA"},
		"continued": {[]string{
			claudeSays("1", "A", ""), resume, claudeSays("2", "B", ""), claudeCloses("B", ""),
		}, "AB"},
		"around a call": {[]string{
			claudeSays("1", "A", ""), claudeCall, claudeSays("2", "B", ""), claudeCloses("B", ""),
		}, "A\n\nB"},
		"a sub-agent": {[]string{say("A", ""), say("no", `,"parent_tool_use_id":"t"`), claudeCloses("A", "")}, "A"},
		"a notice":    {[]string{say("A", ""), notice, claudeCloses("No response.", `,"num_turns":1`)}, "A"},
	} {
		if got, proved := claudeAnswer(t, Parser{}, test.lines...); got != test.want || proved {
			t.Errorf("%s: got %q, want %q; an unknown CLI's tools count as all reported: %t", name, got, test.want, proved)
		}
	}
}

func TestClaudeBackgroundTurnNeverReachesTheStream(t *testing.T) {
	t.Parallel()
	got, _ := claudeAnswer(t, Parser{PromptID: "ours", AwaitsStart: true},
		claudeSays("1", "no", ""), claudeCall, claudeSays("2", "no", ""),
		claudeCloses("no", `,"origin":{"kind":"task-notification"}`),
		`{"type":"command_lifecycle","command_uuid":"ours","state":"started"}`,
		claudeSays("3", "yes", ""), claudeCloses("yes", ""))
	if got != "yes" {
		t.Errorf("got %q", got)
	}
}

func TestClaudeUnknownEndingFails(t *testing.T) {
	t.Parallel()
	for _, ending := range []string{
		`"subtype":"partial"`, `"subtype":"error_max_turns"`, `"terminal_reason":"hook_stopped"`,
		`"stop_reason":"max_tokens"`, `"stop_reason":"tool_use"`, `"stop_reason":"model_context_window_exceeded"`,
	} {
		if got, _ := claudeAnswer(t, Parser{}, claudeCloses("half", ","+ending)); !strings.HasPrefix(got, "failed") {
			t.Errorf("%s gave %q", ending, got)
		}
	}
}

func TestClaudeAnswerHoldsExactlyTheBlocksThatCount(t *testing.T) {
	t.Parallel()
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var lines []string
		var want, parting, last string
		for message, count := 0, 1+random.IntN(5); message < count; message++ {
			id, blocks := fmt.Sprint(message), 1+random.IntN(3)
			ending := []string{"tool_use", "max_tokens", ""}[random.IntN(3)]
			kept := blocks
			if message == count-1 {
				ending = "end_turn"
			} else if ending == "" {
				kept = random.IntN(blocks + 1)
			}
			lines = append(lines, claudeEvent(`{"type":"message_start","message":{"id":%q}}`, id))
			for block := range blocks {
				last = []string{"a", "aa", "b a", " é "}[random.IntN(4)]
				for _, letter := range last {
					lines = append(lines,
						claudeEvent(`{"type":"content_block_delta","index":%d,"delta":{"text":"%c"}}`, block, letter))
				}
				if block < kept || block < blocks-1 {
					lines = append(lines, claudeSays(id, last, ""))
				}
				if block < kept {
					want, parting = want+parting+last, ""
				}
			}
			if ending == "tool_use" {
				lines, parting = append(lines, strings.Replace(claudeCall, `"call"`, `"`+id+`"`, 1)), "\n\n"
			}
			closing := claudeEvent(`{"type":"message_delta","delta":{"stop_reason":%q}}`, ending)
			if ending == "" {
				closing = claudeEvent(`{"type":"message_stop"},"abandoned_blocks":{"from_block_index":%d}`, kept)
			}
			lines = append(lines, closing)
		}
		if got, _ := claudeAnswer(t, Parser{}, append(lines, claudeCloses(last, ""))...); got != want {
			t.Fatalf("seed %d gave %q, want %q", seed, got, want)
		}
	}
}
