package claude

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
)

func (r *rig) offer(names ...string) {
	r.Setup.Functions = nil
	for _, name := range names {
		function := turn.Function{Name: name, Parameters: []byte(`{"type":"object"}`)}
		r.Setup.Functions = append(r.Setup.Functions, function)
	}
}

// resultsFor answers a run's calls, in their order.
func (r *rig) resultsFor(run driverrig.Run, contents ...string) (prompt backends.Prompt) {
	r.t.Helper()
	if run.Err != nil || len(run.Calls) != len(contents) {
		r.t.Fatalf("the run went %s and ended at %d calls, want %d: %v",
			run.Trace(), len(run.Calls), len(contents), run.Err)
	}
	for index, call := range run.Calls {
		content, isError := strings.CutPrefix(contents[index], "error:")
		result := turn.ToolResult{ID: call.ID, Content: content, IsError: isError}
		prompt.Results = append(prompt.Results, backends.CallResult{ToolResult: result, Name: call.Name})
	}
	return prompt
}

// expectResults checks that the last request has these calls and no others, each with a result that holds the text.
func (r *rig) expectResults(texts ...string) {
	r.t.Helper()
	request := r.LastRequest()
	holds := func(call mockapi.PastCall, text string) bool {
		return call.Answered && strings.Contains(call.Result, text)
	}
	if !slices.EqualFunc(request.Calls, texts, holds) || request.Orphans > 0 ||
		request.Mentions("No response requested") {
		r.t.Errorf("the model was shown %+.150v and %q, want %.150q", request.Calls, request.AssistantTexts, texts)
	}
}

func TestCallsAndResultsArriveWhole(t *testing.T) {
	r := realRig(t)
	r.Setup.Env = []string{"DISABLE_AUTO_COMPACT=1"} // The longest result fills the context window.
	r.offer("f")
	const exact, many = `{"id":12345678901234567890,"b":1.50,"2":"two","1":"[1]"}`, 12
	open := r.Say("one" + strings.Repeat(mockapi.Call("f", exact), many))
	all := append(slices.Repeat([]string{"fine"}, many-1), strings.Repeat("w", maxHeldResultBytes-100))
	prompt := r.resultsFor(open, all...)
	if string(open.Calls[many-1].Arguments) != exact {
		t.Errorf("the arguments are %s", open.Calls[many-1].Arguments)
	}
	r.Ask(prompt).Answer(t)

	for _, result := range []string{"error:", "error:" + strings.Repeat("e", 20_000), strings.Repeat("x", 1<<20)} {
		open = r.Say("more" + mockapi.Call("f", `{}`) + mockapi.Say("done"))
		r.Ask(r.resultsFor(open, result)).Answer(t)
		all = append(all, strings.TrimPrefix(result, "error:"))
		r.expectResults(all...)
	}
	r.Move()
	r.say("later")
	r.expectResults(all...)
	failed := gjson.GetBytes(r.LastRequest().Body, `messages.#.content|@flatten|#(is_error==true)#.content`).Array()
	if len(failed) != 2 || failed[0].String() == "" {
		t.Errorf("the errors are %.100q", failed)
	}
	if asked := len(r.Mock.Requests()); asked != 9 {
		t.Errorf("nine runs made %d requests, so a process went on after it was closed", asked)
	}
}

func TestLongLoopSurvivesAMoveAfterAnyRound(t *testing.T) {
	r := realRig(t)
	r.offer("f")
	r.Setup.Env = []string{"MCP_TOOL_TIMEOUT=1"}
	const rounds = 12
	run := r.Say("one" + mockapi.Think + mockapi.Call("f", `{}`) + mockapi.Call("f", `{}`) + mockapi.Rounds(rounds))
	var all []string
	for round := range rounds {
		if round == 3 || round == 10 {
			r.Move()
		}
		all = append(all, fmt.Sprint(round, "a"), fmt.Sprint(round, "b"))
		run = r.Ask(r.resultsFor(run, all[2*round:]...))
		r.expectResults(all...)
		if run.Usage != mockapi.Usage {
			t.Errorf("round %d used %+v", round, run.Usage)
		}
	}
	r.Move()
	_, request := r.say("later")
	r.expectResults(all...)
	if thoughts := strings.Count(string(request.Body), mockapi.Thought); thoughts != rounds+1 {
		t.Errorf("the session kept %d thoughts of %d messages", thoughts, rounds+1)
	}
}

func TestOwnToolsRunOnEitherSideOfAFunction(t *testing.T) {
	r := realRig(t)
	r.Setup.Policy = backends.PolicyWorkspace
	r.offer("f")
	touch := func(name string) string { return mockapi.Call("Bash", `{"command":"touch `+name+`"}`) }
	function := mockapi.Call("f", `{}`)
	open := r.Say("one" + touch("a") + function + touch("b") + function + mockapi.Call("nothing", `{}`) + touch("c"))
	prompt := r.resultsFor(open, "first", "second")
	made := must(filepath.Glob(filepath.Join(r.Setup.Workspace, "[abc]")))
	if len(made) != 3 || len(open.Tools(turn.ToolCompleted)) != 3 || len(open.Tools(turn.ToolDenied)) != 1 {
		t.Errorf("the batch went %s, and made %q", open.Trace(), made)
	}
	prompt.Results[1].IsError = true
	r.Ask(prompt).Answer(t)
	past := must(transcript.ReadClaude(bytes.NewReader(r.Journal), 100_000)).Messages
	results := []turn.ToolResult{prompt.Results[0].ToolResult, prompt.Results[1].ToolResult}
	if len(past) != 4 || !reflect.DeepEqual(past[1].ToolCalls, open.Calls) ||
		!slices.Equal(past[2].ToolResults, results) || past[2].Role != turn.User ||
		!strings.Contains(past[1].Content, "(tool call: Bash)") {
		t.Errorf("a fallback would be told %+v", past)
	}
	r.Move()
	r.say("later")
	r.expectResults("no output", "first", "no output", "second", "No such tool", "no output")
	if asked := r.Mock.Requests(); len(asked) != 3 || strings.Contains(string(r.Journal), "will follow") {
		t.Errorf("three runs made %d requests, or a placeholder was saved", len(asked))
	}
}

func TestNoFunctionVanishes(t *testing.T) {
	r := realRig(t)
	long := strings.Repeat("word ", 2000) + "LAST-WORD"
	r.Setup.Functions = []turn.Function{
		{Name: "long", Description: long, Parameters: []byte(`{"type":"object"}`)},
		{Name: "spaced", Parameters: []byte(`{"type":"object","properties":{"ODD KEY":{"type":"string"}}}`)},
		{Name: "either", Parameters: []byte(`{"anyOf":[{"required":["THIS"]},{"required":["THAT"]}]}`)},
		{Name: "untyped", Parameters: []byte(`{}`)},
		{Name: strings.Repeat("n", 64), Parameters: []byte(`{"type":"object"}`)},
	}
	open, request := r.say("one" + mockapi.Call("spaced", `{"ODD KEY":"x"}`))
	offered := gjson.GetBytes(request.Body, "tools").Raw
	for _, word := range append([]string{"LAST-WORD", "ODD KEY", "THAT"}, command{setup: r.Setup}.functionNames()...) {
		if !strings.Contains(offered, word) {
			t.Errorf("the tools lack %q", word)
		}
	}
	r.Setup.Functions = []turn.Function{
		{Name: "broken", Parameters: []byte(`{"type":"object","properties":{"a":{"type":"strin"}}}`)},
	}
	r.Ask(r.resultsFor(open, "done")).Failure(t, turn.ClassInvalid, `"broken"`)
}

func TestUsersSettingsBindFunctionsToo(t *testing.T) {
	r := realRig(t)
	guard := r.write("guard", `#!/bin/sh
		case $(cat) in
		*block*) echo NOT-THAT >&2; exit 2 ;;
		*change*) echo '{"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": {"is": "new"}}}' ;;
		esac`)
	r.write(".claude/settings.json",
		`{"permissions": {"deny": ["mcp__caller__denied"]}, "hooks": {`+hookJSON("PreToolUse", "*", guard)+`}}`)
	r.offer("f")
	open := r.Say("one" + mockapi.Call("f", `{"is":"change"}`) + mockapi.Call("f", `{"is":"block"}`))
	prompt := r.resultsFor(open, "fine")
	open.Expect(t, "[mcp__caller__f denied]")
	if string(open.Calls[0].Arguments) != `{"is":"new"}` {
		t.Errorf("the caller got %s", open.Calls[0].Arguments)
	}
	r.Move()
	r.Ask(prompt).Answer(t)
	r.expectResults("fine", "NOT-THAT")

	r.offer("f", "denied")
	r.Say("two").Failure(t, turn.ClassInvalid, "mcp__caller__denied")
}

func TestCompactionAndOpenCalls(t *testing.T) {
	r := realRig(t)
	r.offer("f")
	r.say("one")
	r.say("two")
	r.Setup.Choice = turn.ToolChoice{Name: "f"}
	r.Mock.Script("three", mockapi.Fail(mockapi.ContextOverflow))
	open, request := r.say("three" + mockapi.Call("f", `{}`))
	isSummary := func(request mockapi.Request) bool { return request.Compaction }
	at := slices.IndexFunc(r.Mock.Requests(), isSummary)
	if at < 0 || r.Mock.Requests()[at].Mentions(`"tool_choice"`) || !request.Mentions(`"tool_choice"`) {
		t.Errorf("request %d, the compaction, had the forced choice, or the one after it did not", at)
	}

	r.Setup.Choice = turn.ToolChoice{}
	r.Move()
	prompt := r.resultsFor(open, "first")
	prompt.Text = "four" + mockapi.Call("f", `{}`)
	open = r.Ask(prompt)
	r.expectResults("first")

	r.Ask(r.resultsFor(open, "second")).Answer(t)
	r.Ask(backends.Prompt{Compact: true}).Answer(t)
	if !isSummary(r.LastRequest()) {
		t.Errorf("/compact asked %q", r.LastRequest().Prompt())
	}
	r.Move()
	_, request = r.say("five")
	isOpen := func(call mockapi.PastCall) bool { return !call.Answered }
	if request.Orphans > 0 || slices.ContainsFunc(request.Calls, isOpen) || !request.Mentions("The user said") {
		t.Errorf("after /compact the model was shown %+v and %q", request.Calls, request.UserTexts)
	}
}

func TestSecondAskNeedsNoKeptSession(t *testing.T) {
	r := realRig(t)
	r.Config.SessionMode, r.Config.BundleMCP = backends.SessionNone, new(false)
	r.Config.Env[extraBodyVariable] = `{"top_k": 7}`
	r.offer("f", "g")
	r.Setup.Choice = turn.ToolChoice{Name: "g"}
	r.Setup.Schema = json.RawMessage(`{"type":"object","properties":{},"required":[],"additionalProperties":false}`)
	launch := backends.Launch{Host: r.Host, Dir: t.TempDir(), Setup: r.Setup}
	process := must(r.Provider().Driver.Start(t.Context(), launch))
	defer process.Close()
	ask := func(prompt backends.Prompt) (run driverrig.Run) {
		stream := backends.NewStream(backends.StreamOptions{Abort: func(error) {}})
		defer stream.Close()
		run.Result, run.Err = process.Run(t.Context(), prompt, stream)
		return run
	}
	prompt := r.resultsFor(ask(backends.Prompt{Text: "one" + mockapi.Call("f", `{}`)}), "error:not that one")
	prompt.Text = "two" + mockapi.Call("g", `{}`)
	again := ask(prompt)
	r.resultsFor(again, "")
	r.expectResults("not that one")
	got := gjson.GetBytes(r.LastRequest().Body, "[top_k,tool_choice.name,output_config.format.type]").Raw
	if got != `[7,"mcp__caller__g","json_schema"]` || again.SessionID != "" {
		t.Errorf("the second ask had %s, in the session %q", got, again.SessionID)
	}
}

func TestWhatTheAPIWouldRefuseIsAskedInWords(t *testing.T) {
	r := realRig(t)
	r.offer("f")
	r.Config.Env["ANTHROPIC_DEFAULT_OPUS_MODEL"] = "claude-opus-5-5"
	r.Setup.Model, r.Setup.Choice = "opus", turn.ToolChoice{Name: "f"}
	r.Setup.Schema = json.RawMessage(`{"type":"object","additionalProperties":false,"required":["parts"],` +
		`"properties":{"parts":{"type":"array","items":{"$ref":"#"}}}}`)
	_, request := r.say("one" + mockapi.Call("f", `{}`))
	got := gjson.GetBytes(request.Body, "[model,tool_choice.name,output_config.format]").Raw
	if got != `["claude-opus-5-5"]` || !request.Mentions("calling the caller's tool mcp__caller__f") ||
		!request.Mentions("fits this JSON Schema") {
		t.Errorf("the request had %s and %q", got, request.Prompt())
	}
}

func TestSubAgentCannotCallAFunction(t *testing.T) {
	r := realRig(t)
	r.Setup.Policy, r.Setup.Env = backends.PolicyFull, []string{"IS_SANDBOX=1"}
	r.offer("f")
	run, _ := r.say("one" + subAgent("inner"+mockapi.Call("f", `{}`)))
	if len(run.Calls) > 0 || !strings.Contains(run.Text, "Only the main agent") {
		t.Errorf("the turn went %s, and ended at %d calls", run.Trace(), len(run.Calls))
	}
}

// subAgent returns the directive that gives a sub-agent a prompt, whose own directives it hides from the mock.
func subAgent(prompt string) string {
	quoted := strings.ReplaceAll(string(must(json.Marshal(prompt))), "MOCK:", `MOCK\u003a`)
	return mockapi.Tool("Agent", `{"description": "d", "subagent_type": "general-purpose", "prompt": `+quoted+`}`)
}

func TestCallsOfADamagedMessageAreNotLeftWaiting(t *testing.T) {
	r := bareRig(t)
	const id = "f42ab503-b449-49dd-9318-10a9cd018e0a"
	r.scripted(`cat <<'END'
{"type":"stream_event","session_id":"` + id + `","event":{"type":"message_start","message":{"id":"m"}}}
{"type":"assistant","uuid":"u","message":{"id":"m","content":` +
		`[{"type":"tool_use","id":"c","name":"mcp__caller__f","input":{"a":1}}]}}
{"type":"control_request","request_id":"q","request":{"subtype":"mcp_message","message":` +
		`{"id":1,"method":"tools/call","params":{"_meta":{"claudecode/toolUseId":"c"}}}}}
{"type":"stream_event","event":{"type":"message_stop"},"abandoned_blocks":{"from_block_index":1}}
END
`)
	r.offer("f")
	r.Ask(r.resultsFor(r.Say("one"), "fine"))
	if !strings.Contains(r.read("args"), "--resume-session-at u") || !strings.Contains(r.read("input"), "tool_result") {
		t.Errorf("the result went to a process with the arguments %s, as %s", r.read("args"), r.read("input"))
	}
}
