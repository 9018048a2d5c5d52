package streamjson

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
)

// answerOf returns the whole answer that the lines give, or the failure's text.
func answerOf(t *testing.T, parser Parser, lines ...string) (answer string, allToolsReported bool) {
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

func assistantLine(id, text, more string) string {
	return fmt.Sprintf(`{"type":"assistant","message":{"id":%q,"content":[{"type":"text","text":%q}]}%s}`,
		id, text, more)
}

func resultLine(text, more string) string {
	return fmt.Sprintf(`{"type":"result","result":%q%s}`, text, more)
}

func eventLine(format string, args ...any) string {
	return `{"type":"stream_event","event":` + fmt.Sprintf(format, args...) + `}`
}

const toolCallLines = `{"type":"assistant","message":{"id":"call",` +
	`"content":[{"type":"tool_use","id":"t","name":"Bash"}]}}
{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"t"}]}}`

func TestClaudeDialectSaysEachWordOnce(t *testing.T) {
	t.Parallel()
	const (
		cursorCall = `{"type":"tool_call","subtype":"started"}` + "\n" + `{"type":"tool_call","subtype":"completed"}`
		piece      = `,"timestamp_ms":1`
		resume     = `{"type":"user","isSynthetic":true,` +
			`"message":{"content":[{"type":"text","text":"Resume directly"}]}}`
		notice = `{"type":"assistant","message":{"model":"<synthetic>",` +
			`"content":[{"type":"text","text":"No response."}]}}`
	)
	say := func(text, more string) string { return assistantLine("", text, more) }
	for name, test := range map[string]struct {
		lines []string
		want  string
	}{
		"cursor": {[]string{say("A", ""), cursorCall, say("B", ""), resultLine("AB", "")}, "A\n\nB"},
		"cursor in pieces": {[]string{
			say("ha", piece), say("ha", piece), say("haha", piece+`,"model_call_id":"m"`), cursorCall,
			say("B", piece), say("C", piece), say("BC", ""), resultLine("hahaBC", ""),
		}, "haha\n\nBC"},
		"a sum of the turn": {[]string{
			say("A", piece), cursorCall, say("B", piece), say("AB", ""), resultLine("AB", ""),
		}, "A\n\nB"},
		"blocks": {[]string{assistantLine("1", "A", ""), assistantLine("1", "A", ""), resultLine("A", "")}, "AA"},
		"continued": {[]string{
			assistantLine("1", "A", ""), resume, assistantLine("2", "B", ""), resultLine("B", ""),
		}, "AB"},
		"around a call": {[]string{
			assistantLine("1", "A", ""), toolCallLines, assistantLine("2", "B", ""), resultLine("B", ""),
		}, "A\n\nB"},
		"a sub-agent": {[]string{say("A", ""), say("no", `,"parent_tool_use_id":"t"`), resultLine("A", "")}, "A"},
		"a notice":    {[]string{say("A", ""), notice, resultLine("No response.", `,"num_turns":1`)}, "A"},
	} {
		got, proved := answerOf(t, Parser{}, test.lines...)
		if got != test.want || proved {
			t.Errorf("%s: got %q, want %q; an unknown CLI's tools count as all reported: %t",
				name, got, test.want, proved)
		}
	}
}

func TestClaudeBackgroundTurnNeverReachesTheStream(t *testing.T) {
	t.Parallel()
	got, _ := answerOf(t, Parser{PromptID: "ours", AwaitsStart: true},
		assistantLine("1", "no", ""), toolCallLines, assistantLine("2", "no", ""),
		resultLine("no", `,"origin":{"kind":"task-notification"}`),
		`{"type":"command_lifecycle","command_uuid":"ours","state":"started"}`,
		assistantLine("3", "yes", ""), resultLine("yes", ""))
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
		got, _ := answerOf(t, Parser{}, resultLine("half", ","+ending))
		if !strings.HasPrefix(got, "failed") {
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
			lines = append(lines, eventLine(`{"type":"message_start","message":{"id":%q}}`, id))
			for block := range blocks {
				last = []string{"a", "aa", "b a", " é "}[random.IntN(4)]
				for _, letter := range last {
					lines = append(lines,
						eventLine(`{"type":"content_block_delta","index":%d,"delta":{"text":"%c"}}`, block, letter))
				}
				if block < kept || block < blocks-1 {
					lines = append(lines, assistantLine(id, last, ""))
				}
				if block < kept {
					want, parting = want+parting+last, ""
				}
			}
			if ending == "tool_use" {
				lines, parting = append(lines, strings.Replace(toolCallLines, `"call"`, `"`+id+`"`, 1)), "\n\n"
			}
			closing := eventLine(`{"type":"message_delta","delta":{"stop_reason":%q}}`, ending)
			if ending == "" {
				closing = eventLine(`{"type":"message_stop"},"abandoned_blocks":{"from_block_index":%d}`, kept)
			}
			lines = append(lines, closing)
		}
		got, _ := answerOf(t, Parser{}, append(lines, resultLine(last, ""))...)
		if got != want {
			t.Fatalf("seed %d gave %q, want %q", seed, got, want)
		}
	}
}
