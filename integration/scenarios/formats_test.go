package scenarios

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/integration/internal/httpcaller"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

// format is one chat API, as the tests of what holds for all of them need it. Its strings are JSON, with verbs for
// fmt.Sprintf, and its paths are gjson's.
type format struct {
	operation, messages string
	// call takes an id and arguments, and answer a text and the calls. result takes an id and a text.
	tools, call, answer, result string
	// file takes base64, schema a schema, and limit a number.
	file, schema, limit string

	textPath, callsPath, endPath  string
	deltaPath, reasoningDeltaPath string
	// These are the values at endPath.
	endsWithCalls, endsAtLimit string
}

var formats = map[string]format{
	"completions": {
		operation: "POST /v1/chat/completions", messages: "messages",
		tools:  `"tools":[{"type":"function","function":{"name":"weather","parameters":{"type":"object"}}}]`,
		call:   `{"id":%q,"type":"function","function":{"name":"weather","arguments":%q}}`,
		answer: `{"role":"assistant","reasoning_content":"hm","content":%q,"tool_calls":[%s]}`,
		result: `{"role":"tool","tool_call_id":%q,"content":%q}`,
		file:   `{"type":"file","file":{"filename":"a.pdf","file_data":"data:application/pdf;base64,%s"}}`,
		schema: `"response_format":{"type":"json_schema","json_schema":{"name":"a","strict":true,"schema":%s}}`,
		limit:  `"max_completion_tokens":%d`,

		textPath: "choices.0.message.content", callsPath: "choices.0.message.tool_calls.#.id",
		endPath: "choices.0.finish_reason", endsWithCalls: "tool_calls", endsAtLimit: "length",
		deltaPath: "choices.0.delta.content", reasoningDeltaPath: "choices.0.delta.reasoning_content",
	},
	"responses": {
		operation: "POST /v1/responses", messages: "input",
		tools:  `"tools":[{"type":"function","name":"weather","parameters":{"type":"object"}}]`,
		call:   `{"type":"function_call","call_id":%q,"name":"weather","arguments":%q}`,
		answer: `{"type":"reasoning","summary":[]},{"role":"assistant","content":%q},%s`,
		result: `{"type":"function_call_output","call_id":%q,"output":%q}`,
		file:   `{"type":"input_file","filename":"a.pdf","file_data":"%s"}`,
		schema: `"text":{"format":{"type":"json_schema","name":"a","schema":%s}}`,
		limit:  `"max_output_tokens":%d`,

		textPath: `output.#(type=="message").content.0.text`, callsPath: "output.#.call_id",
		endPath: "status", endsWithCalls: "completed", endsAtLimit: "incomplete",
		deltaPath:          `[@this].#(type=="response.output_text.delta").delta`,
		reasoningDeltaPath: `[@this].#(type=="response.reasoning_summary_text.delta").delta`,
	},
	"messages": {
		operation: "POST /v1/messages", messages: "messages",
		tools: `"tools":[{"name":"weather","input_schema":{"type":"object"}}]`,
		call:  `{"type":"tool_use","id":%q,"name":"weather","input":%s}`,
		answer: `{"role":"assistant","content":[{"type":"thinking","thinking":"hm","signature":"s"},` +
			`{"type":"text","text":%q},%s]}`,
		result: `{"role":"user","content":[{"type":"tool_result","tool_use_id":%q,"content":%q}]}`,
		file:   `{"type":"document","source":{"type":"base64","media_type":"application/pdf","data":"%s"}}`,
		schema: `"output_config":{"format":{"type":"json_schema","schema":%s}}`,
		limit:  `"max_tokens":%d`,

		textPath: `content.#(type=="text").text`, callsPath: "content.#.id",
		endPath: "stop_reason", endsWithCalls: "tool_use", endsAtLimit: "max_tokens",
		deltaPath: "delta.text", reasoningDeltaPath: "delta.thinking",
	},
}

// apiModel is served by the mock that addMockProvider starts.
const apiModel = "api/claude-sonnet-4-5"

func addMockProvider(t *testing.T, f *testfleet.Harness) *mockapi.Server {
	mock := mockapi.Start()
	t.Cleanup(mock.Close)
	f.Config.Set("models.providers.api", object{"api": "anthropic-messages", "baseUrl": mock.URL, "apiKey": "dummy"})
	return mock
}

func userSays(text string) string { return fmt.Sprintf(`{"role":"user","content":%q}`, text) }

func assistantSays(text string) string { return fmt.Sprintf(`{"role":"assistant","content":%q}`, text) }

// body returns a request. fields is empty, or more members of its object.
func (f format) body(model, fields string, messages ...string) string {
	return fmt.Sprintf(`{"model":%q,%q:[%s]%s}`,
		model, f.messages, strings.Join(messages, ","), strings.TrimSuffix(","+fields, ","))
}

// answered is a reply that was not streamed.
type answered struct {
	gjson.Result
	turn    turn.ID
	ignored string
}

func readAnswer(reply httpcaller.Reply) answered {
	text := reply.Text(http.StatusOK)
	reply.Decode(text, new(object))
	return answered{gjson.Parse(text), reply.TurnID(), reply.Header.Get("X-Turnpike-Ignored")}
}

// readEvents reads a stream until an event has a value at path, or to its end if path is empty.
func readEvents(t *testing.T, reply httpcaller.Reply, path string) (events []gjson.Result) {
	t.Helper()
	if reply.StatusCode != http.StatusOK {
		reply.Text(http.StatusOK)
	}
	for frame := reply.Frame(); frame != nil && frame["data"] != "[DONE]"; frame = reply.Frame() {
		reply.Decode(frame["data"], new(object))
		event := gjson.Parse(frame["data"])
		if frame["event"] != event.Get("type").Str {
			t.Errorf("the event %q has the data %s", frame["event"], event.Raw)
		}
		if event.Get("type").Str != "keepalive" {
			events = append(events, event)
		}
		if path != "" && event.Get(path).Exists() {
			break
		}
	}
	return events
}

func joinAt(events []gjson.Result, path string) string {
	var text strings.Builder
	for _, event := range events {
		text.WriteString(event.Get(path).Str)
	}
	return text.String()
}

func requestOf(api httpcaller.Caller, id turn.ID) turn.Request {
	return httpcaller.Body[turn.Request](api.Call("GET /v1/turns/"+string(id)+"/request", nil), http.StatusOK)
}
