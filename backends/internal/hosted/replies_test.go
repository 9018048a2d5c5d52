package hosted_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/anthropic"
	"github.com/turnpike/turnpike/backends/ollama"
	"github.com/turnpike/turnpike/backends/openai"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/turn"
)

// scripted is a response, and either the class of failure or the answer that it must lead to.
type scripted struct {
	name, body     string
	status         int
	class          turn.Class
	text, thinking string
}

func checkReplies(t *testing.T, backend func(string, backends.API) backends.Backend, cases []scripted) {
	t.Helper()
	rig := driverrig.NewWorker(t)
	for _, c := range cases {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			w.WriteHeader(max(c.status, http.StatusOK))
			fmt.Fprint(w, c.body)
		}))
		provider := driverrig.Resolve(t, backend("p", backends.API{BaseURL: server.URL}), backends.Config{})
		got := rig.Run(provider, say("hi"))
		server.Close()
		if got.Class() != c.class || got.Text != c.text || got.Thinking() != c.thinking {
			t.Errorf("%s: got %.80q, thinking %q, %v", c.name, got.Text, got.Thinking(), got.Err)
		}
		if got.Err != nil && !got.Classified().AllToolsReported {
			t.Errorf("%s: the failure may have acted", c.name)
		}
	}
}

func events(records ...string) string { return "data: " + strings.Join(records, "\n\ndata: ") + "\n\n" }

func TestChatCompletionsSucceedOnlyWithTheAssistantsWholeText(t *testing.T) {
	t.Parallel()
	delta := func(members string) string { return `{"choices":[{"delta":{` + members + `},"finish_reason":null}]}` }
	finish := func(reason string) string { return `{"choices":[{"delta":{},"finish_reason":"` + reason + `"}]}` }
	a, stop, large := delta(`"content":"a"`), finish("stop"), strings.Repeat("x", 1<<20)
	call := delta(`"tool_calls":[{"id":"1"}]`)
	checkReplies(t, openai.Backend, []scripted{
		{name: "no [DONE]", body: events(a, a, stop), text: "aa"},
		{name: "BOM, CRLF, comments", body: "\ufeff: hi\r\n\r\ndata:" + a + "\r\n\r\ndata: " + stop + "\r\n",
			text: "a"},
		{name: "a large event", body: events(delta(`"content":"`+large+`"`), stop), text: large},
		{name: "null members", body: events(`{"error":null,"usage":null,"choices":null}`, a, stop), text: "a"},
		{name: "text like protocol", body: events(delta(`"content":"[DONE]"`), a, stop), text: "[DONE]a"},
		{name: "parts", text: "ab", thinking: "hm", body: events(
			delta(`"content":[{"type":"thinking","thinking":[{"type":"text","text":"hm"}]}]`),
			delta(`"content":[{"type":"text","text":"a"},{"type":"reference"},{"type":"text","text":"b"}]`), stop)},
		{name: "reasoning", body: events(delta(`"reasoning":"h"`), delta(`"reasoning_content":"m"`), a, stop),
			text: "a", thinking: "hm"},
		{name: "a tool's text", text: "b",
			body: events(call, delta(`"role":"tool"`), a, delta(`"role":"assistant","content":"b"`), stop)},
		{name: "another choice", body: events(a, `{"choices":[{"index":1,"delta":{"content":"b"}}]}`, stop), text: "a"},
		{name: "an unknown part", body: events(a, delta(`"content":[{"type":"audio"}]`), stop),
			class: turn.ClassFormat},
		{name: "abort", body: events(a, finish("abort"), "[DONE]"), class: turn.ClassFormat},
		{name: "model_length", body: events(a, finish("model_length")), class: turn.ClassContextOverflow},
		{name: "stop after length", body: events(a, finish("length"), stop), class: turn.ClassFormat},
		{name: "a tool call", body: events(a, call, stop), class: turn.ClassFormat},
		{name: "a filter", body: events(a, finish("content_filter")), class: turn.ClassInvalid},
		{name: "a refusal", body: events(delta(`"refusal":"rate limit"`), stop), class: turn.ClassInvalid},
		{name: "no reason", body: events(a, "[DONE]"), class: turn.ClassServerError},
		{name: "text after the reason", body: events(a, stop, a), class: turn.ClassServerError},
		{name: "half an event", body: events(a) + "data: " + stop[:20], class: turn.ClassServerError},
		{name: "no JSON", body: events(a, "oops", stop), class: turn.ClassFormat},
		{name: "an error", body: events(a, `{"error":{"code":429,"message":"m"}}`, stop), class: turn.ClassRateLimit},
		{name: "a late error", body: events(a, stop, `{"object":"error","message":"?"}`), class: turn.ClassServerError},
		{name: "a choice's error", body: events(a, `{"choices":[{"error":{"code":503}}]}`, stop),
			class: turn.ClassOverloaded},
		{name: "Google's bad key", status: 400, body: `[{"error":{"code":400,"message":"API key not valid."}}]`,
			class: turn.ClassAuth},
		{name: "a firewall", status: 403, body: "<html>Sorry, you have been blocked</html>", class: turn.ClassInvalid},
		{name: "OpenRouter's moderation", status: 403, class: turn.ClassInvalid,
			body: `{"error":{"message":"Provider returned error","code":403,"metadata":{"reasons":["violence"]}}}`},
		{name: "a type beside a code", status: 403, class: turn.ClassInvalid,
			body: `{"error":{"message":"No permission","type":"content_policy_violation","code":"forbidden"}}`},
		{name: "moderation", status: 403, body: `{"error":{"code":403,"message":"Input was flagged"}}`,
			class: turn.ClassInvalid},
	})
}

func TestMessagesSucceedOnlyWithTheAssistantsWholeText(t *testing.T) {
	t.Parallel()
	const (
		start = `{"type":"message_start"}`
		a     = `{"type":"content_block_delta","delta":{"type":"text_delta","text":"a"}}`
		b     = `{"type":"content_block_start","index":1,"content_block":{"type":"text","text":"b"}}`
		hm    = `{"type":"content_block_delta","delta":{"type":"thinking_delta","thinking":"hm"}}`
		stop  = `{"type":"message_stop"}`
	)
	end := func(reason string) string { return `{"type":"message_delta","delta":{"stop_reason":"` + reason + `"}}` }
	checkReplies(t, anthropic.Backend, []scripted{
		{name: "two blocks", body: events(start, hm, a, b, a, end("end_turn"), stop), text: "aba", thinking: "hm"},
		{name: "started again", body: events(start, a, start, b, end("end_turn"), stop), text: "b"},
		{name: "no reason", body: events(start, a, stop), class: turn.ClassServerError},
		{name: "no stop", body: events(start, a, end("end_turn")), class: turn.ClassServerError},
		{name: "a pause", body: events(start, a, end("pause_turn"), stop), class: turn.ClassFormat},
		{name: "a tool call", body: events(start, a, end("tool_use"), stop), class: turn.ClassFormat},
		{name: "a refusal", body: events(start, a, end("refusal"), stop), class: turn.ClassInvalid},
		{name: "a full window", body: events(start, a, end("model_context_window_exceeded")),
			class: turn.ClassContextOverflow},
	})
}

func TestResponsesSucceedOnlyWithTheAssistantsWholeText(t *testing.T) {
	t.Parallel()
	const (
		a         = `{"type":"response.output_text.delta","delta":"a"}`
		hm        = `{"type":"response.reasoning_summary_text.delta","delta":"hm"}`
		item      = `{"type":"message","content":[{"type":"output_text","text":"a"},{"type":"output_text","text":"b"}]}`
		itemDone  = `{"type":"response.output_item.done","item":` + item + `}`
		completed = `{"type":"response.completed","response":{"status":"completed","output":[` + item + `]}}`
	)
	incomplete := func(reason string) string {
		return `{"type":"response.incomplete","response":{"incomplete_details":{"reason":"` + reason + `"}}}`
	}
	checkReplies(t, openai.ResponsesBackend, []scripted{
		{name: "two messages", body: events(hm, a, itemDone, itemDone, completed), text: "ab\n\nab", thinking: "hm"},
		{name: "not streamed", body: events(completed), text: "ab"},
		{name: "no end", body: events(a, itemDone, "[DONE]"), class: turn.ClassServerError},
		{name: "too long", body: events(a, incomplete("max_output_tokens")), class: turn.ClassFormat},
		{name: "incomplete", body: events(a, incomplete("")), class: turn.ClassFormat},
		{name: "a filter", body: events(a, incomplete("content_filter")), class: turn.ClassInvalid},
		{name: "a refusal", body: events(`{"type":"response.refusal.done","refusal":"No."}`, completed),
			class: turn.ClassInvalid},
		{name: "an error", body: events(a, `{"type":"error","code":"rate_limit_exceeded"}`),
			class: turn.ClassRateLimit},
		{name: "failed", class: turn.ClassBilling,
			body: events(a, `{"type":"response.failed","response":{"error":{"code":"insufficient_quota"}}}`)},
	})
}

func TestOllamaSucceedsOnlyWithTheAssistantsWholeText(t *testing.T) {
	t.Parallel()
	const a = `{"message":{"role":"assistant","content":"a"}}` + "\n"
	done := func(members string) string { return `{"done":true,"done_reason":` + members + "}" }
	checkReplies(t, ollama.Backend, []scripted{
		{name: "thinking", body: `{"message":{"thinking":"hm"}}` + "\r\n" + a + a + done(`"stop"`), text: "aa",
			thinking: "hm"},
		{name: "no end", body: a, class: turn.ClassServerError},
		{name: "too long", body: a + done(`"length","eval_count":9`), class: turn.ClassFormat},
		{name: "unloaded", body: a + done(`"unload"`), class: turn.ClassFormat},
		{name: "a tool call", body: a + `{"message":{"tool_calls":[{}]}}` + "\n" + done(`"stop"`),
			class: turn.ClassFormat},
		{name: "an error", body: a + `{"error":"the runner has stopped"}`, class: turn.ClassServerError},
		{name: "a full window", body: a + done(`"length","prompt_eval_count":32000,"eval_count":768`),
			class: turn.ClassContextOverflow},
		{name: "a long prompt", status: 400, body: `{"error":"the input length exceeds the context length"}`,
			class: turn.ClassContextOverflow},
		{name: "not pulled", status: 404, body: `{"error":"model 'm' not found"}`, class: turn.ClassModelNotFound},
	})
}

func TestOllamaIsToldToDropNothing(t *testing.T) {
	t.Parallel()
	requests := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- r.URL.Path + " " + r.Header.Get("Authorization") + " " + string(body)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"message":{"content":"a"},"done":true,"done_reason":"stop",`+
			`"prompt_eval_count":7,"eval_count":2}`)
	}))
	defer server.Close()
	ask := say("two")
	ask.History = []turn.Message{{Role: turn.User, Content: "one"}, {Role: turn.Assistant, Content: "ok"}}
	ask.Images = []turn.Image{{MimeType: "image/png", Data: []byte("png")}}
	const want = `/api/chat Bearer k {"model":"m","messages":[{"role":"system","content":"Be terse."},` +
		`{"role":"user","content":"one"},{"role":"assistant","content":"ok"},` +
		`{"role":"user","content":"two","images":["cG5n"]}],` +
		`"stream":true,"truncate":false,"shift":false,"options":{"num_ctx":32768,"num_predict":77}}`
	rig := driverrig.NewWorker(t)
	for _, suffix := range []string{"", "/", "/v1/", "/api"} {
		api := backends.API{BaseURL: server.URL + suffix, Key: "k", MaxTokens: map[string]int{"m": 77}}
		got := rig.Run(driverrig.Resolve(t, ollama.Backend("p", api), backends.Config{}), ask)
		if got.Text != "a" || got.Usage != (turn.Usage{Input: 7, Output: 2}) {
			t.Fatalf("got %+v", got)
		}
		sent := <-requests
		if sent != want {
			t.Errorf("%q: sent %s", suffix, sent)
		}
	}
}

func TestAnAnswerDoesNotWaitForTheServerToHangUp(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, events(`{"choices":[{"delta":{"content":"a"},"finish_reason":"stop"}]}`, "[DONE]"))
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	defer server.Close()
	provider := driverrig.Resolve(t, openai.Backend("p", backends.API{BaseURL: server.URL}), backends.Config{})
	got := driverrig.NewWorker(t).Run(provider, say("hi"))
	if got.Text != "a" {
		t.Errorf("got %+v", got)
	}
}
