package codex

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/clidriver"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/turn"
)

func offer(names ...string) (functions []turn.Function) {
	for _, name := range names {
		functions = append(functions, turn.Function{Name: name, Parameters: json.RawMessage(`{"type":"object"}`)})
	}
	return functions
}

// resultsFor answers a run's calls, which must be as many as the contents.
func resultsFor(t *testing.T, run driverrig.Run, contents ...string) (prompt backends.Prompt) {
	t.Helper()
	if len(run.Calls) != len(contents) {
		t.Fatalf("the run went %s and ended at %d calls: %v", run.Trace(), len(run.Calls), run.Err)
	}
	for i, call := range run.Calls {
		result := turn.ToolResult{ID: call.ID, Content: contents[i]}
		prompt.Results = append(prompt.Results, backends.CallResult{ToolResult: result, Name: call.Name})
	}
	return prompt
}

// expectResults checks that a request's last calls have results with these texts.
func expectResults(t *testing.T, request mockapi.Request, texts ...string) {
	t.Helper()
	calls := request.Calls[max(len(request.Calls)-len(texts), 0):]
	holds := func(call mockapi.PastCall, text string) bool { return strings.Contains(call.Result, text) }
	if !slices.EqualFunc(calls, texts, holds) || request.Orphans > 0 {
		t.Errorf("the model got %+.200v and %d stray results, want %.50q", calls, request.Orphans, texts)
	}
}

func TestFunctionsReachACodeModeModelWhole(t *testing.T) {
	rig := newRig(t)
	settings := filepath.Join(rig.Home.Dir, ".codex/config.toml")
	driverrig.Write(t, settings, "model_context_window = 800000\n"+driverrig.Read(settings))
	rig.Setup.Model = "gpt-6.2-sol"
	longName := strings.Repeat("n", 64)
	rig.Setup.Functions = offer(longName, "large", "exec")
	rig.Setup.Functions[1].Parameters = fmt.Appendf(nil,
		`{"type":"object","properties":{"a":{"type":"string","description":"%sEND"}}}`, strings.Repeat("d", 20_000))
	rig.Setup.Functions[2].Parameters = []byte(`{"properties":{"pair":{"type":"array","items":[{"pattern":"^KEPT"}]}}}`)

	const exact = `{"z": 12345678901234567890123, "a": 1.10}`
	run := rig.Say("one" + mockapi.Call(longName, exact) + mockapi.Call("exec", "{}") + mockapi.Rounds(2))
	long := strings.Repeat("0123456789abcdef", 1<<16)
	prompt := resultsFor(t, run, long, "")
	if request := rig.LastRequest(); string(run.Calls[0].Arguments) != exact || run.Calls[1].Name != "exec" ||
		!request.Mentions("^KEPT") || !request.Mentions("dEND") {
		t.Errorf("the calls are %s, and the tools %q", run.Calls, request.Tools)
	}
	prompt = resultsFor(t, rig.Ask(prompt), "no such thing", long)
	expectResults(t, rig.LastRequest(), long, "")
	if starts := bytes.Count(rig.Journal, []byte(`"task_started"`)); starts != 1 {
		t.Errorf("results on a warm process did not go into the waiting turn: %d were started", starts)
	}

	rig.Move()
	rig.Setup.Functions, prompt.Results[0].IsError = nil, true
	rig.Ask(prompt).Answer(t)
	expectResults(t, rig.LastRequest(), long, "", "Error: no such thing", long)
	rig.Ask(prompt).Failure(t, turn.ClassUnknown, "does not end with the call")
}

func TestOwnCallsBehindAFunctionWaitForItsResult(t *testing.T) {
	rig := newRig(t)
	rig.Setup.Policy, rig.Setup.Functions = backends.PolicyWorkspace, offer("weather")
	made := filepath.Join(rig.Setup.Workspace, "made")
	// Codex's own tools keep their names in a batch, since no function has them.
	batch := mockapi.Call("weather", "{}") + mockapi.Call("mcp__caller/unknown", "{}") +
		mockapi.Call("weather", `{"a":`) + mockapi.Call("exec_command", `{"cmd": "touch made"}`)

	for _, leave := range []func(){rig.Move, func() { rig.Setup.Functions = offer("weather", "time") }} {
		prompt := resultsFor(t, rig.Say("cold"+batch), "sunny")
		leave()
		rig.Ask(prompt).Answer(t)
		expectResults(t, rig.LastRequest(), "sunny", "", "", "was not run")
	}
	prompt := resultsFor(t, rig.Say("warm"+batch), "rainy")
	if exists(made) {
		t.Error("a command ran outside any run")
	}
	rig.Ask(prompt).Expect(t, "[shell completed!]")
	expectResults(t, rig.LastRequest(), "rainy", "unsupported", "EOF", "exited with code 0")
}

func TestFunctionsNeedNoSessionAndNoPermission(t *testing.T) {
	rig := newRig(t)
	rig.Config.SessionMode = backends.SessionNone
	rig.Setup.Policy, rig.Setup.Ask = backends.PolicyWorkspace, backends.AskAlways
	rig.Setup.Functions = offer("apply_patch")
	rig.Setup.MCP = []backends.MCPServer{rig.ServeMCP(backends.BridgeName)}

	run := rig.Say("one" + mockapi.Tool("mcp__openclaw/ping", "{}") + mockapi.Call("apply_patch", "{}"))

	tools := run.Tools(turn.ToolCompleted)
	if len(run.Calls) != 1 || run.SessionID != "" || len(tools) != 1 || tools[0].Input != "{}" ||
		!strings.HasPrefix(tools[0].Output, "pong") {
		t.Errorf("the run ended at %s after %+v: %v", run.Calls, tools, run.Err)
	}
}

func TestLooseSchemaIsAskedForOnceInAToolLoop(t *testing.T) {
	rig := newRig(t)
	rig.Setup.Functions, rig.Setup.Schema = offer("weather"), json.RawMessage(`{"title":"LOOSE"}`)
	prompt := resultsFor(t, rig.Say("one"+mockapi.Call("weather", "{}")+mockapi.Rounds(2)), "sunny")
	rig.Move()
	prompt = resultsFor(t, rig.Ask(prompt), "rainy")
	rig.Setup.Schema = json.RawMessage(`{"title":"OTHER"}`)
	rig.Ask(prompt).Answer(t)
	if request := rig.LastRequest(); request.Count("LOOSE") != 1 || request.Count("OTHER") != 1 {
		t.Errorf("the model was told %q", request.UserTexts)
	}
}

func TestBatchFromAProviderWithoutUsageOrUniqueIDs(t *testing.T) {
	t.Parallel()
	hasty, backend := cli, Backend()
	hasty.NewSession = func(plan plan) clidriver.Session {
		s := newSession(plan).(*session)
		s.batchGap = time.Second
		return s
	}
	backend.NewDriver = hasty.NewDriver
	rig := driverrig.New(t, realcli.Codex, backend)
	bodies := make(chan []byte, 10)
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- body
		item := `{"type":"function_call","call_id":"same","namespace":"mcp__caller","name":"weather","arguments":""}`
		w.Header().Set("Content-Type", "text/event-stream")
		if !bytes.Contains(body, []byte("function_call_output")) {
			fmt.Fprint(w, strings.Repeat(`data: {"type":"response.output_item.done","item":`+item+"}\n\n", 2))
		}
		fmt.Fprint(w, `data: {"type":"response.output_item.done","item":{"type":"message","role":"assistant",`+
			`"content":[{"type":"output_text","text":"ok"}]}}`+"\n\n"+
			`data: {"type":"response.completed","response":{"id":"r"}}`+"\n\n")
	}))
	t.Cleanup(provider.Close)
	settings := filepath.Join(rig.Home.Dir, ".codex/config.toml")
	driverrig.Write(t, settings, strings.ReplaceAll(driverrig.Read(settings), rig.Mock.URL, provider.URL))
	rig.Setup.Functions = offer("weather")

	run := rig.Say("hello")
	rig.Ask(resultsFor(t, run, "first", "second")).Answer(t)
	<-bodies
	outputs := gjson.GetBytes(<-bodies, `input.#(type=="function_call_output")#.output`).Raw
	if run.Text != "ok" || run.Calls[0].ID == run.Calls[1].ID || outputs != `["first","second"]` {
		t.Errorf("said %q, and the calls %s got the outputs %s", run.Text, run.Calls, outputs)
	}
}

func TestSchemaGoesIntoTheDescriptionOnlyIfCodexWouldChangeIt(t *testing.T) {
	for property, kept := range map[string]string{
		`{"type":["string","null"],"enum":["a",null],"description":"d"}`: "",
		`{"anyOf":[{"$ref":"#/$defs/a"},{"type":"null"}]}`:               "",
		`{"type":"object","additionalProperties":{"type":"number"}}`:     "",
		`{"type":"integer","minimum":1}`:                                 `{"type":"integer"}`,
		`{"type":"array","items":[{"type":"string"}]}`:                   `{"items":{},"type":"array"}`,
		`{"type":"object","required":true}`:                              `{"type":"object"}`,
		`{"enum":[1,2]}`:                                                 `{}`,
		`{"type":"any"}`:                                                 `{}`,
		`true`:                                                           `{}`,
	} {
		schema := `{"type":"object","properties":{"a.b":` + property + `}}`
		fitted := fitFunction(turn.Function{Description: "Mine.", Parameters: []byte(schema)})
		got := gjson.GetBytes(fitted.Parameters, `properties.a\.b`).Raw
		if kept == "" && (fitted.Description != "Mine." || len(got) != len(property)) ||
			kept != "" && (got != kept || !strings.HasSuffix(fitted.Description, schema)) {
			t.Errorf("%s became %s, described as %q", property, got, fitted.Description)
		}
	}
}

func FuzzFitFunction(f *testing.F) {
	f.Add(`{"type":"object","properties":{"a":{"enum":[1],"items":[true]}},"anyOf":[{"required":["a"]}]}`)
	f.Fuzz(func(t *testing.T, schema string) {
		fitted := fitFunction(turn.Function{Parameters: []byte(schema)})
		if json.Valid([]byte(schema)) && gjson.GetBytes(fitted.Parameters, "type").Str != "object" {
			t.Errorf("%s became %s", schema, fitted.Parameters)
		}
	})
}
