package hosted_test

import (
	"encoding/json"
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

// exchange runs a turn on a server that gives one response, and also returns the body of the request.
func exchange(
	t *testing.T, rig *driverrig.Worker, backend constructor, api backends.API, ask driverrig.Turn, response string,
) (got driverrig.Run, sent []byte) {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent, _ = io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, response)
	}))
	api.BaseURL = server.URL
	got = rig.Run(driverrig.Resolve(t, backend("p", api), backends.Config{}), ask)
	server.Close()
	return got, sent
}

const strict = `{"type":"object","properties":{},"additionalProperties":false}`

// setting is a request in JSON, and what must become of it.
type setting struct {
	model, request string
	declared       backends.Abilities
	// has and lacks are texts that must, and must not, be in the body that is sent. Spaces separate them.
	has, lacks, ignored string
}

func checkSettings(t *testing.T, backend constructor, cases []setting) {
	t.Helper()
	rig := driverrig.NewWorker(t)
	for _, c := range cases {
		var request turn.Request
		driverrig.Must(t, json.Unmarshal([]byte("{"+c.request+"}"), &request))
		ask := say("hi")
		ask.Setup.Model, ask.Setup.Think = c.model, request.Think
		ask.Setup.Options = backends.Options{
			Functions: request.Tools, Choice: request.ToolChoice, Schema: request.Schema, Stop: request.Stop,
			MaxTokens: request.MaxTokens, Sampling: request.Sampling,
		}
		api := backends.API{
			BaseURL: "http://127.0.0.1", MaxTokens: map[string]int{"capped": 100},
			Abilities: map[string]backends.Abilities{c.model: c.declared},
		}
		_, sent := exchange(t, rig, backend, api, ask, "")
		for _, text := range strings.Fields(c.has) {
			if !strings.Contains(string(sent), text) {
				t.Errorf("%s, %s: no %s in %s", c.model, c.request, text, sent)
			}
		}
		for _, text := range strings.Fields(c.lacks) {
			if strings.Contains(string(sent), text) {
				t.Errorf("%s, %s: %s in %s", c.model, c.request, text, sent)
			}
		}
		ignored := backend("p", api).NewDriver(backends.Config{}).Traits().Ignores(ask.Setup)
		if fmt.Sprint(ignored) != "["+c.ignored+"]" {
			t.Errorf("%s, %s: ignores %v", c.model, c.request, ignored)
		}
	}
}

const (
	tools   = `"tools":[{"name":"f"}],`
	cold    = `"sampling":{"temperature":0}`
	sampled = `"sampling":{"temperature":0,"topP":0.5,"topK":3,"seed":7,"presencePenalty":1}`
	oneCall = `"sampling":{"parallelToolCalls":false}`
)

func TestClaudeGetsWhatItsVersionTakes(t *testing.T) {
	t.Parallel()
	checkSettings(t, anthropic.Backend, []setting{
		{model: "claude-haiku-4-5", request: sampled, has: `"temperature":0 "top_k":3`, lacks: "top_p",
			ignored: "topP seed presencePenalty"},
		{model: "claude-haiku-4-5", request: `"sampling":{"temperature":1.5}`, lacks: "temp", ignored: "temperature"},
		{model: "claude-opus-4-7", request: cold, lacks: "temperature thinking", ignored: "temperature"},
		{model: "claude-sonnet-4-20250514", request: `"think":"high","maxTokens":4000,` + cold,
			has: `"budget_tokens":2000 "max_tokens":4000`, lacks: "temperature", ignored: "temperature"},
		{model: "claude-haiku-4-5", request: `"think":"high","maxTokens":1000,` + cold, has: "temperature",
			lacks: "thinking", ignored: "think"},
		{model: "claude-haiku-4-5", request: tools + `"think":"low","toolChoice":"required"`, has: `"type":"any"`,
			lacks: "thinking", ignored: "think"},
		{model: "us.anthropic.claude-opus-4-6-v1", request: `"think":"xhigh"`, has: `adaptive "effort":"high"`},
		{model: "claude-opus-4-7", request: tools + `"think":"minimal","toolChoice":{"name":"f"},` + oneCall,
			has: `summarized "effort":"low" {"type":"tool","name":"f","disable_parallel_tool_use":true}`},
		{model: "claude-opus-5", request: `"think":"off"`, has: "disabled"},
		{model: "claude-opus-5-5", request: tools + `"think":"off","toolChoice":"required"`,
			has: `"effort":"low" calling "type":"auto"`, lacks: "disabled"},
		{model: "claude-opus-4-7", request: `"schema":` + strict, has: "json_schema", lacks: "Schema"},
		{model: "claude-opus-4-7", request: `"schema":{"type":"object"}`, has: "Schema", lacks: "json_schema"},
		{model: "other", request: `"think":"low","stop":["\n","END"],"schema":` + strict,
			has: `"stop_sequences":["END"] Schema`, lacks: "thinking json_schema", ignored: "think"},
		{model: "other", request: `"think":"low"`, declared: backends.Abilities{Thinks: new(true)}, has: "budget"},
	})
}

func TestChatCompletionsGetWhatTheModelTakes(t *testing.T) {
	t.Parallel()
	checkSettings(t, openai.Backend, []setting{
		{model: "gpt-4o", request: `"think":"low",` + sampled, lacks: "effort top_k", ignored: "think topK",
			has: `"temperature":0 "top_p":0.5 "seed":7 "presence_penalty":1`},
		{model: "o3", request: `"think":"max","maxTokens":9,` + cold, has: `"high" "max_completion_tokens":9`,
			lacks: "temperature", ignored: "temperature"},
		{model: "gpt-5-mini", request: `"think":"off",` + cold, has: `"minimal"`, ignored: "temperature"},
		{model: "gpt-5.2", request: cold, has: "temperature", lacks: "effort"},
		{model: "gpt-5.5", request: `"think":"off",` + cold, has: `"none" temperature`},
		{model: "gpt-5.5", request: tools + `"think":"high"`, lacks: "effort", ignored: "think"},
		{model: "capped", request: `"maxTokens":500`, has: `"max_tokens":100`},
		{model: "capped", request: `"maxTokens":50`, has: `"max_completion_tokens":50`, lacks: "max_tokens",
			declared: backends.Abilities{MaxTokensField: "max_completion_tokens"}},
		{model: "m", request: tools + `"toolChoice":{"name":"f"},` + oneCall,
			has: `"tool_choice":{"type":"function","function":{"name":"f"}} ` +
				`"parallel_tool_calls":false "properties":{}`},
		{model: "m", request: `"toolChoice":"none",` + oneCall, lacks: "tool"},
		{model: "m", request: `"schema":` + strict, has: `"strict":true`, lacks: "Schema"},
		{model: "m", request: tools + `"schema":` + strict, has: "Schema", lacks: "response_format"},
		{model: "gpt-4.1", request: tools + `"schema":` + strict, has: "response_format"},
	})
}

func TestResponsesGetWhatTheModelTakes(t *testing.T) {
	t.Parallel()
	checkSettings(t, openai.ResponsesBackend, []setting{
		{model: "gpt-4o", request: sampled, has: "temperature top_p", lacks: "seed penalty",
			ignored: "topK seed presencePenalty"},
		{model: "gpt-5.5", request: tools + `"think":"max","toolChoice":"required","maxTokens":1`,
			has: `"effort":"xhigh" "tool_choice":"required" "strict":false "max_output_tokens":16`},
		{model: "gpt-5.5", request: tools + `"toolChoice":{"name":"f"},"schema":` + strict,
			has: `"tool_choice":{"type":"function","name":"f"} "format":{"type":"json_schema","name":"answer"`},
	})
}

func TestOllamaGetsWhatTheModelTakes(t *testing.T) {
	t.Parallel()
	checkSettings(t, ollama.Backend, []setting{
		{model: "m", request: `"think":"low","maxTokens":9,` + sampled, has: `"top_k":3 "seed":7 "num_predict":9`,
			lacks: "think", ignored: "think"},
		{model: "m", request: `"think":"off","schema":` + strict, has: `"think":false "format":{`},
		{model: "m", request: `"think":"low"`, declared: backends.Abilities{Thinks: new(true)}, has: `"think":true`},
		{model: "gpt-oss:20b", request: `"think":"max"`, has: `"think":"high"`},
		{model: "m", request: tools + `"schema":` + strict + "," + oneCall, has: `"tools" Schema`, lacks: "format",
			ignored: "parallelToolCalls"},
		{model: "m", request: tools + `"toolChoice":"none"`, lacks: "tools"},
	})
}

func TestClaudeSaysWhichStopTextItMet(t *testing.T) {
	t.Parallel()
	ask := say("hi")
	ask.Setup.Stop = []string{"A", "B"}
	got, _ := exchange(t, driverrig.NewWorker(t), anthropic.Backend, backends.API{}, ask, events(
		`{"type":"content_block_delta","delta":{"type":"text_delta","text":"a"}}`,
		`{"type":"message_delta","delta":{"stop_reason":"stop_sequence","stop_sequence":"B"}}`,
		`{"type":"message_stop"}`))
	if got.Text != "a" || got.Stop != turn.StopSequence || got.StopText != "B" {
		t.Errorf("got %+v", got)
	}
}
