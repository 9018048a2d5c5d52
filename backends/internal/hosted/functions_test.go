package hosted_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/anthropic"
	"github.com/turnpike/turnpike/backends/ollama"
	"github.com/turnpike/turnpike/backends/openai"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/turn"
)

type constructor = func(string, backends.API) backends.Backend

var weather = []turn.Function{{Name: "weather", Parameters: json.RawMessage(`{"type":"object"}`)}}

// eachFormat runs a test on each format that the mock speaks, with a model that takes PDFs.
func eachFormat(t *testing.T, test func(*testing.T, *mockapi.Server, func(driverrig.Turn) driverrig.Run)) {
	t.Helper()
	for name, format := range map[string]struct {
		backend constructor
		model   string
	}{
		"messages": {anthropic.Backend, "claude-opus-4-7"}, "chat": {openai.Backend, "gpt-5.5"},
		"responses": {openai.ResponsesBackend, "gpt-5.5"},
	} {
		t.Run(name, func(t *testing.T) {
			mock := mockapi.Start()
			defer mock.Close()
			api := backends.API{BaseURL: mock.URL + "/v1", Key: "k"}
			rig, provider := driverrig.NewWorker(t), driverrig.Resolve(t, format.backend("p", api), backends.Config{})
			test(t, mock, func(ask driverrig.Turn) driverrig.Run {
				if ask.Setup.Model == "" {
					ask.Setup.Model = format.model
				}
				mock.Forget()
				return rig.Run(provider, ask)
			})
		})
	}
}

func TestParallelCallsComeBackWithTheirResults(t *testing.T) {
	t.Parallel()
	eachFormat(t, func(t *testing.T, mock *mockapi.Server, run func(driverrig.Turn) driverrig.Run) {
		var ask driverrig.Turn
		ask.Setup.Functions = weather
		ask.Text = "go" + mockapi.Call("weather", `{"in":"Oslo"}`) + mockapi.Call("weather", `{"in":"Rome"}`)
		got := run(ask)
		if len(got.Calls) != 2 || string(got.Calls[1].Arguments) != `{"in":"Rome"}` || got.Usage != mockapi.Usage {
			t.Fatalf("got %+v", got)
		}
		ask.Prompt = backends.Prompt{
			History: []turn.Message{
				{Role: turn.User, Content: ask.Text}, {Role: turn.Assistant, Content: got.Text, ToolCalls: got.Calls},
			},
			Results: []backends.CallResult{
				{ToolResult: turn.ToolResult{ID: got.Calls[1].ID, Content: "warm"}},
				{ToolResult: turn.ToolResult{ID: got.Calls[0].ID, Content: "cold"}},
			},
		}
		// The API cannot enforce this schema, and the words that ask for it must stay with the question.
		ask.Setup.Schema = json.RawMessage(`{"type":"array"}`)
		answered, sent := run(ask), mock.Requests()[0]
		if !strings.HasPrefix(answered.Text, "tool said") || len(sent.UserTexts) != 1 ||
			sent.Count("JSON Schema") != 1 ||
			!slices.Equal(sent.ToolResults, []string{"cold", "warm"}) || sent.Calls[0].ID != got.Calls[0].ID {
			t.Errorf("got %+v for %s", answered, sent.Body)
		}
	})
}

func TestAnotherProvidersCallsAreMadeAcceptable(t *testing.T) {
	t.Parallel()
	eachFormat(t, func(t *testing.T, mock *mockapi.Server, run func(driverrig.Turn) driverrig.Run) {
		ask := driverrig.Turn{Prompt: backends.Prompt{Text: "thanks"}}
		ask.History = []turn.Message{{Role: turn.User, Content: "go"}}
		for i, id := range []string{"functions.weather:0", "call_0", "call_0", strings.Repeat("x", 80)} {
			call := turn.ToolCall{ID: id, Name: "weather", Arguments: json.RawMessage(`{}`)}
			ask.History = append(ask.History, turn.Message{Role: turn.Assistant, ToolCalls: []turn.ToolCall{call}},
				turn.Message{Role: turn.User, ToolResults: []turn.ToolResult{{ID: id, Content: fmt.Sprint("r", i)}}})
		}
		run(ask)
		first := mock.Requests()[0]
		seen := map[string]bool{}
		for i, call := range first.Calls {
			if seen[call.ID] || !regexp.MustCompile(`^[\w-]{1,40}$`).MatchString(call.ID) ||
				call.Result != fmt.Sprint("r", i) {
				t.Errorf("call %d is %+v", i, call)
			}
			seen[call.ID] = true
		}
		if got := run(ask); got.Err != nil || len(seen) != 4 || !slices.Equal(mock.Requests()[0].Calls, first.Calls) {
			t.Errorf("%v; sent %s and then %s", got.Err, first.Body, mock.Requests()[0].Body)
		}
	})
}

func TestOnlyTheCallersLimitMakesACutAnswerASuccess(t *testing.T) {
	t.Parallel()
	eachFormat(t, func(t *testing.T, _ *mockapi.Server, run func(driverrig.Turn) driverrig.Run) {
		ask := driverrig.Turn{Prompt: backends.Prompt{Text: "hi" + mockapi.End(mockapi.Length)}}
		if got := run(ask); got.Class() != turn.ClassFormat {
			t.Errorf("without a limit: %+v", got)
		}
		ask.Setup.MaxTokens = 50
		if got := run(ask); got.Err != nil || got.Stop != turn.StopLength || got.Text == "" {
			t.Errorf("with a limit: %+v", got)
		}
	})
}

func TestAPDFReachesTheModelOrTheModelIsUnavailable(t *testing.T) {
	t.Parallel()
	eachFormat(t, func(t *testing.T, mock *mockapi.Server, run func(driverrig.Turn) driverrig.Run) {
		files := []turn.File{{Name: "a.pdf", Data: []byte("%PDF-1.4")}}
		ask := driverrig.Turn{Prompt: backends.Prompt{Text: "and this?", Files: files, History: []turn.Message{
			{Role: turn.User, Content: "read", Files: files}, {Role: turn.Assistant, Content: "ok"},
		}}}
		if got := run(ask); got.Err != nil || len(mock.Requests()[0].Documents) != 2 {
			t.Errorf("%v; sent %s", got.Err, mock.Requests()[0].Body)
		}
		ask.Setup.Model, ask.Files = "qwen3", nil
		got := run(ask)
		if got.Class() != turn.ClassUnavailable || !strings.Contains(got.Err.Error(), "PDF") ||
			len(mock.Requests()) > 0 {
			t.Errorf("got %+v", got)
		}
	})
}

func TestCallsSucceedOnlyIfAllAreWhole(t *testing.T) {
	t.Parallel()
	chat := func(reason string, pieces ...string) string {
		for i, piece := range pieces {
			pieces[i] = `{"choices":[{"delta":{"tool_calls":[` + piece + `]}}]}`
		}
		return events(append(pieces, `{"choices":[{"delta":{"content":"\n"},"finish_reason":"`+reason+`"}]}`)...)
	}
	piece := func(index int, id, name, arguments string) string {
		return fmt.Sprintf(`{"index":%d,"id":%q,"function":{"name":%q,"arguments":%q}}`, index, id, name, arguments)
	}
	whole, withoutID := piece(0, "a", "weather", `{"n":1}`), piece(0, "", "weather", "{}")
	begun := piece(0, "a", "weather", "{")
	messages := func(reason, input, delta string) string {
		return events(`{"type":"content_block_start","index":1,"content_block":`+
			`{"type":"tool_use","id":"a","name":"weather","input":`+input+`}}`,
			`{"type":"content_block_delta","index":1,"delta":`+
				fmt.Sprintf(`{"type":"input_json_delta","partial_json":%q}}`, delta),
			`{"type":"message_delta","delta":{"stop_reason":"`+reason+`"}}`, `{"type":"message_stop"}`)
	}
	const (
		item      = `{"type":"function_call","call_id":"a","name":"weather","arguments":"{}"}`
		added     = `{"type":"response.output_item.added","item":` + item + `}`
		done      = `{"type":"response.output_item.done","item":` + item + `}`
		completed = `{"type":"response.completed","response":{"output":[` + item + `]}}`
		atLimit   = `{"type":"response.incomplete","response":{"incomplete_details":{"reason":"max_output_tokens"}}}`
		called    = `{"message":{"tool_calls":[{"function":{"name":"weather","arguments":{"n":1}}}]}}` + "\n"
		stopped   = `{"done":true,"done_reason":"stop"}`
	)
	manyPieces := slices.Concat([]string{begun},
		slices.Repeat([]string{piece(0, "", "", " ")}, 25_000), []string{piece(0, "", "", "}")})
	rig := driverrig.NewWorker(t)
	for name, c := range map[string]struct {
		backend constructor
		body    string
		// want joins the calls' arguments without spaces. None means a failure of the class format.
		want string
	}{
		"interleaved": {openai.Backend, chat("tool_calls", piece(0, "a", "weather", `{"n"`),
			piece(1, "b", "weather", `{"n"`), piece(0, "", "", `:1}`), piece(1, "", "", `:2}`)), `{"n":1}{"n":2}`},
		"one index":    {openai.Backend, chat("stop", whole, piece(0, "b", "weather", "")), `{"n":1}{}`},
		"no ids":       {openai.Backend, chat("stop", withoutID, withoutID), `{}{}`},
		"one id":       {openai.Backend, chat("stop", whole, piece(1, "a", "weather", "{}")), `{"n":1}{}`},
		"name again":   {openai.Backend, chat("stop", begun, piece(0, "a", "weather", "}")), `{}`},
		"many pieces":  {openai.Backend, chat("tool_calls", manyPieces...), `{}`},
		"a list":       {openai.Backend, chat("tool_calls", whole, piece(1, "b", "weather", "[]")), `{"n":1}[]`},
		"broken":       {openai.Backend, chat("tool_calls", piece(0, "a", "weather", `{"n":}`)), `{"n":}`},
		"no calls":     {openai.Backend, chat("tool_calls"), ""},
		"at the limit": {openai.Backend, chat("length", whole), ""},

		"Messages":              {anthropic.Backend, messages("tool_use", "{}", `{"n":1}`), `{"n":1}`},
		"Messages, at once":     {anthropic.Backend, messages("tool_use", `{"n":1}`, ""), `{"n":1}`},
		"Messages at the limit": {anthropic.Backend, messages("max_tokens", "{}", ""), ""},

		"Responses":              {openai.ResponsesBackend, events(added, done, completed), `{}`},
		"Responses, at once":     {openai.ResponsesBackend, events(completed), `{}`},
		"Responses at the limit": {openai.ResponsesBackend, events(added, atLimit), ""},

		"Ollama":              {ollama.Backend, called + called + stopped, `{"n":1}{"n":1}`},
		"Ollama at the limit": {ollama.Backend, called + `{"done":true,"done_reason":"length"}`, ""},
	} {
		ask := say("hi")
		ask.Setup.Functions, ask.Setup.MaxTokens = weather, 50
		got, _ := exchange(t, rig, c.backend, backends.API{}, ask, c.body)
		arguments, ids := "", map[string]bool{"": true}
		for _, call := range got.Calls {
			arguments += strings.ReplaceAll(string(call.Arguments), " ", "")
			ids[call.ID] = true
		}
		atLimit := strings.HasSuffix(name, "at the limit")
		fails := c.want == "" && !atLimit
		if arguments != c.want || len(ids) != len(got.Calls)+1 || fails != (got.Class() == turn.ClassFormat) ||
			atLimit != (got.Stop == turn.StopLength) {
			t.Errorf("%s: got %s with the ids %v, and the stop %q; %v", name, arguments, ids, got.Stop, got.Err)
		}
		if atLimit {
			ask.Setup.MaxTokens = 0
			if got, _ := exchange(t, rig, c.backend, backends.API{}, ask, c.body); got.Class() != turn.ClassFormat {
				t.Errorf("%s, which the caller did not set: got %+v", name, got)
			}
		}
	}
}
