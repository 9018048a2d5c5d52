package acp_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/acp"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/turn"
)

const askShell = `ask "toolCall": {"toolCallId": "1", "kind": "execute", "rawInput": {"command": "make test"}}`

func TestPolicyAllowsOnlyWhatItCanTellToBeAllowed(t *testing.T) {
	workspace, outside := t.TempDir(), t.TempDir()
	driverrig.Must(t, os.Symlink(outside, filepath.Join(workspace, "out")))
	driverrig.Must(t, os.Symlink(filepath.Join(outside, "new"), filepath.Join(workspace, "nowhere")))
	driverrig.Must(t, os.MkdirAll(filepath.Join(workspace, "a", "b"), 0o700))
	driverrig.Must(t, os.Symlink("a/b", filepath.Join(workspace, "deep")))
	on := func(kind, path string) acp.ToolCall {
		return acp.ToolCall{Kind: kind, Locations: []acp.Location{{Path: path}}}
	}
	// The verdicts are under deny; allowlist, with each value of ask; and full, with the first two.
	for _, c := range []struct {
		call acp.ToolCall
		want string
	}{
		{on("read", "a/b"), "-+++++"}, {on("edit", filepath.Join(workspace, "new/file")), "-++?++"},
		{on("edit", "../x"), "--??++"}, {on("edit", "out/x"), "--??++"}, {on("edit", "nowhere"), "--??++"},
		{on("edit", "out/../x"), "--??++"}, {acp.ToolCall{Kind: "edit"}, "--??++"}, {on("read", "secret"), "------"},
		{on("execute", "x"), "--??+?"}, {acp.ToolCall{Title: "anything"}, "--??+?"}, {on("fetch", "x"), "--??++"},
		{acp.ToolCall{Title: "mcp__notes__add"}, "++++++"}, {acp.ToolCall{Title: "add (notes MCP Server)"}, "++++++"},
		{acp.ToolCall{Kind: "execute", Title: "notes_add"}, "--??+?"}, {acp.ToolCall{Title: "notesadd"}, "--??+?"},
		{acp.ToolCall{Title: "rm x # (notes MCP Server)"}, "--??+?"}, {acp.ToolCall{Title: "notes-x;id"}, "--??+?"},
		{acp.ToolCall{Title: "notes/run.sh", RawInput: []byte(`{"command": "notes/run.sh"}`)}, "--??+?"},
		{on("read", "~/x"), "--??++"}, {on("read", "file:///x"), "--??++"}, {on("edit", ""), "--??++"},
		{on("edit", "deep/../../x"), "--??++"},
	} {
		got := ""
		for _, setup := range []backends.Setup{
			{Policy: backends.PolicyDeny}, {Policy: backends.PolicyWorkspace},
			{Policy: backends.PolicyWorkspace, Ask: backends.AskCommands},
			{Policy: backends.PolicyWorkspace, Ask: backends.AskAlways},
			{Policy: backends.PolicyFull}, {Policy: backends.PolicyFull, Ask: backends.AskCommands},
		} {
			setup.Workspace, setup.MCP = workspace, []backends.MCPServer{{Name: "notes"}}
			setup.Hidden = []string{filepath.Dir(workspace) + "-other", filepath.Join(workspace, "secret")}
			got += map[acp.Verdict]string{acp.Reject: "-", acp.Allow: "+", acp.Ask: "?"}[acp.JudgeCall(setup, c.call)]
		}
		if got != c.want {
			t.Errorf("got %s, want %s for %+v", got, c.want, c.call)
		}
	}
}

func TestCallIsAllowedOnceOrNotAtAll(t *testing.T) {
	t.Parallel()
	rig := newRig(t, "CAN", `"loadSession": true`)
	// This agent ends its turn at a denial.
	rig.Say(script(askShell, "hear", endTurn)).Expect(t, "[execute started][execute denied]<message>ok")
	if !strings.Contains(lastPrompt(rig), "execute: The tool policy does not allow") {
		t.Errorf("the model was told %q", lastPrompt(rig))
	}
	rig.Setup.Policy = backends.PolicyFull
	rig.Say(script(askShell, "hear")).Expect(t, "[execute started!]")
	rig.Say(script(askShell+`, "options": [{"optionId": "ever", "kind": "allow_always"}]`, "hear")).
		Expect(t, "[execute denied]")
	rig.Say(script(askShell+`, "sessionId": "another"`, "hear")).Answer(t)
	const want = `[{"outcome":"selected","optionId":"no"},{"outcome":"selected","optionId":"yes"},` +
		`{"outcome":"cancelled"},{"outcome":"cancelled"}]`
	if got := heard(rig, "#.result.outcome"); got != want {
		t.Errorf("the agent got %s", got)
	}
}

func TestCallWithTheIDOfADeniedOneIsReported(t *testing.T) {
	t.Parallel()
	rig := newRig(t, "AGAIN", script(`tool "toolCallId": "1", "kind": "edit", "title": "Write"`,
		`tool "toolCallId": "1", "status": "completed"`))
	rig.Say(script(askShell, "hear", endTurn)).Expect(t, "[execute denied][edit started!][edit completed!]")
}

// runAsking runs a script on a new process, with permit behind Stream.Permit. It returns the events too.
func runAsking(
	ctx context.Context, t *testing.T, rig *driverrig.Rig, steps string,
	permit func(context.Context, backends.Action, <-chan struct{}) backends.Decision,
) (run driverrig.Run) {
	rig.Setup.Policy, rig.Setup.Ask = backends.PolicyWorkspace, backends.AskAlways
	agent, err := rig.Provider().Driver.Start(ctx, backends.Launch{Host: rig.Host, Dir: t.TempDir(), Setup: rig.Setup})
	driverrig.Must(t, err)
	defer agent.Close()
	spoke := make(chan struct{}, 10)
	stream := backends.NewStream(backends.StreamOptions{
		Permit: func(ctx context.Context, action backends.Action) backends.Decision {
			return permit(ctx, action, spoke)
		},
		Emit: func(event turn.Event) {
			run.Events = append(run.Events, event)
			if event.Type == turn.EventDelta {
				spoke <- struct{}{}
			}
		},
	})
	defer stream.Close()
	run.Result, run.Err = agent.Run(ctx, backends.Prompt{Text: steps}, stream)
	return run
}

func TestAgentIsHeardWhileAPersonIsAsked(t *testing.T) {
	t.Parallel()
	rig := newRig(t)
	const askEdit = `ask "toolCall": {"toolCallId": "2", "kind": "edit", ` +
		`"content": [{"type": "diff", "path": "f", "oldText": "a\nb\nc\n", "newText": "a\nB\nc\n"}]}`
	const askElsewhere = `ask "toolCall": {"toolCallId": "3", "kind": "execute", ` +
		`"rawInput": {"command":"ls","cwd":"/"}}`
	steps := script(askShell, "say 1", "hear", askEdit, "say 2", "hear", askElsewhere, "say 3", "hear", endTurn)
	var asked []string
	run := runAsking(t.Context(), t, rig, steps,
		func(_ context.Context, action backends.Action, spoke <-chan struct{}) backends.Decision {
			<-spoke
			asked = append(asked, action.Input+"|"+action.Command)
			return backends.Decision{Allow: action.ID == "1", Reason: "not today"}
		})
	run.Expect(t, "1[execute started!]<message>2[edit started][edit denied]")
	const want = `["make test|make test" "f\n@@ -2,1 +2,1 @@\n-b\n+B|" "{\"command\":\"ls\",\"cwd\":\"/\"}|"]`
	if got := fmt.Sprintf("%q", asked); got != want || !strings.Contains(lastPrompt(rig), "not today") {
		t.Errorf("the questions were %s, and the model was told %q", got, lastPrompt(rig))
	}
}

func TestQuestionEndsWithTheTurnOrTheAgent(t *testing.T) {
	t.Parallel()
	rig := newRig(t)
	ctx, cancel := context.WithCancel(t.Context())
	run := runAsking(ctx, t, rig, script(askShell, "hear", "hear", `end "result": {"stopReason": "cancelled"}`),
		func(context.Context, backends.Action, <-chan struct{}) backends.Decision {
			cancel()
			return backends.Decision{Allow: true}
		})
	run.Expect(t, "[execute started][execute denied]")
	if heard(rig, "4.method") != `"session/cancel"` || heard(rig, "5.result.outcome.outcome") != `"cancelled"` {
		t.Errorf("the agent heard %s", heard(rig, "@this"))
	}

	run = runAsking(t.Context(), t, rig, script(askShell, "die of boredom"),
		func(ctx context.Context, _ backends.Action, _ <-chan struct{}) backends.Decision {
			<-ctx.Done()
			return backends.Decision{Allow: true}
		})
	run.Expect(t, "[execute denied]")
	run.Failure(t, turn.ClassUnknown, "boredom")
}

func TestDeniedCallThatIsAnnouncedAgainIsOneCall(t *testing.T) {
	t.Parallel()
	const (
		failed = `update "sessionUpdate": "tool_call_update", "toolCallId": "1", "status": "failed"`
		again  = `tool "toolCallId": "1", "title": "make", "kind": "execute", "rawInput": {"command": "make test"}`
	)
	rig := newRig(t)
	rig.Say(script(askShell, "hear", failed, again, failed, "say so")).Expect(t, "[execute denied]<message>so")
	// After the model has spoken, the id is that of a new call.
	rig.Say(script(askShell, "hear", failed, "say so", again, failed, "say so")).Expect(t, "[execute failed!]")
}
