package lanes

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/turnpike/turnpike/turn"
)

const (
	firstBackoff   = time.Second
	longestBackoff = time.Minute
	// maxHostFaults stops a turn that itself fills the disk of every worker that runs it.
	maxHostFaults = 20
)

// AttemptFailure is an attempt that gave no answer.
type AttemptFailure struct {
	turn.Failure
	// Usage is what the CLI or the API had reported by then.
	Usage turn.Usage
	// Killed says that the attempt was cut off, or died.
	Killed bool
	// Answered says that the attempt ran to its end, and that its answer was turned down.
	Answered bool
	// HostFault says that the worker's host is to blame, and that the worker has withdrawn.
	HostFault bool
	// AllToolsReported says that the attempt provably made no tool call beyond those in its events.
	AllToolsReported bool
	// TryAgain says that a race may have caused the failure. A turn's first such failure is retried with no cooldown.
	TryAgain bool
	// WholeLogin says that a rate limit covers all of the login's models.
	WholeLogin bool
	// Model is set for a rate limit.
	Model ModelNames
	// Unsafe says that the CLI had a tool on which the policy turns off.
	Unsafe bool
	// Fresh, if set, is why the candidate deserves another attempt in a new session.
	Fresh turn.SessionReason
	// Session is the Fence of the binding that the attempt resumed, or 0.
	Session uint64
	// OtherLogins counts the provider's other logins that could take the turn.
	OtherLogins int
	// Cooling says that a cooldown holds the candidate back.
	Cooling bool
}

// crashed reports whether the attempt died by accident. One that the worker killed on purpose, as for a timeout, would
// end the same way if it ran again.
func (f AttemptFailure) crashed() bool {
	deliberate := []turn.Class{turn.ClassTimeout, turn.ClassFormat, turn.ClassInvalid}
	return f.Killed && !f.Unsafe && !slices.Contains(deliberate, f.Class)
}

// TriesAgain reports whether a failure gets the turn's one retry of a failure that may have been a race.
func (e Entry) TriesAgain(failed AttemptFailure) bool {
	return failed.TryAgain && failed.Class != turn.ClassInvalid && !e.Plan.TriedAgain && !e.mayHaveActed()
}

// AfterFailure decides what follows a failed or skipped attempt: the same candidate again, the next candidate, another
// round, or the end of the turn.
func (e Entry) AfterFailure(failed AttemptFailure, crashLimit int, now time.Time) Entry {
	if e.Cancel {
		return e.finishCancelled(now)
	}
	if failed.HostFault && !e.mayHaveActed() && e.Plan.HostFaults < maxHostFaults {
		e.Plan.HostFaults++
		return e.HandBack(now)
	}
	failure := failed.Failure
	failure.Message = clipFailure(failure.Message)
	e = e.EndAttempt(&failure, now)
	died := failed.crashed()
	if died {
		e.Plan.Crashes++
	}
	switch {
	case e.mayHaveActed() && failed.Answered:
		return e.Finish(turn.Failed, &failure, now)
	case e.mayHaveActed():
		e = e.interrupt(failure.Message, now)
		// This turn cannot be run again in a new session, so the next one must start it.
		if failed.Fresh != "" && e.Conversation != nil {
			e.Conversation.Restarts = []Restart{{Provider: e.Provider, Session: failed.Session, Reason: failed.Fresh}}
		}
		return e
	case e.TriesAgain(failed):
		e.Plan.TriedAgain = true
		return e.Enqueue(Requeued, time.Time{})
	case failed.Fresh != "" && e.Plan.Fresh == "":
		e.Plan.Fresh = failed.Fresh
		return e.Enqueue(Requeued, time.Time{})
	case failed.OtherLogins > 0 && e.Plan.Logins < maxBindings:
		e.Plan.Logins++
		return e.Enqueue(Requeued, time.Time{})
	case died && e.Plan.Crashes < crashLimit:
		return e.Enqueue(Requeued, time.Time{})
	}
	e.Plan.Failures = append(slices.Clone(e.Plan.Failures), failure)
	e.Plan.Fresh = ""
	e.Plan.Logins = 0
	if failed.Cooling {
		e.Plan.Cooling = append(slices.Clone(e.Plan.Cooling), RouteTo(e.Turn.Model))
	}
	if len(e.Plan.Failures) < len(e.Plan.Chain) {
		return e.Enqueue(Requeued, time.Time{})
	}
	return e.endRound(now)
}

// endRound follows the failure of the last candidate. If every failure was transient, and the earliest time to try
// again lies within the retry window, the turn waits for another round. Otherwise it fails.
func (e Entry) endRound(now time.Time) Entry {
	// A candidate that no worker offers says nothing about whether waiting would help.
	tried := slices.DeleteFunc(slices.Clone(e.Plan.Failures), func(f turn.Failure) bool {
		return f.Class == turn.ClassUnavailable
	})
	failure := turn.Failure{Class: turn.ClassUnavailable, Message: e.Plan.causes()}
	backoff := now.Add(min(firstBackoff<<min(e.Plan.Round, 10), longestBackoff))
	transient := len(tried) > 0
	for index, cause := range tried {
		if index == 0 {
			failure.Class = cause.Class
		}
		transient = transient && cause.Class.Transient()
		retryAt := cause.RetryAt
		if cause.Class.Transient() && !retryAt.After(now) {
			retryAt = backoff
		}
		if !retryAt.IsZero() && (failure.RetryAt.IsZero() || retryAt.Before(failure.RetryAt)) {
			failure.RetryAt = retryAt
		}
	}
	e.Plan.RetryUntil = cmp.Or(e.Plan.RetryUntil, now.Add(e.Plan.RetryWindow))
	if !transient || failure.RetryAt.After(e.Plan.RetryUntil) {
		return e.Finish(turn.Failed, &failure, now)
	}
	cooling := e.Plan.Cooling
	e.Plan.Failures, e.Plan.Cooling = nil, nil
	e.Plan.Round++
	e = e.Enqueue(Requeued, failure.RetryAt)
	e.Awaits = cooling
	return e
}

func (p Plan) causes() string {
	if len(p.Failures) == 1 {
		return p.Failures[0].Message
	}
	causes := make([]string, len(p.Failures))
	for step, failure := range p.Failures {
		causes[step] = p.Chain[step] + ": " + failure.Error()
	}
	return "every model failed. " + strings.Join(causes, "; ")
}
