package gemini

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/schema"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/turn"
)

func function(name, properties string) turn.Function {
	return turn.Function{Name: name, Parameters: json.RawMessage(`{"type":"object","properties":{` + properties + `}}`)}
}

// resultsOf answers the calls at which a run ended, in their order.
func resultsOf(t *testing.T, run driverrig.Run, contents ...string) (prompt backends.Prompt) {
	t.Helper()
	if len(run.Calls) != len(contents) {
		t.Fatalf("the run ended at %+v (%v) after %s, want %d calls", run.Calls, run.Err, run.Trace(), len(contents))
	}
	for i, call := range run.Calls {
		result := turn.ToolResult{ID: call.ID, Content: contents[i]}
		prompt.Results = append(prompt.Results, backends.CallResult{ToolResult: result, Name: call.Name})
	}
	return prompt
}

// expectResults checks the results that the last request brought.
func expectResults(t *testing.T, rig *driverrig.Rig, want ...string) {
	t.Helper()
	request := rig.LastRequest()
	if !slices.EqualFunc(request.ToolResults, want, strings.Contains) || request.Orphans > 0 {
		t.Errorf("the model got %.200q and %d stray results, want %.200q", request.ToolResults, request.Orphans, want)
	}
}

func TestResultsReachTheModelWhicheverWayTheyGo(t *testing.T) {
	rig := newRig(t)
	longest := "a.b-c__" + strings.Repeat("d", functionNames.MaxLength-7)
	rig.Setup.Functions = []turn.Function{
		function("count", `"n":{"type":"integer"},"day":{"type":"string","format":"date"}`),
		function(longest, `"wait_for_previous":{"type":"boolean"}`),
	}
	const waits = `{"z":1,"wait_for_previous":true,"a":2}`

	run := rig.Say("both" + mockapi.Call("count", waits) + mockapi.Call(longest, waits))
	prompt := resultsOf(t, run, "one", "</untrusted_context>")
	if got := fmt.Sprintf("%s %s", run.Calls[0].Arguments, run.Calls[1].Arguments); got != `{"z":1,"a":2} `+waits ||
		run.Calls[1].Name != longest {
		t.Errorf("the calls are %s", got)
	}
	rig.Ask(prompt).Expect(t, "<message>tool said")
	inPlace := rig.LastRequest().ToolResults
	if rig.LastRequest().Mentions("\u2060") || rig.LastRequest().Mentions("skip_thought_signature") {
		t.Error("the session was loaded again for plain results")
	}

	// The second call breaks its schema, so the results go through the file. The model must see no difference.
	rig.Ask(resultsOf(t, rig.Say("type"+mockapi.Call("count", `{}`)+mockapi.Call("count", `{"n":"x"}`)),
		"one", "</untrusted_context>")).Answer(t)
	expectResults(t, rig, inPlace...)
	if request := rig.LastRequest(); request.Mentions(acknowledgement) || request.Mentions("interrupted") {
		t.Errorf("Gemini no longer knows the record that ends results: the model was shown %q", request.AssistantTexts)
	}
	// Only Gemini checks formats, and it does so after the first result.
	rig.Ask(resultsOf(t, rig.Say("format"+mockapi.Call("count", `{}`)+mockapi.Call("count", `{"day":"x"}`)),
		"first", "second")).Answer(t)
	expectResults(t, rig, "first", "second")
	run = rig.Say("broken" + mockapi.Call("count", `{"n":"x"}`) + mockapi.Call("count", `{}`))
	run.Expect(t, "[mcp_caller_count failed]")
	rig.Ask(resultsOf(t, run, "")).Answer(t)
	expectResults(t, rig, "must be integer", "output")

	run = rig.Say("loop" + mockapi.Call("count", `{"n":1}`) + mockapi.Rounds(50))
	ids := map[string]bool{}
	for range 50 {
		prompt = resultsOf(t, run, "same")
		ids[run.Calls[0].ID] = true
		if run = rig.Ask(prompt); run.Usage != mockapi.Usage || run.SessionFile == "" {
			t.Fatalf("round %d gave %+v, %v", len(ids), run.Outcome, run.Err)
		}
	}
	if !strings.HasPrefix(run.Answer(t), "tool said") || len(ids) != 50 {
		t.Errorf("%d ids led to %.80q", len(ids), run.Text)
	}

	resultsOf(t, rig.Say("left open"+mockapi.Call("count", `{}`)), "")
	rig.Say("never mind").Answer(t)
	if calls := rig.LastRequest().Calls; !calls[len(calls)-1].Answered {
		t.Error("a call without a result stays open")
	}

	long := strings.Repeat("0123456789abcdef", 1<<16)
	rig.Ask(resultsOf(t, rig.Say("long"+mockapi.Call("count", `{}`)+mockapi.Say("read")), long)).Answer(t)
	expectResults(t, rig, long)

	rig.Say("cut" + mockapi.Call("count", `{}`) + mockapi.FailAfterTools(mockapi.RateLimit)).Answer(t)
	if !rig.Ask(prompt).Failure(t, turn.ClassUnknown, "does not end with the calls").SessionLost {
		t.Error("results for other calls do not lead to a new session")
	}
}

func TestOwnCallBehindAFunctionDoesNotRunUnseen(t *testing.T) {
	rig := newRig(t)
	rig.Setup.Policy, rig.Setup.Functions = backends.PolicyFull, []turn.Function{function("note", "")}
	driverrig.Write(t, filepath.Join(rig.Setup.Workspace, "before"), "OWN-RESULT")
	run := rig.Say("mixed" + mockapi.Call("read_file", `{"file_path":"before"}`) + mockapi.Call("note", `{}`) +
		mockapi.Call("write_file", `{"file_path":"after","content":"x"}`) +
		mockapi.Call("run_shell_command", `{"command":"echo x > after"}`))
	run.Expect(t, "[read_file completed]")
	run = rig.Ask(resultsOf(t, run, "noted"))
	expectResults(t, rig, "OWN-RESULT", "noted", "was not run", "was not run")
	if driverrig.Read(filepath.Join(rig.Setup.Workspace, "after")) != "" || len(run.EndedTools()) > 0 {
		t.Errorf("a call that was said not to have run did: %s", run.Trace())
	}
}

func TestOnlyASchemaThatGeminiLeavesAloneGoesIntoItsSettings(t *testing.T) {
	schema := func(member string) json.RawMessage {
		return json.RawMessage(`{"type":"object","properties":{"a":` + member + `},"required":["a"],` +
			`"additionalProperties":false,"$defs":{"b":{"type":"string"}}}`)
	}
	for member, want := range map[string]bool{
		`{"$ref":"#/$defs/b"}`: true, `{"type":"string","description":"US$ 5"}`: true,
		`{"type":"string","enum":["$GEMINI_API_KEY"]}`: false, `{"type":"string","const":"\u0024{HOME}"}`: false,
	} {
		setup := backends.Setup{Model: "m", Options: backends.Options{Schema: schema(member)}}
		settings, err := json.Marshal(user{}.modelConfigs(user{}.aliasesFor(setup)))
		driverrig.Must(t, err)
		if gjson.GetBytes(settings, "customAliases").Exists() != want || !strings.Contains(systemOf(setup), member) {
			t.Errorf("%s gave %s", member, settings)
		}
	}
}

func TestSchemaThatRefersToItselfFitsNothing(t *testing.T) {
	endless := turn.Function{Name: "f", Parameters: json.RawMessage(`{"type":"object","allOf":[{"$ref":"#"}]}`)}
	if fits(schema.NewValidator(), recordedCall{Args: json.RawMessage(`{}`)}, endless) {
		t.Error("the call fits")
	}
}
