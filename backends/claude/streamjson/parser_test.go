package streamjson

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

func capture(t testing.TB, name string) string {
	data, err := os.ReadFile("testdata/" + name + ".jsonl")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// feed returns the kinds of the events, and the last message as it was streamed.
func feed(parser *Parser, output string) (kinds, message string) {
	stream := backends.NewStream(backends.StreamOptions{Abort: func(error) {}, Emit: func(event turn.Event) {
		switch event.Type {
		case turn.EventTool:
			kinds += fmt.Sprintf(" %s:%s:%t", event.Tool.Name, event.Tool.Status, event.Tool.SideEffects)
			return
		case turn.EventDelta:
			message += event.Text
		case turn.EventMessage, turn.EventDiscard:
			message = ""
		default:
		}
		kinds += " " + string(event.Type)
	}})
	defer stream.Close()
	for line := range strings.Lines(output) {
		if parser.Feed([]byte(line), stream) {
			break
		}
	}
	if result, err := parser.Result(); err == nil {
		stream.Finish(result.Text)
	}
	return strings.TrimSpace(kinds), message
}

func TestParserAnswers(t *testing.T) {
	t.Parallel()
	const text = "message delta delta"
	for name, want := range map[string]string{
		"thinking":                   "thinking " + text,
		"tool_read":                  text + " Read:started:false Read:completed:false " + text,
		"tool_denied":                text + " Read:started:false Read:denied:false " + text,
		"mcp_tool":                   text + " mcp__gw__ping:started:true mcp__gw__ping:completed:true " + text,
		"live_subagent_extra_result": text + " Agent:started:true Agent:completed:true " + text,
		"retry_529_then_ok":          text,
		"stream_cut_recovered":       text + " discard " + text,
		"stream_stall_recovered":     text + " discard message delta",
	} {
		var parser Parser
		kinds, message := feed(&parser, capture(t, name))
		result, err := parser.Result()
		if err != nil || kinds != want || result.Text != message || result.SessionID == "" ||
			result.Usage.Input < 100 || result.Usage.CacheWrite == 0 {
			t.Errorf("%s: streamed %q in %q, and gave %+v, %v", name, message, kinds, result, err)
		}
	}
}

func TestParserFailures(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]turn.Class{
		"err_401":               turn.ClassAuth,
		"err_not_logged_in":     turn.ClassAuth,
		"err_404":               turn.ClassModelNotFound,
		"err_credit":            turn.ClassBilling,
		"err_429":               turn.ClassRateLimit,
		"err_429_subscription":  turn.ClassRateLimit,
		"err_529":               turn.ClassOverloaded,
		"err_stream_overloaded": turn.ClassOverloaded,
		"err_500":               turn.ClassServerError,
		"err_conn_refused":      turn.ClassServerError,
		"err_toolong":           turn.ClassContextOverflow,
		"resume_unknown":        turn.ClassUnknown,
	} {
		var parser Parser
		_, message := feed(&parser, capture(t, name))
		_, err := parser.Result()
		failure, _ := errors.AsType[*backends.Error](err)
		if failure == nil || failure.Class != want || failure.Killed ||
			failure.SessionLost != (name == "resume_unknown") || strings.Contains(message, failure.Message) {
			t.Errorf("%s: streamed %q, and gave %#v", name, message, err)
		}
	}
}

func TestParserOddOutput(t *testing.T) {
	t.Parallel()
	const (
		delta = `{"type":"stream_event","event":{"type":"content_block_delta","index":0,` +
			`"delta":{"type":"text_delta","text":"pong"}}}` + "\n"
		result = `{"type":"result","result":"pong","usage":{"input_tokens":3}}` + "\n"
	)
	for name, test := range map[string]struct{ output, problem string }{
		"deltas and a result": {output: delta + result},
		"a result alone":      {output: "\ufeff" + result + "\r\n"},
		"junk": {
			output: "warning\n[]\nnull\n" + `{"type":"system","event":"x"}` + "\n" + delta + result,
		},
		"a background turn": {
			output: delta + `{"type":"result","result":"no","origin":{"kind":"task-notification"}}` + "\n" +
				delta + result,
		},
		"another prompt's": {output: `{"type":"result","result":"no","user_message_uuid":"theirs"}` + "\n" + result},
		"no result":        {output: delta, problem: "without a result"},
		"nothing said":     {output: `{"type":"result","result":""}`, problem: "empty"},
		"a long wait": {
			output: `{"type":"system","subtype":"api_retry","retry_delay_ms":40000,` +
				`"error_status":429,"error":"rate_limit"}`,
			problem: "in 40s",
		},
	} {
		parser := Parser{PromptID: "ours", LongestRetryWait: time.Second}
		_, message := feed(&parser, test.output)
		got, err := parser.Result()
		if test.problem == "" && (got.Text != "pong" || message != "pong" || got.Usage.Input != 3) ||
			!strings.Contains(fmt.Sprint(err), test.problem) {
			t.Errorf("%s: streamed %q, and gave %+v, %v", name, message, got, err)
		}
	}
}

func FuzzParser(f *testing.F) {
	f.Add(capture(f, "stream_cut_recovered"))
	f.Add(`{"type":"assistant","message":{"content":[{"type":"tool_use","id":"a"}]}}` + "\n" +
		`{"type":"result","is_error":true}`)
	f.Fuzz(func(t *testing.T, output string) {
		var parser Parser
		kinds, _ := feed(&parser, output)
		result, err := parser.Result()
		_, classified := errors.AsType[*backends.Error](err)
		if !classified && (err != nil || !strings.Contains(kinds, "message")) {
			t.Errorf("got %+v and %v, want an answer or a failure", result, err)
		}
	})
}
