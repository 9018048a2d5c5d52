package acp_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/gemini"
	"github.com/turnpike/turnpike/backends/registry"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/turn"
)

// newRig returns a conversation with the scripted agent. env holds names and values in turn.
func newRig(t *testing.T, env ...string) *driverrig.Rig {
	rig := driverrig.Bare(t, backends.Backend{ID: "scripted"}, "default")
	self, err := os.Executable()
	driverrig.Must(t, err)
	rig.Config = backends.Config{
		Protocol: backends.ProtocolACP, Command: self, Args: []string{agentFlag}, Env: map[string]string{},
	}
	for i := 0; i < len(env); i += 2 {
		rig.Config.Env[env[i]] = env[i+1]
	}
	return rig
}

func script(steps ...string) string { return "\n>" + strings.Join(steps, "\n>") }

const endTurn = `end "result": {"stopReason": "end_turn"}`

// heard returns what a gjson path finds in the list of all lines that the agent has read.
func heard(rig *driverrig.Rig, path string) string {
	return gjson.Get(driverrig.Read(filepath.Join(rig.Home.Dir, "heard")), ".."+path).Raw
}

func lastPrompt(rig *driverrig.Rig) string {
	prompts := gjson.Parse(heard(rig, `#(method=="session/prompt")#.params.prompt.0.text`)).Array()
	return prompts[len(prompts)-1].Str
}

func TestConversationIsWarmAndLoadsWithoutRepeatingItself(t *testing.T) {
	t.Parallel()
	rig := newRig(t, "CAN", `"loadSession": true, "promptCapabilities": {"image": true}`)
	run := rig.Ask(backends.Prompt{
		Images: []turn.Image{{MimeType: "image/png", Data: []byte("png")}},
		Text: script(`update "sessionUpdate": "agent_thought_chunk", "content": {"text": "hm"}`,
			"say Let me", "say  look.",
			`tool "toolCallId": "1", "kind": "execute", "title": "Shell", "rawInput": {"command": "ls"}`,
			`tool "toolCallId": "1", "status": "in_progress"`,
			`tool "toolCallId": "1", "status": "completed", "content": [{"content": {"text": "a.go"}}]`,
			`print {"id": 9, "method": "fs/read_text_file", "params": {}}`, "hear"),
	})
	run.Expect(t, "<thinking><message>Let me look.[execute started!][execute completed!]<message>ok")
	if tool := run.EndedTools()[0]; tool.Input != "ls" || tool.Output != "a.go" {
		t.Errorf("got %+v", tool)
	}
	image := heard(rig, `#(method=="session/prompt").params.prompt.1.data`)
	if image != `"cG5n"` || !strings.Contains(lastPrompt(rig), "Be brief.") || heard(rig, "#(id==9).error") == "" {
		t.Errorf("the agent heard %s", heard(rig, "@this"))
	}
	if run := rig.Say("/init"); !run.Warm || lastPrompt(rig) != "\u2060/init" {
		t.Errorf("warm: %t, with %q", run.Warm, lastPrompt(rig))
	}
	rig.Setup.System = "Be loud."
	if run := rig.Say("three"); !run.Warm || !strings.Contains(lastPrompt(rig), "Be loud.") {
		t.Errorf("warm: %t, with %q", run.Warm, lastPrompt(rig))
	}
	rig.Move()
	again := rig.Say("four")
	if again.Answer(t) != "ok" || again.SessionID != run.SessionID || lastPrompt(rig) != "four" {
		t.Errorf("got %+v for %q", again.Outcome, lastPrompt(rig))
	}
	rig.Move()
	driverrig.Must(t, os.Remove(filepath.Join(rig.Home.Dir, run.SessionID)))
	if !rig.Say("five").Failure(t, turn.ClassUnknown, "Nothing there").SessionLost {
		t.Error("an unknown session is not reported as lost")
	}
}

func TestAnswerHoldsNothingFromBeforeItsPrompt(t *testing.T) {
	t.Parallel()
	rig := newRig(t, "CAN", `"loadSession": true`, "LATE", "of long ago")
	rig.Say("one").Answer(t)
	warm := rig.Say("two").Answer(t)
	rig.Move()
	if loaded := rig.Say("three").Answer(t); warm != "ok" || loaded != "ok" {
		t.Errorf("the answers are %q on the warm process, and %q after a load", warm, loaded)
	}
}

func TestUnnamedDefaultModelTakesANewProcess(t *testing.T) {
	t.Parallel()
	rig := newRig(t, "CAN", `"loadSession": true`)
	for _, rig.Setup.Model = range []string{"other", "default"} {
		rig.Say("hi").Answer(t)
	}
	if got := heard(rig, `#(method=="session/set_model")#.params.modelId`); got != `["other"]` {
		t.Errorf("the agent was asked for %s", got)
	}
}

// A start that fails would count against the backend, and so against every account.
func TestSystemPromptThatIsNoArgumentIsTheRequestsFault(t *testing.T) {
	t.Parallel()
	rig := newRig(t)
	rig.Config.SystemPromptArg = "-s"
	for _, rig.Setup.System = range []string{"a\x00b", strings.Repeat("a", 200_000)} {
		rig.Say("hi").Failure(t, turn.ClassInvalid, "systemPromptFileArg")
	}
}

func TestAgentIsAskedOnlyForWhatItCanDo(t *testing.T) {
	t.Parallel()
	rig := newRig(t, "CAN", `"mcpCapabilities": {"http": true}`)
	rig.Setup.MCP = []backends.MCPServer{
		{Name: "local", Command: "serve"}, {Name: "old", URL: "http://127.0.0.1/old", SSE: true},
		{Name: backends.BridgeName, URL: "http://127.0.0.1/new"},
	}
	image := backends.Prompt{Images: []turn.Image{{MimeType: "image/png"}}}
	if !rig.Ask(image).Failure(t, turn.ClassInvalid, "takes no images").AllToolsReported {
		t.Error("the next candidate would not be tried")
	}
	rig.Say("hi").Answer(t)
	// The second server is reached through a relay, which the agent starts.
	want := `[{"name":"local","command":"serve","args":[],"env":[]},"` + rig.Config.Command + `",{"name":"openclaw",` +
		`"type":"http","url":"http://127.0.0.1/new","headers":[{"name":"Authorization","value":"Bearer ` +
		rig.Token + `"}]}]`
	if got := heard(rig, `#(method=="session/new").params.mcpServers.[0,1.command,2]`); got != want {
		t.Errorf("the servers are %s", got)
	}
	bare := newRig(t)
	bare.Setup.MCP = rig.Setup.MCP
	bare.Say("hi").Expect(t, "[mcp:openclaw failed]")
	rig.Move()
	if !rig.Say("again").Failure(t, turn.ClassUnknown, "cannot load").SessionLost {
		t.Error("the conversation would get no prelude")
	}
	if traits := rig.Provider().Driver.Traits(); traits.Confined || traits.Portable {
		t.Errorf("got %+v", traits)
	}
}

func TestModelIsChosenOrTheTurnFails(t *testing.T) {
	t.Parallel()
	const listed = `"models": {"currentModelId": "a", ` +
		`"availableModels": [{"modelId": "a"}, {"modelId": "b", "name": "Big"}]}`
	const option = `"configOptions": [{"id": "fast", "currentValue": true}, {"id": "m", "category": "model", ` +
		`"currentValue": "a", "options": [{"group": "g", "options": [{"value": "a"}, {"value": "b"}]}]}]`
	on := func(rig *driverrig.Rig, model string) driverrig.Run {
		rig.Setup.Model = model
		return rig.Say("hi")
	}
	rig := newRig(t, "OFFER", listed)
	for _, model := range []string{"a", "big", "b", "default"} {
		on(rig, model).Answer(t)
	}
	on(rig, "c").Failure(t, turn.ClassModelNotFound, "default, a, b")
	if got := heard(rig, "#.params.modelId"); got != `["b","a"]` {
		t.Errorf("the agent was set to %s", got)
	}
	rig = newRig(t, "OFFER", option)
	on(rig, "b").Answer(t)
	if got := heard(rig, `#(params.configId=="m").params.value`); got != `"b"` {
		t.Errorf("the option was set to %s", got)
	}
	on(newRig(t, "OFFER", option, "ANSWERS", `{"session/set_config_option": {"result": {`+option+`}}}`), "b").
		Failure(t, turn.ClassModelNotFound, `chose "a"`)
	on(newRig(t, "ANSWERS", `{"session/set_model": {"error": {"code": -32601, "message": "No"}}}`), "b").
		Failure(t, turn.ClassModelNotFound, "modelArg")

	rig = newRig(t, "CAN", `"sessionCapabilities": {"resume": {}}`)
	rig.Config.ModelArg, rig.Config.SystemPromptArg = "-m", "-s"
	on(rig, "a").Answer(t)
	on(rig, "b").Answer(t)
	on(rig, "--yolo").Failure(t, turn.ClassInvalid, "flag")
	if got := heard(rig, "#.args"); got != `[["-m","a","-s","Be brief."],["-m","b","-s","Be brief."]]` ||
		lastPrompt(rig) != "hi" {
		t.Errorf("the agent was started with %s, and told %q", got, lastPrompt(rig))
	}
}

func TestUsageIsFoundWhereverAnAgentPutsIt(t *testing.T) {
	t.Parallel()
	rig := newRig(t)
	const half = `update "sessionUpdate": "agent_message_chunk", "content": {"text": ""}, ` +
		`"_meta": {"usage": {"inputTokens": 50, "outputTokens": 5, "cachedReadTokens": 20, "totalTokens": 55}}`
	ending := func(fields string) string { return `end "result": {"stopReason": "end_turn", ` + fields + `}` }
	for _, steps := range []string{
		script("say ok", half, half),
		script("say ok", ending(`"usage": {"inputTokens": 60, "outputTokens": 7, "thoughtTokens": 3, `+
			`"cachedReadTokens": 40, "totalTokens": 110}`)),
		script("say ok", half,
			ending(`"_meta": {"usage": {"inputTokens": 60, "outputTokens": 10, "cachedReadTokens": 40}}`)),
	} {
		if run := rig.Say(steps); run.Usage != (turn.Usage{Input: 60, Output: 10, CacheRead: 40}) {
			t.Errorf("got %+v, %v for %s", run.Usage, run.Err, steps)
		}
	}
}

func TestOnlyAGoodEndingIsAnAnswer(t *testing.T) {
	t.Parallel()
	rig := newRig(t)
	stop := func(reason string) string { return `end "result": {"stopReason": "` + reason + `"}` }
	for ending, class := range map[string]turn.Class{
		stop("max_tokens"): turn.ClassFormat, stop("max_turn_requests"): turn.ClassFormat,
		stop("refusal"): turn.ClassInvalid, stop("cancelled"): turn.ClassInterrupted, stop("paused"): turn.ClassFormat,
		`end "result": null`: turn.ClassFormat, `end "result": 7`: turn.ClassFormat,
		`end "error": {"code": -32000, "message": "Authentication required"}`:                      turn.ClassAuth,
		`end "error": {"code": 429, "message": "Not now"}`:                                         turn.ClassRateLimit,
		`end "error": {"code": -32603, "message": "Internal error", "data": {"details": "401 x"}}`: turn.ClassAuth,
	} {
		rig.Say(script("say half", ending)).Failure(t, class, "")
	}
	rig.Say(script(endTurn)).Failure(t, turn.ClassFormat, "empty")
	if rig.Say(script("say half", "die out of luck")).Failure(t, turn.ClassUnknown, "out of luck").AllToolsReported {
		t.Error("a dead agent may have run a tool that it had yet to announce")
	}
	rig.Say(script(`tool "toolCallId": "1", "kind": "execute", "status": "pending"`, stop("refusal"))).
		Expect(t, "[execute started!]")
	newRig(t, "ANSWERS", `{"initialize": {"result": {"protocolVersion": 2}}}`).Say("hi").
		Failure(t, turn.ClassUnavailable, "version 2")
	newRig(t, "ANSWERS", `{"session/new": {"error": {"code": -32000, "message": "No"}}}`).Say("hi").
		Failure(t, turn.ClassAuth, "log in")
	// Cline gives no status.
	newRig(t, "ANSWERS", `{"session/new": {"error": {"code": -32603, `+
		`"message": "Internal error: Incorrect API key provided.", "data": "Incorrect API key provided."}}}`).
		Say("hi").Failure(t, turn.ClassAuth, "")
}

func TestConfigThatCannotApplyIsRefused(t *testing.T) {
	for key, config := range map[string]backends.Config{
		"args[1]":    {Args: []string{"--acp", "{prompt}"}},
		"resumeArgs": {Args: []string{}, ResumeArgs: []string{"--safe"}},
		"protocol":   {},
	} {
		config.Protocol = backends.ProtocolACP
		_, err := registry.Resolve(gemini.Backend(), config)
		if field, _ := errors.AsType[*backends.FieldError](err); field == nil || field.Key != key {
			t.Errorf("got %v, want a fault in %s", err, key)
		}
	}
}
