package codex

import (
	"encoding/json"
	"fmt"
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
	return driverrig.Replay(t, func(stream *backends.Stream) (backends.Result, error) {
		answer := newAnswer(thread, &tokens{}, nil, stream)
		for line := range strings.Lines(output) {
			answer.feed(jsonrpc.Parse([]byte(line)))
		}
		answer.reportRefusedCalls([]byte(output))
		if !answer.over() {
			return backends.Result{}, backends.Killed(turn.ClassFormat, "no end")
		}
		return answer.result(false)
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

func TestCapturedToolCallGivesTheLastMessageAndBothCallsUsage(t *testing.T) {
	run := capturedTurns(t, "appserver_mcp")[0]
	run.Expect(t, "<message>Let me check.[mcp__bridge__ping started!][mcp__bridge__ping completed!]<message>tool said: ")
	if !strings.HasPrefix(run.Answer(t), "tool said: ") || run.Usage != (turn.Usage{Input: 160, Output: 20, CacheRead: 40}) {
		t.Errorf("got %+v", run.Outcome)
	}
}

func TestCapturedFailuresAreClassified(t *testing.T) {
	runs := capturedTurns(t, "appserver_failures")
	for i, class := range []turn.Class{turn.ClassAuth, turn.ClassContextOverflow, turn.ClassBilling, turn.ClassRateLimit} {
		if failure := runs[i].Failure(t, class, ""); failure.Killed || strings.Contains(failure.Message, "Reconnecting") {
			t.Errorf("turn %d: %+v", i, failure)
		}
	}
	capturedTurns(t, "appserver_interrupt")[0].Failure(t, turn.ClassInterrupted, "")
}

func notify(method, turnID, members string) string {
	return fmt.Sprintf(`{"method": %q, "params": {"threadId": "t", "turnId": %q, %s}}`+"\n", method, turnID, members)
}

var (
	started   = notify("turn/started", "", `"turn": {"id": "u"}`)
	completed = notify("turn/completed", "", `"turn": {"id": "u", "status": "completed"}`)
)

func delta(turnID, item, text string) string {
	return notify("item/agentMessage/delta", turnID, fmt.Sprintf(`"itemId": %q, "delta": %q`, item, text))
}

func whole(item, text string) string {
	return notify("item/completed", "u", fmt.Sprintf(`"item": {"type": "agentMessage", "id": %q, "text": %q}`, item, text))
}

func TestAnswerHoldsOnlyItsOwnTurnsFinalText(t *testing.T) {
	retry := notify("error", "u", `"willRetry": true, "error": {"message": "Reconnecting... 1/1"}`)
	staleEnd := notify("turn/completed", "", `"turn": {"id": "old", "status": "failed"}`)
	for name, c := range map[string]struct{ output, trace string }{
		"a retry voids the cut message": {started + delta("u", "a", "cut") + retry + delta("u", "b", "good"), "<message>cut<discard><message>good"},
		"another turn's lines":          {delta("old", "a", "stale") + started + staleEnd + delta("old", "a", "stale") + delta("u", "b", "good"), "<message>good"},
		"junk, a BOM and CRLF":          {"\ufeff" + started + "warning\n[1]\n{\"id\":7}\n\n" + strings.Replace(delta("u", "a", "good"), "\n", "\r\n", 1), "<message>good"},
		"no deltas":                     {started + whole("a", "good"), "<message>good"},
		"a missing tail":                {started + delta("u", "a", "go") + whole("a", "good"), "<message>good"},
		"other deltas":                  {started + delta("u", "a", "bad") + whole("a", "good"), "<message>bad<discard><message>good"},
	} {
		if run := replay(t, "t", c.output+completed); run.Text != "good" || run.Trace() != c.trace {
			t.Errorf("%s: got %q, %v by %s", name, run.Text, run.Err, run.Trace())
		}
	}
	replay(t, "t", started+completed).Failure(t, turn.ClassFormat, "empty")
}

func TestRepeatedUsageReportCountsOnce(t *testing.T) {
	usage := func(turnID string, total int) string {
		return notify(usageUpdated, turnID, fmt.Sprintf(`"tokenUsage": {"total": {"inputTokens": %d}, "last": {"inputTokens": 100}}`, total))
	}
	if run := replay(t, "t", usage("old", 900)+started+usage("u", 900)+whole("a", "hi")+usage("u", 1000)+usage("u", 1000)+completed); run.Usage.Input != 100 {
		t.Errorf("got %+v", run.Usage)
	}
}

func TestUsedUpPlanSaysWhenItResets(t *testing.T) {
	reset := time.Now().Add(time.Hour).Truncate(time.Second)
	limits := fmt.Sprintf(`{"method": "account/rateLimits/updated", "params": {"rateLimits": {
		"primary": {"usedPercent": 100, "resetsAt": %d}, "secondary": {"usedPercent": 40, "resetsAt": %d}}}}`, reset.Unix(), reset.Unix()+9999)
	failed := notify("turn/completed", "", `"turn": {"id": "u", "status": "failed", "error": {"message": "You’ve hit your usage limit.", "codexErrorInfo": "usageLimitExceeded"}}`)
	if failure := replay(t, "t", started+strings.ReplaceAll(limits, "\n", "")+"\n"+failed).Failure(t, turn.ClassRateLimit, "usage limit"); !failure.RetryAt.Equal(reset) {
		t.Errorf("retry at %v, want %v", failure.RetryAt, reset)
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add(started + delta("u", "a", "go") + whole("a", "good") + completed)
	f.Add(started + notify("item/completed", "u", `"item": {"type": "fileChange", "status": "declined"}`) + whole("", "x") + completed)
	f.Fuzz(func(t *testing.T, output string) {
		run := replay(t, "t", output)
		if run.Err != nil && strings.Contains(run.Err.Error(), "panicked") || run.Err == nil && !strings.Contains(run.Trace(), "<message>") {
			t.Errorf("got %q, %v by %s", run.Text, run.Err, run.Trace())
		}
		if failure := (turnError{Message: output, CodexErrorInfo: json.RawMessage(output)}).failure(time.Time{}); failure.Class == "" {
			t.Error("a failure has no class")
		}
	})
}
