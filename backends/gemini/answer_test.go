package gemini

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/acp"
	"github.com/turnpike/turnpike/backends/gemini/restrictions"
	"github.com/turnpike/turnpike/backends/internal/geminiprobe"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/turn"
)

// replay feeds output to an answer, up to the first response that ends a prompt.
func replay(t testing.TB, policy backends.Policy, session, output string, guards ...restrictions.Rule) driverrig.Run {
	return driverrig.Replay(t, func(stream *backends.Stream) (backends.Result, error) {
		answer := newAnswer(session, backends.Setup{Policy: policy}, &restrictions.Set{Guards: guards}, stream)
		for line := range strings.Lines(output) {
			var ending acp.Ending
			message := jsonrpc.Parse([]byte(line))
			if message.Error != nil {
				return answer.result(ending, message.Error)
			}
			if json.Unmarshal(message.Result, &ending) == nil && ending.StopReason != "" {
				return answer.result(ending, nil)
			}
			if _, err := answer.Feed(t.Context(), message, nil); err != nil {
				return backends.Result{}, err
			}
		}
		return answer.result(acp.Ending{}, backends.Killed(turn.ClassUnknown, "died"))
	})
}

func replayFull(t testing.TB, lines ...string) driverrig.Run {
	return replay(t, backends.PolicyFull, "s", strings.Join(lines, ""))
}

func TestCapturedToolCallGivesEveryMessageAndUsage(t *testing.T) {
	captured := driverrig.Read("testdata/acp_mcp_permission.stdout")
	end := strings.LastIndex(strings.TrimSpace(captured), "\n") + 1
	run := replay(t, backends.PolicyDeny, "3728f4d2-bab6-4bbe-aadf-ebf9f3757ec0",
		captured[:end]+report(`"status": 200, "finishReason": "STOP"`)+captured[end:])
	run.Expect(t, "<message>Let me check.[mcp_bridge_ping started!][mcp_bridge_ping completed!]<message>tool said: ")
	if !strings.HasPrefix(run.Answer(t), "Let me check.\n\ntool said: ") ||
		run.Usage != (turn.Usage{Input: 160, Output: 26, CacheRead: 40}) {
		t.Errorf("got %+v", run.Outcome)
	}
}

func TestCapturedFailuresAreClassified(t *testing.T) {
	var runs []driverrig.Run
	for _, name := range []string{"acp_failures", "acp_missing_key", "acp_load_unknown"} {
		for line := range strings.Lines(driverrig.Read("testdata/" + name + ".stdout")) {
			if refusal := jsonrpc.Parse([]byte(line)).Error; refusal != nil {
				runs = append(runs, driverrig.Run{Err: failureOf(refusal)})
			}
		}
	}
	for i, class := range []turn.Class{
		turn.ClassAuth, turn.ClassRateLimit, turn.ClassServerError, turn.ClassContextOverflow, turn.ClassAuth,
	} {
		if failure := runs[i].Failure(t, class, ""); strings.Contains(failure.Message, "{") {
			t.Errorf("the message is still wrapped: %s", failure.Message)
		}
	}
	if !runs[len(runs)-1].Failure(t, turn.ClassUnknown, "Invalid session").SessionLost {
		t.Error("an unknown session is not reported as lost")
	}
}

func chunk(session, kind, text, more string) string {
	return fmt.Sprintf(`{"method": "session/update", "params": {"sessionId": %q, "update": {"sessionUpdate": %q, `+
		`"content": {"text": %q}%s}}}`+"\n",
		session, kind, text, more)
}

func say(text string) string { return chunk("s", "agent_message_chunk", text, "") }

func stop(reason string) string {
	return fmt.Sprintf(`{"id": 1, "result": {"stopReason": %q}}`+"\n", reason)
}

func report(fields string) string {
	return fmt.Sprintf(`{"method": %q, "params": {%s}}`+"\n", geminiprobe.Method, fields)
}

func finish(reason string) string { return report(fmt.Sprintf(`"finishReason": %q`, reason)) }

func tool(name, status, more string) string {
	fields := fmt.Sprintf(`, "toolCallId": "%s__1", "status": %q, "title": "rm x"`, name, status)
	return chunk("s", "tool_call", more, fields)
}

func ask(name, title string) string {
	return tool(name, "pending", "") + fmt.Sprintf(`{"id": 7, "method": "session/request_permission", `+
		`"params": {"sessionId": "s", "options": [{"kind": "allow_once"}], `+
		`"toolCall": {"toolCallId": "%s__1", "title": %q}}}`+"\n", name, title)
}

func refuse(code int, message string) string {
	return fmt.Sprintf(`{"id": 1, "error": {"code": %d, "message": %q}}`+"\n", code, message)
}

var (
	called = report(`"status": 200`)
	ended  = finish("STOP") + stop("end_turn")
)

func TestAnswerHoldsWhatTheModelSaidAndNothingElse(t *testing.T) {
	restart := chunk("s", "agent_thought_chunk", "Retrying", `, "_meta": {"retry": true}`)
	read := tool("read_file", "in_progress", "") + tool("read_file", "completed", "")
	for name, c := range map[string]struct{ output, want string }{
		"a retry voids the cut message":  {say("cut") + finish("OTHER") + restart + called + say("good"), "good"},
		"a retry keeps earlier messages": {say("1") + finish("STOP") + called + restart + called + say("2"), "1\n\n2"},
		"an abandoned call is void":      {say("loop loop") + called + say("good"), "good"},
		"another session, and junk": {
			chunk("other", "agent_message_chunk", "old", "") + "Hi.\n" + say("good"), "good",
		},
		"usage parts no message":    {say("go") + chunk("s", "usage_update", "", "") + say("od"), "good"},
		"a tool parts two messages": {say("42") + read + called + say("Noted."), "42\n\nNoted."},
		"nothing follows a tool":    {say("42") + read + called, "42"},
		"a notice is no answer":     {read + say(modeNotice+"plan") + called + say("good"), "good"},
		"an answer is no notice":    {say(modeNotice + "plan"), modeNotice + "plan"},
		"an answer is no report":    {say(finish("SAFETY") + "."), finish("SAFETY") + "."},
	} {
		if run := replayFull(t, called, c.output, ended); run.Text != c.want {
			t.Errorf("%s: got %q, %v by %s", name, run.Text, run.Err, run.Trace())
		}
	}
}

func TestQuietFailuresAreNoAnswers(t *testing.T) {
	half, read := called+say("half"), tool("read_file", "completed", "")
	replayFull(t, stop("max_tokens")).Failure(t, turn.ClassContextOverflow, "context window")
	replayFull(t, called, ended).Failure(t, turn.ClassFormat, "empty")
	replayFull(t, half, stop("cancelled")).Failure(t, turn.ClassInterrupted, "")
	replayFull(t, half, finish("STOP"), stop("max_turn_requests")).Failure(t, turn.ClassFormat, "loop")
	replayFull(t, say("half"), stop("end_turn")).Failure(t, turn.ClassFormat, "NODE_OPTIONS")
	replayFull(t, half, finish("STOP"), read, half, stop("end_turn")).Failure(t, turn.ClassServerError, "cut off")
	replayFull(t, half, finish("MAX_TOKENS"), read, half, ended).Failure(t, turn.ClassFormat, "output limit")
	replayFull(t, half, read, called, chunk("s", "agent_thought_chunk", "**hm**", ""), ended).
		Failure(t, turn.ClassFormat, "before it had answered")
}

func TestFailureToSaveCostsOnlyAnUnfinishedAnswer(t *testing.T) {
	overQuota := refuse(500, "EDQUOT: disk quota exceeded, write")
	if run := replayFull(t, called, say("whole"), finish("STOP"), overQuota); run.Text != "whole" {
		t.Errorf("got %q, %v", run.Text, run.Err)
	}
	replayFull(t, called, say("Let me"), report(`"wantsTool": true`), finish("STOP"), overQuota).
		Failure(t, turn.ClassUnavailable, "data folder")
	replayFull(t, called, say("half"), finish("SAFETY"), overQuota).Failure(t, turn.ClassInvalid, "SAFETY")
}

func TestOnlyAResponseProvesThatAllToolsWereReported(t *testing.T) {
	limited := replayFull(t, report(`"status": 429`), refuse(429, "Slow down.")).Failure(t, turn.ClassRateLimit, "")
	if !limited.AllToolsReported || limited.WholeLogin {
		t.Errorf("a rate limit gave %+v", limited)
	}
	if replayFull(t, called, say("Let me")).Failure(t, turn.ClassUnknown, "died").AllToolsReported {
		t.Error("a dead process may have run a tool that it had yet to announce")
	}
	capped := replayFull(t, refuse(429, "Your project has exceeded its monthly spending cap."))
	if failure, _ := errors.AsType[*backends.Error](capped.Err); !failure.WholeLogin {
		t.Errorf("a spending cap gave %+v", failure)
	}
}

func TestToolsCountAsActingOnceTheyMayHaveRun(t *testing.T) {
	for _, c := range []struct{ output, want string }{
		{tool("invoke_agent", "completed", ""), "[invoke_agent started!][invoke_agent completed!]"},
		{tool("glob", "completed", ""), "[glob started][glob completed]"},
		{tool("replace", "failed", "denied by policy"), "[replace started][replace denied]"},
		{tool("replace", "in_progress", "") + tool("replace", "failed", "denied by policy"), "[replace failed!]"},
		{ask(restrictions.ShellTool, "git status > f"), "[run_shell_command started!]"},
		{
			ask(restrictions.ShellTool, `x=1 "git" push`) +
				tool(restrictions.ShellTool, "failed", "canceled by the user"), "command denied]",
		},
	} {
		guard := restrictions.Rule{Tools: []string{restrictions.ShellTool}, Prefixes: []string{"git push"}}
		replay(t, backends.PolicyFull, "s", c.output, guard).Expect(t, c.want)
	}
	if run := replayFull(t, tool(restrictions.ShellTool, "in_progress", "")); run.Events[0].Tool.Input != "rm x" {
		t.Errorf("got %+v", run.Events[0].Tool)
	}
}

func TestOnlyACallThatGoesThroughShowsThatAToolIsOn(t *testing.T) {
	under := func(policy backends.Policy, output string) driverrig.Run {
		return replay(t, policy, "s", output+called+say("done")+ended)
	}
	turnedOff := map[backends.Policy]string{backends.PolicyDeny: "read_file",
		backends.PolicyWorkspace: restrictions.ShellTool}
	for policy, name := range turnedOff {
		if !under(policy, tool(name, "in_progress", "")).Failure(t, turn.ClassUnavailable, name).Unsafe {
			t.Errorf("%s under %s withdraws nothing", name, policy)
		}
		under(policy, tool(name, "failed", "denied by policy")).Answer(t)
		under(policy, ask(name, "")+tool(name, "failed", "canceled by the user")).Answer(t)
		under(policy, tool("mcp_bridge_ping", "completed", "")).Answer(t)
	}
}

func readRecorded(gained string) *recorded {
	var turn recorded
	for line := range strings.Lines(gained) {
		turn.add([]byte(line))
	}
	return &turn
}

func TestSessionFileCutAnywhereDoesNotHoldTheTurn(t *testing.T) {
	const saved = `{"$set": {"lastUpdated": "now"}}` + "\n"
	file := `{"type": "user", "content": [{"text": "hi"}]}` + "\n" + saved +
		`{"type": "gemini", "content": "same"}` + "\n" + saved +
		`{"type": "gemini", "content": "same", "toolCalls": [{"id": "glob__1"}]}` + "\n" +
		`{"type": "user", "content": [{"functionResponse": {"id": "glob__1"}}]}` + "\n" + saved +
		`{"type": "gemini", "content": "same"}` + "\n" + saved
	for size := range len(file) + 1 {
		gained := file[:strings.LastIndex(file[:size], "\n")+1]
		if readRecorded(gained).endsWith("glob__1", "same <!-- aside -->\u200b\n") != (size == len(file)) {
			t.Fatalf("wrong about %s", gained)
		}
	}
	if readRecorded(file).endsWith("", "another") {
		t.Error("another message passes for the answer")
	}
}

func TestFailedServerIsNamedWithoutTheStackTrace(t *testing.T) {
	log := "[t] [LOG] [MCP error] Error during discovery for MCP server 'gone': spawn /nope ENOENT Error: " +
		"spawn /nope ENOENT\n    at x\n"
	run := driverrig.Replay(t, func(stream *backends.Stream) (backends.Result, error) {
		log += "[t] [LOG] Registering notification handlers for server 'fine'.\n"
		return backends.Result{Text: "ok"}, reportFailedServers([]byte(log), stream)
	})
	if run.Trace() != "[mcp:gone failed]<status><message>ok" ||
		!strings.Contains(run.Events[1].Text, "MCP server gone: spawn /nope ENOENT; repair") {
		t.Errorf("got %+v", run.Events)
	}
}
