package gemini

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/turn"
)

// replay feeds output to an answer, up to the first response that ends a prompt. journal is what the file gained.
func replay(t testing.TB, session, output, journal string) driverrig.Run {
	return driverrig.Replay(t, func(stream *backends.Stream) (backends.Result, error) {
		answer := newAnswer(session, backends.Setup{}, stream)
		var ending promptResult
		for line := range strings.Lines(output) {
			message := jsonrpc.Parse([]byte(line))
			if json.Unmarshal(message.Result, &ending) == nil && ending.StopReason != "" {
				break
			}
			answer.feed(message)
		}
		recorded := readRecorded([]byte(journal))
		answer.reportRefused(recorded.refused)
		return answer.result(ending, recorded.answered)
	})
}

const (
	asked    = `{"id": "1", "type": "user", "content": [{"text": "hi"}]}` + "\n"
	answered = asked + `{"id": "2", "type": "gemini", "content": "good"}` + "\n" + `{"$set": {}}` + "\n"
)

func TestCapturedToolCallGivesTheLastMessageAndUsage(t *testing.T) {
	run := replay(t, "3728f4d2-bab6-4bbe-aadf-ebf9f3757ec0", driverrig.Read("testdata/acp_mcp_permission.stdout"), answered)
	run.Expect(t, "<message>Let me check.[mcp_bridge_ping started!][mcp_bridge_ping completed!]<message>tool said: ")
	if !strings.HasPrefix(run.Answer(t), "tool said: ") || run.Usage != (turn.Usage{Input: 160, Output: 26, CacheRead: 40}) {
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
	for i, class := range []turn.Class{turn.ClassAuth, turn.ClassRateLimit, turn.ClassServerError, turn.ClassContextOverflow, turn.ClassAuth} {
		if failure := runs[i].Failure(t, class, ""); strings.Contains(failure.Message, "{") {
			t.Errorf("the message is still wrapped: %s", failure.Message)
		}
	}
	if !runs[len(runs)-1].Failure(t, turn.ClassUnknown, "Invalid session").SessionLost {
		t.Error("an unknown session is not reported as lost")
	}
}

func chunk(session, kind, text, more string) string {
	return fmt.Sprintf(`{"method": "session/update", "params": {"sessionId": %q, "update": {"sessionUpdate": %q, "content": {"text": %q}%s}}}`+"\n",
		session, kind, text, more)
}

func say(text string) string { return chunk("s", "agent_message_chunk", text, "") }

func stop(reason string) string {
	return fmt.Sprintf(`{"id": 1, "result": {"stopReason": %q}}`+"\n", reason)
}

func TestAnswerHoldsOnlyItsOwnFinalText(t *testing.T) {
	restart := chunk("s", "agent_thought_chunk", "Retrying", `, "_meta": {"retry": true}`)
	for name, c := range map[string]struct{ output, trace string }{
		"a retry voids the cut message": {say("cut") + restart + say("good"), "<message>cut<discard><message>good"},
		"a retry notice is no thought":  {chunk("s", "agent_thought_chunk", "[Retry 1/2] 503", "") + say("good"), "<message>good"},
		"another session, and junk":     {chunk("other", "agent_message_chunk", "stale", "") + "Loaded.\n" + say("go") + say("od"), "<message>good"},
	} {
		if run := replay(t, "s", c.output+stop("end_turn"), answered); run.Text != "good" || run.Trace() != c.trace {
			t.Errorf("%s: got %q, %v by %s", name, run.Text, run.Err, run.Trace())
		}
	}
}

func TestQuietFailuresAreNoAnswers(t *testing.T) {
	finished := chunk("s", "usage_update", "", "")
	replay(t, "s", stop("max_tokens"), "").Failure(t, turn.ClassContextOverflow, "context window")
	replay(t, "s", stop("end_turn"), asked).Failure(t, turn.ClassFormat, "empty")
	replay(t, "s", say("half")+stop("end_turn"), asked).Failure(t, turn.ClassServerError, "cut off")
	replay(t, "s", say("Let me check.")+finished+stop("end_turn"), answered+asked).Failure(t, turn.ClassFormat, "blocked")
	replay(t, "s", say("half")+stop("cancelled"), asked).Failure(t, turn.ClassInterrupted, "")
}

func TestFailedServerIsNamedWithoutTheStackTrace(t *testing.T) {
	log := "[t] [LOG] [MCP error] Error during discovery for MCP server 'gone': spawn /nope ENOENT Error: spawn /nope ENOENT\n    at x\n"
	run := driverrig.Replay(t, func(stream *backends.Stream) (backends.Result, error) {
		reportFailedServers([]byte(log+"[t] [LOG] Registering notification handlers for server 'fine'.\n"), stream)
		return backends.Result{Text: "ok"}, nil
	})
	if run.Trace() != "[mcp:gone failed]<status>" || !strings.Contains(run.Events[1].Text, "MCP server gone: spawn /nope ENOENT; repair") {
		t.Errorf("got %+v", run.Events)
	}
}
