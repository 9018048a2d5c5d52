package lanes

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnpike/turnpike/turn"
)

func startedEntry() Entry {
	accepted := Accept(turn.Turn{ID: "a.b.c"}, Plan{Chain: []string{"p/m"}}, "", "").Placed(1)
	return accepted.StartAttempt("holder", "claim", turn.Attempt{Worker: "w"}).Placed(2)
}

func TestNoQuestionOutlivesItsAttempt(t *testing.T) {
	t.Parallel()
	asking, now := startedEntry().Ask(turn.Approval{ID: "q"}, nil), time.Now()
	for name, next := range map[string]Entry{
		"cancel": asking.RequestCancel(now), "crash": asking.Crash(3, now), "hand-back": asking.HandBack(now),
		"success": asking.Succeed(Answer{}, now), "failure": asking.AfterFailure(AttemptFailure{}, 3, now),
		"loss": asking.FailAsLost(now),
	} {
		_, answerable := next.Settle("q", turn.ApprovalAllowed, "a", "")
		if answerable || next.Asking || next.Turn.Approvals[0].State != turn.ApprovalExpired {
			t.Errorf("after a %s, the approvals are %+v", name, next.Turn.Approvals)
		}
	}
	if !asking.Asking || len(asking.Turn.PendingApprovals()) != 1 {
		t.Errorf("a transition changed the entry that it was made from: %+v", asking)
	}
}

func TestAnEntryStaysSmallWhateverItsAttemptsDo(t *testing.T) {
	t.Parallel()
	const limit = 400 << 10
	escaped := func(bytes int) string { return strings.Repeat("\x01", bytes) }
	call := turn.Tool{ID: escaped(120), Name: escaped(120), Input: escaped(2000), Output: escaped(2000)}
	calls := slices.Repeat([]turn.Tool{call}, 32)
	e := startedEntry()
	for round := range maxAttempts + 5 {
		var awaited []string
		for index := range 8 {
			id, input := fmt.Sprint(round, "-", index), escaped(MaxOpenQuestionBytes/8/6)
			e = e.Ask(turn.Approval{ID: id, Tool: "Bash", Input: input}, awaited)
			awaited = append(awaited, id)
			if asked, _ := e.Turn.Approval(awaited[0]); asked.Input != input {
				t.Fatalf("an awaited approval was changed to %.100v", asked)
			}
			e, _ = e.Settle(id, turn.ApprovalDenied, "a", escaped(turn.MaxReasonBytes))
		}
		if encoded, _ := json.Marshal(e); len(encoded) > limit {
			t.Fatalf("after %d attempts, the entry has %d bytes", round, len(encoded))
		}
		e = e.WithTools(calls).EndAttempt(&turn.Failure{Message: clipFailure(escaped(9000))}, time.Now())
		if latest := e.Turn.Attempts[len(e.Turn.Attempts)-1]; len(latest.Tools) != len(calls) {
			t.Fatalf("the latest attempt kept %d calls", len(latest.Tools))
		}
		e = e.Enqueue(Requeued, time.Time{}).StartAttempt("holder", "claim", turn.Attempt{Worker: "w"})
	}
}
