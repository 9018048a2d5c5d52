package lanes

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/turnpike/turnpike/turn"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestTurnAlwaysEndsAndNeverRunsAgainAfterSideEffects(t *testing.T) {
	t.Parallel()
	const crashLimit = 3
	rapid.Check(t, func(t *rapid.T) {
		now := time.Unix(1e9, 0)
		chain := []string{"a/m", "b/m", "c/m"}[:rapid.IntRange(1, 3).Draw(t, "candidates")]
		retryWindow := time.Duration(rapid.IntRange(0, 600).Draw(t, "retry window")) * time.Second
		entry := Accept(turn.Turn{ID: "t"}, Plan{Chain: chain, RetryWindow: retryWindow}, "", "").Placed(1)
		for step := uint64(2); entry.Kind != Finished; step += 2 {
			provider, _ := turn.SplitModel(entry.Turn.Model)
			if step > 2000 || entry.Check() != nil || provider != entry.Provider {
				t.Fatalf("at step %d the entry is %+v", step, entry)
			}
			if entry.NotBefore.After(entry.Plan.RetryUntil) {
				t.Fatalf("a round starts at %v, past %v", entry.NotBefore, entry.Plan.RetryUntil)
			}
			if entry.NotBefore.After(now) {
				now = entry.NotBefore
			}
			acted := rapid.IntRange(0, 9).Draw(t, "acted") == 0
			entry = entry.StartAttempt("worker", "claim", turn.Attempt{Worker: "w", SideEffects: acted}).Placed(step)
			switch rapid.IntRange(0, 9).Draw(t, "ending") {
			case 0:
				entry = entry.Crash(crashLimit, now)
				if entry.Kind != Finished {
					entry = entry.Enqueue(Requeued, time.Time{})
				}
			case 1:
				entry = entry.HandBack(now)
			default:
				classes := append(turn.Classes(), turn.ClassOverloaded, turn.ClassRateLimit)
				class := rapid.SampledFrom(classes).Draw(t, "class")
				entry = entry.AfterFailure(AttemptFailure{
					Failure:     turn.Failure{Class: class, Message: strings.Repeat("<", 5000)},
					Killed:      rapid.Bool().Draw(t, "killed"),
					TryAgain:    rapid.Bool().Draw(t, "race"),
					Fresh:       rapid.SampledFrom([]turn.SessionReason{"", turn.ReasonExpired}).Draw(t, "fresh"),
					OtherLogins: rapid.IntRange(0, 1).Draw(t, "logins"),
				}, crashLimit, now)
			}
			entry = entry.Placed(step + 1)
			if acted && entry.Class != turn.ClassInterrupted {
				t.Fatalf("after side effects the entry is %+v", entry.Header)
			}
		}
		stored, err := json.Marshal(entry)
		if err != nil || len(stored) > turn.PieceBytes || entry.State != turn.Failed || entry.Turn.Error == nil {
			t.Fatalf("the last entry is %+v, %d bytes: %v", entry.Header, len(stored), err)
		}
	})
}

func TestRoundIsRepeatedOnlyForTransientFailuresWithinTheRetryWindow(t *testing.T) {
	t.Parallel()
	now := time.Unix(1e9, 0)
	limited := turn.Failure{Class: turn.ClassRateLimit, RetryAt: now.Add(time.Minute)}
	limitedLong := turn.Failure{Class: turn.ClassRateLimit, RetryAt: now.Add(time.Hour)}
	for name, round := range map[string]struct {
		failures []turn.Failure
		again    bool
		at       time.Time
	}{
		"the earliest reset": {[]turn.Failure{limitedLong, limited}, true, limited.RetryAt},
		"backoff":            {[]turn.Failure{limited, {Class: turn.ClassOverloaded}}, true, now.Add(firstBackoff)},
		"one is not offered": {[]turn.Failure{{Class: turn.ClassUnavailable}, limited}, true, limited.RetryAt},
		"one is lasting":     {[]turn.Failure{limited, {Class: turn.ClassAuth}}, false, limited.RetryAt},
		"beyond the window":  {[]turn.Failure{limitedLong, {Class: turn.ClassUnavailable}}, false, now.Add(time.Hour)},
	} {
		entry := Accept(turn.Turn{}, Plan{Chain: []string{"a/m", "b/m"}, RetryWindow: 10 * time.Minute}, "", "")
		for _, failure := range round.failures {
			entry = entry.AfterFailure(AttemptFailure{Failure: failure}, 3, now)
		}
		waits := entry.Waiting() && entry.Provider == "a" && entry.NotBefore.Equal(round.at)
		failed := entry.State == turn.Failed && entry.Turn.Error.RetryAt.Equal(round.at)
		if round.again && !waits || !round.again && !failed {
			t.Errorf("%s: the entry is %+v, with the error %v", name, entry.Header, entry.Turn.Error)
		}
	}
}

func TestOnlyAFirstRaceThatDidNotActIsTriedAgain(t *testing.T) {
	t.Parallel()
	race := AttemptFailure{Failure: turn.Failure{Class: turn.ClassAuth}, TryAgain: true}
	invalid := AttemptFailure{Failure: turn.Failure{Class: turn.ClassInvalid}, TryAgain: true, Killed: true}
	for name, test := range map[string]struct {
		failed   AttemptFailure
		acted    bool
		attempts int
	}{
		"a race":       {failed: race, attempts: 2},
		"after acting": {failed: race, acted: true, attempts: 1},
		"invalid":      {failed: invalid, attempts: 1},
	} {
		entry := Accept(turn.Turn{}, Plan{Chain: []string{"p/m"}, RetryWindow: time.Hour}, "", "")
		for entry.Kind != Finished && entry.NotBefore.IsZero() {
			entry = entry.StartAttempt("w", "claim", turn.Attempt{SideEffects: test.acted}).
				AfterFailure(test.failed, 3, time.Now())
		}
		if entry.Kind != Finished || len(entry.Turn.Attempts) != test.attempts {
			t.Errorf("%s: after %d attempts the header is %+v", name, len(entry.Turn.Attempts), entry.Header)
		}
	}
}
