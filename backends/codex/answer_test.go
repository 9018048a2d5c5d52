package codex

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/turn"
)

// replay feeds output to an answer for a thread's first turn in it.
func replay(t testing.TB, thread, output string) driverrig.Run {
	return replayUnder(t, backends.PolicyDeny, thread, output)
}

func replayUnder(t testing.TB, policy backends.Policy, thread, output string) driverrig.Run {
	return driverrig.Replay(t, func(stream *backends.Stream) (backends.Result, error) {
		answer := newAnswer(thread, &tokens{}, backends.Setup{Policy: policy}, stream)
		for line := range strings.Lines(output) {
			answer.feed(jsonrpc.Parse([]byte(line)))
		}
		var record rollout
		record.add([]byte(output))
		answer.tools.reportUnlisted(record.calls)
		if !answer.decided() {
			return backends.Result{}, backends.Killed(turn.ClassFormat, "no end")
		}
		return backends.Result{Usage: answer.usage}, answer.failure(record)
	})
}

// capturedTurns cuts a capture before each turn/started.
func capturedTurns(t testing.TB, name string) (runs []driverrig.Run) {
	const start = `{"method":"turn/started"`
	for _, piece := range strings.Split(driverrig.Read("testdata/"+name+".stdout"), start)[1:] {
		_, thread, _ := strings.Cut(piece, `"threadId":"`)
		runs = append(runs, replay(t, thread[:36], start+piece))
	}
	return runs
}

func TestCapturedToolCallGivesEveryMessageAndBothCallsUsage(t *testing.T) {
	run := capturedTurns(t, "appserver_mcp")[0]
	run.Expect(t,
		"<message>Let me check.[mcp__bridge__ping started!][mcp__bridge__ping completed!]<message>tool said: ")
	if !strings.HasPrefix(run.Answer(t), "Let me check.\n\ntool said: ") ||
		run.Usage != (turn.Usage{Input: 160, Output: 20, CacheRead: 40}) {
		t.Errorf("got %+v", run.Outcome)
	}
}

func TestCapturedFailuresAreClassified(t *testing.T) {
	runs := capturedTurns(t, "appserver_failures")
	for i, class := range []turn.Class{
		turn.ClassAuth, turn.ClassContextOverflow, turn.ClassBilling, turn.ClassRateLimit,
	} {
		failure := runs[i].Failure(t, class, "")
		if failure.Killed || strings.Contains(failure.Message, "Reconnecting") {
			t.Errorf("turn %d: %+v", i, failure)
		}
	}
	capturedTurns(t, "appserver_interrupt")[0].Failure(t, turn.ClassInterrupted, "")
}

func notify(method, turnID, members string) string {
	return fmt.Sprintf(`{"method": %q, "params": {"threadId": "t", "turnId": %q, %s}}`+"\n", method, turnID, members)
}

var (
	retry     = notify("error", "u", `"willRetry": true, "error": {"message": "Reconnecting... 1/1"}`)
	started   = notify("turn/started", "", `"turn": {"id": "u"}`)
	completed = notify("turn/completed", "", `"turn": {"id": "u", "status": "completed"}`)
)

func delta(turnID, item, text string) string {
	return notify("item/agentMessage/delta", turnID, fmt.Sprintf(`"itemId": %q, "delta": %q`, item, text))
}

func whole(item, text string) string {
	return notify("item/completed", "u",
		fmt.Sprintf(`"item": {"type": "agentMessage", "id": %q, "text": %q}`, item, text))
}

func TestAnswerHoldsOnlyItsOwnTurnsFinalText(t *testing.T) {
	staleEnd := notify("turn/completed", "", `"turn": {"id": "old", "status": "failed"}`)
	for name, c := range map[string]struct{ output, trace string }{
		"a retry voids the cut message": {
			started + delta("u", "a", "cut") + retry + whole("b", "good"), "<message>cut<discard><message>good",
		},
		"another turn's lines": {
			delta("old", "a", "stale") + started + staleEnd + delta("old", "a", "stale") + whole("b", "good"),
			"<message>good",
		},
		"junk, a BOM and CRLF": {
			"\ufeff" + started + "warning\n[1]\n{\"id\":7}\n\n" + strings.Replace(whole("a", "good"), "\n", "\r\n", 1),
			"<message>good",
		},
		"no deltas":      {started + whole("a", "good"), "<message>good"},
		"a missing tail": {started + delta("u", "a", "go") + whole("a", "good"), "<message>good"},
		"other deltas": {
			started + delta("u", "a", "bad") + whole("a", "good"), "<message>bad<discard><message>good",
		},
	} {
		if run := replay(t, "t", c.output+completed); run.Text != "good" || run.Trace() != c.trace {
			t.Errorf("%s: got %q, %v by %s", name, run.Text, run.Err, run.Trace())
		}
	}
	replay(t, "t", started+completed).Failure(t, turn.ClassFormat, "empty")
}

func TestRetriedCallSaysEachMessageOnce(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		texts := []string{"one", "one more", "on", "two"}
		random.Shuffle(len(texts), func(i, j int) { texts[i], texts[j] = texts[j], texts[i] })
		output, finished := started, 0
		for try := range 3 {
			// The model goes on, or goes back. All but the last try are cut somewhere.
			from, to := random.IntN(finished+1), len(texts)
			if try < 2 {
				to = from + random.IntN(len(texts)-from)
			}
			for i, text := range texts[from:to] {
				id, at := fmt.Sprint(try, i), random.IntN(len(text)+1)
				output += delta("u", id, text[:at]) + delta("u", id, text[at:]) + whole(id, text)
			}
			if finished = max(finished, to); try < 2 {
				output += delta("u", "cut", texts[to][:random.IntN(len(texts[to])+1)]) + retry
			}
		}
		if run := replay(t, "t", output+completed); run.Text != strings.Join(texts, turn.MessageBreak) {
			t.Fatalf("seed %d: got %q, %v, want %q", seed, run.Text, run.Err, texts)
		}
	}
}

func itemLine(method, members string) string {
	return notify("item/"+method, "u", `"item": {"id": "c", `+members+`}`)
}

func recorded(name, output string) string {
	return fmt.Sprintf(`{"payload": {"type": "function_call", "call_id": "c", "name": %q, "arguments": "{}"}}
		{"payload": {"type": "function_call_output", "call_id": "c", "output": %q}}`+"\n", name, output)
}

func TestOnlyACallThatGoesThroughShowsThatAToolIsOn(t *testing.T) {
	const ran = "Chunk ID: 1\nWall time: 0 seconds\nProcess exited with code 1\nOutput:\npatch rejected"
	patch := itemLine("started", `"type": "fileChange", "status": "inProgress"`)
	for output, on := range map[string]bool{
		itemLine("started", `"type": "commandExecution", "status": "inProgress"`):    true,
		itemLine("completed", `"type": "imageView"`):                                 true,
		patch + itemLine("completed", `"type": "fileChange", "status": "completed"`): true,
		recorded("exec_command", ran):                                                true,
		patch + itemLine("completed", `"type": "fileChange", "status": "declined"`):  false,
		itemLine("completed", `"type": "mcpToolCall", "server": "s", "tool": "t"`):   false,
		recorded("exec_command", "unsupported call: exec_command"):                   false,
		recorded("apply_patch", "invalid patch: "+ran):                               false,
		recorded("exec", ran): false,
	} {
		run := replay(t, "t", started+output+whole("a", "hi")+completed)
		if failure, failed := errors.AsType[*backends.Error](run.Err); failed != on || on && !failure.Unsafe {
			t.Errorf("%s gave %v", output, run.Err)
		}
	}
}

func TestWhatIsUnknownCountsAsActingAndNotAsAnAnswer(t *testing.T) {
	output := started + itemLine("completed", `"type": "teleport", "text": [1], "command": {}`) + whole("a", "hi")
	replay(t, "t", output+completed).Expect(t, "[teleport started!][teleport completed!]")
	replay(t, "t", output+strings.Replace(completed, `"completed"`, `"paused"`, 1)).
		Failure(t, turn.ClassFormat, "paused")
	replayUnder(t, backends.PolicyFull, "t", recorded("new_tool", "done")).Expect(t, "[new_tool completed!]")
}

func TestFileIsWholeOnlyWithEveryRecordOfTheTurn(t *testing.T) {
	lines := []string{
		`{"ordinal": 7, "payload": {"type": "task_started", "turn_id": "u"}}`,
		`{"ordinal": 8, "payload": {"type": "message", "role": "user"}}`,
		`{"ordinal": 9, "payload": {"type": "task_complete", "turn_id": "u"}}`,
	}
	isWhole := func(lines ...string) bool {
		record := rollout{turn: "u"}
		record.add([]byte(strings.Join(lines, "\n")))
		return record.whole()
	}
	if !isWhole(lines...) {
		t.Error("a whole turn does not count")
	}
	for i, line := range lines {
		if isWhole(slices.Delete(slices.Clone(lines), i, i+1)...) ||
			isWhole(slices.Insert(slices.Clone(lines), i, line[:20])...) {
			t.Errorf("a turn counts with record %d missing or torn", i)
		}
	}
}

func TestCodexsWordBeatsTheMessage(t *testing.T) {
	for _, c := range []struct {
		info, message string
		class         turn.Class
		wholeLogin    bool
	}{
		{`"usageLimitExceeded"`, "You’ve hit your usage limit. Try again later.", turn.ClassRateLimit, true},
		{
			`"usageLimitExceeded"`, "You’ve hit your usage limit for Spark. Switch to another model now.",
			turn.ClassRateLimit, false,
		},
		{
			`"usageLimitExceeded"`, "Your workspace is out of credits. Add credits to continue.", turn.ClassBilling,
			false,
		},
		{`"rateLimitExceeded"`, "insufficient_quota", turn.ClassRateLimit, false},
		{`"modelNotFound"`, "insufficient_quota retry in 23h", turn.ClassModelNotFound, false},
		{`"misalignmentPolicyViolation"`, "rate limit", turn.ClassInvalid, false},
		{`{"inferenceHookDenied": {}}`, "unauthorized", turn.ClassInvalid, false},
		{`{"httpConnectionFailed": {"httpStatusCode": 404}}`, "insufficient_quota", turn.ClassModelNotFound, false},
		{`"other"`, "stream disconnected before completion: closed", turn.ClassServerError, false},
		{`"other"`, "No space left on device (os error 28)", turn.ClassUnknown, false},
	} {
		got := turnError{Message: c.message, CodexErrorInfo: json.RawMessage(c.info)}.failure(time.Time{})
		if got.Class != c.class || got.WholeLogin != c.wholeLogin || !got.RetryAt.IsZero() || got.Rejected {
			t.Errorf("%s, %q: got %+v", c.info, c.message, *got)
		}
	}
}

func TestRepeatedUsageReportCountsOnce(t *testing.T) {
	usage := func(turnID string, total int) string {
		return notify(usageUpdated, turnID,
			fmt.Sprintf(`"tokenUsage": {"total": {"inputTokens": %d}, "last": {"inputTokens": 100}}`, total))
	}
	run := replay(t, "t",
		usage("old", 900)+started+usage("u", 900)+whole("a", "hi")+usage("u", 1000)+usage("u", 1000)+completed)
	if run.Usage.Input != 100 {
		t.Errorf("got %+v", run.Usage)
	}
}

func TestUsedUpPlanSaysWhenItResets(t *testing.T) {
	reset := time.Now().Add(time.Hour).Truncate(time.Second)
	limits := fmt.Sprintf(`{"method": "account/rateLimits/updated", "params": {"rateLimits": {
		"primary": {"usedPercent": 100, "resetsAt": %d},
		"secondary": {"usedPercent": 40, "resetsAt": %d}}}}`, reset.Unix(), reset.Unix()+9999)
	failed := notify("turn/completed", "", `"turn": {"id": "u", "status": "failed", "error": {"message": `+
		`"You’ve hit your usage limit.", "codexErrorInfo": "usageLimitExceeded"}}`)
	failure := replay(t, "t", started+strings.ReplaceAll(limits, "\n", "")+"\n"+failed).
		Failure(t, turn.ClassRateLimit, "usage limit")
	if !failure.RetryAt.Equal(reset) {
		t.Errorf("retry at %v, want %v", failure.RetryAt, reset)
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add(started + delta("u", "a", "go") + whole("a", "good") + completed)
	f.Add(started + notify("item/completed", "u", `"item": {"type": "fileChange", "status": "declined"}`) +
		whole("", "x") + completed)
	f.Fuzz(func(t *testing.T, output string) {
		run := replay(t, "t", output)
		if run.Err != nil && strings.Contains(run.Err.Error(), "panicked") ||
			run.Err == nil && !strings.Contains(run.Trace(), "<message>") {
			t.Errorf("got %q, %v by %s", run.Text, run.Err, run.Trace())
		}
		failure := (turnError{Message: output, CodexErrorInfo: json.RawMessage(output)}).failure(time.Time{})
		if failure.Class == "" {
			t.Error("a failure has no class")
		}
	})
}
