package lanes

import (
	"slices"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// maxAttempts keeps an entry well below NATS's message size, however long a turn keeps trying.
const maxAttempts = 40

// attemptEnded is the reason of an approval that was still pending when its attempt ended.
const attemptEnded = "the attempt ended first"

// asideDelay is the wait of a turn that is set aside twice in a row. Without it, the turn would go on and off its lane
// in a tight loop while the scheduler and the workers disagree on who can run it.
const asideDelay = time.Second

// Accept returns a turn's first entry. A pinned agent's turns take that agent's lane.
func Accept(t turn.Turn, plan Plan, op Op, pinned string) Entry {
	t.Attempts = []turn.Attempt{}
	first := Entry{Turn: t, Plan: plan, Header: Header{Op: op, Route: Route{Pinned: pinned}}}
	return first.Enqueue(Accepted, time.Time{})
}

// Enqueue puts the turn in line for its current candidate.
func (e Entry) Enqueue(kind Kind, notBefore time.Time) Entry {
	e = e.endQuestions(attemptEnded)
	kept := Route{Pinned: e.Pinned, Needs: e.Needs}
	e.Header = Header{Kind: kind, Op: e.Op, Route: kept, NotBefore: notBefore, Charge: e.Charge}
	e.Batch = e.Turn.Priority == turn.PriorityBatch
	e.Turn.State = turn.Queued
	e.Turn.Worker = ""
	step := len(e.Plan.Failures)
	if step < len(e.Plan.Chain) {
		e.Turn.Model = e.Plan.Chain[step]
		e.Final = step == len(e.Plan.Chain)-1
		e.Route = e.FullRoute()
	}
	return e
}

// StartAttempt claims the turn for a worker. It keeps the turn's ticket if it takes over from another worker.
func (e Entry) StartAttempt(holder, claim string, attempt turn.Attempt) Entry {
	if e.Waiting() {
		e.Ticket = e.Seq
	}
	e.Kind = Started
	e.Holder = holder
	e.Claim = claim
	e.Fence = 0 // Placed sets it.
	e.NotBefore = time.Time{}
	e.Awaits = nil
	e.AwaitsWorkspace = false
	e.Turn.State = turn.Running
	e.Turn.Worker = attempt.Worker
	attempt.Model = e.Turn.Model
	if e.Turn.StartedAt.IsZero() {
		e.Turn.StartedAt = attempt.StartedAt
	}
	return e.withAttempt(attempt)
}

// withAttempt adds an attempt. Past the bound it drops one from the middle, so the first and the latest are kept.
func (e Entry) withAttempt(attempt turn.Attempt) Entry {
	e.Turn.Attempts = append(slices.Clone(e.Turn.Attempts), attempt)
	if len(e.Turn.Attempts) > maxAttempts {
		e.Turn.Attempts = slices.Delete(e.Turn.Attempts, maxAttempts/2, maxAttempts/2+1)
	}
	return e
}

// AmendAttempt changes the running attempt in a copy of the entry.
func (e Entry) AmendAttempt(amend func(*turn.Attempt)) Entry {
	e.Turn.Attempts = slices.Clone(e.Turn.Attempts)
	amend(&e.Turn.Attempts[len(e.Turn.Attempts)-1])
	return e
}

// EndAttempt records how the running attempt ended. A waiting turn gets a skipped attempt instead.
func (e Entry) EndAttempt(failure *turn.Failure, now time.Time) Entry {
	if e.Waiting() {
		e = e.withAttempt(turn.Attempt{Model: e.Turn.Model})
	}
	return e.endQuestions(attemptEnded).AmendAttempt(func(attempt *turn.Attempt) {
		attempt.Error = failure
		attempt.FinishedAt = now
	})
}

func (e Entry) mayHaveActed() bool {
	return e.Kind == Started && e.Turn.Attempts[len(e.Turn.Attempts)-1].SideEffects
}

// Answer is what a successful attempt commits. Text, Calls and Chunk go into the finished entry's Payload, and the rest
// into the entry itself, whose fields of the same names explain them.
type Answer struct {
	Text          string
	LastMessageAt int
	Calls         []turn.ToolCall
	StopReason    turn.StopReason
	StopText      string
	Ignored       []turn.Option
	Usage         turn.Usage
	Session       *turn.Session
	Chunk         []byte
	// Conversation is nil if the turn leaves its conversation as it was.
	Conversation *ConversationState
	Previous     turn.ID
	Unfinished   []turn.ID
}

// Succeed finishes a started turn with its answer, even if a request to cancel it has come in the meantime.
func (e Entry) Succeed(answer Answer, now time.Time) Entry {
	e.LastMessageAt = answer.LastMessageAt
	e.Turn.StopReason, e.Turn.StopText = answer.StopReason, answer.StopText
	e.Turn.Ignored = answer.Ignored
	e.Turn.Usage = answer.Usage
	e.Turn.Session = answer.Session
	e.Conversation = answer.Conversation
	e.Previous = answer.Previous
	e.Unfinished = answer.Unfinished
	return e.EndAttempt(nil, now).Finish(turn.Succeeded, nil, now)
}

// finishCancelled ends an attempt that gave no answer after its turn was asked to stop.
func (e Entry) finishCancelled(now time.Time) Entry {
	return e.EndAttempt(nil, now).Finish(turn.Cancelled, nil, now)
}

// Finish ends the turn for good. failure is nil unless the state is turn.Failed.
func (e Entry) Finish(state turn.State, failure *turn.Failure, now time.Time) Entry {
	e = e.endQuestions(attemptEnded)
	e.Header = Header{Kind: Finished, Op: e.Op, Route: e.Route, State: state, Charge: e.Charge}
	e.Turn.State = state
	e.Turn.Error = failure
	e.Turn.FinishedAt = now
	e.Charge = e.FinalCharge()
	e.Plan.Failures, e.Plan.Cooling = nil, nil
	e.Receipt = ""
	if e.Conversation == nil {
		e.Conversation = e.unansweredAddition()
	}
	e.Plan.Start = nil
	if failure != nil {
		e.Class = failure.Class
	}
	return e
}

// RequestCancel finishes a waiting turn, and asks the holder of a running one to.
func (e Entry) RequestCancel(now time.Time) Entry {
	if e.Waiting() {
		return e.Finish(turn.Cancelled, nil, now)
	}
	e.Cancel = true
	return e.endQuestions("the turn was cancelled")
}

// interrupt fails a turn that must not run twice.
func (e Entry) interrupt(cause string, now time.Time) Entry {
	failure := turn.Fail(turn.ClassInterrupted,
		"%s; the attempt may have had side effects, so check them, then run: turnpike replay %s", cause, e.Turn.ID)
	return e.Finish(turn.Failed, failure, now)
}

// Crash ends the attempt of a worker that is gone. Unless the result is finished, the turn may run again.
func (e Entry) Crash(limit int, now time.Time) Entry {
	failure := turn.Fail(turn.ClassInterrupted, "worker %s was lost during the attempt", e.Turn.Worker)
	if len(e.Turn.PendingApprovals()) > 0 {
		failure.Message += ", and what waited for an approval did not run"
	}
	e = e.EndAttempt(failure, now)
	e.Claim = ""
	e.Plan.Crashes++
	switch {
	case e.Cancel:
		return e.Finish(turn.Cancelled, nil, now)
	case e.mayHaveActed():
		return e.interrupt(failure.Message, now)
	case e.Plan.Crashes >= limit:
		return e.Finish(turn.Failed, turn.Fail(turn.ClassInterrupted,
			"%d attempts crashed, which is the limit (TURNPIKE_MAX_CRASHES)", e.Plan.Crashes), now)
	default:
		return e
	}
}

// HandBack ends an attempt that its worker cut short. The turn is queued again as if the attempt had not been made,
// unless it was cancelled or may have had side effects.
func (e Entry) HandBack(now time.Time) Entry {
	if e.Cancel {
		return e.finishCancelled(now)
	}
	if e.mayHaveActed() {
		failure := turn.Fail(turn.ClassInterrupted, "worker %s was stopped during the attempt", e.Turn.Worker)
		return e.EndAttempt(failure, now).interrupt(failure.Message, now)
	}
	e.Turn.Attempts = e.Turn.Attempts[:len(e.Turn.Attempts)-1]
	return e.Enqueue(Requeued, time.Time{})
}

// DescribeWait says in words why a requeued entry's turn waits.
func (e Entry) DescribeWait() string {
	if e.AwaitsWorkspace {
		return "waiting for the workspace of agent " + e.Turn.Agent + ", in which another turn is working"
	}
	text := "waiting to try " + e.Turn.Model
	if !e.NotBefore.IsZero() {
		text += " again at " + e.NotBefore.UTC().Format(time.RFC3339)
	}
	count := len(e.Turn.Attempts)
	if count > 0 && e.Turn.Attempts[count-1].Error != nil {
		failed := e.Turn.Attempts[count-1]
		text += ", after " + string(failed.Error.Class) + " on " + failed.Model
	}
	return text
}

// SetAside takes a waiting turn off its lane, because no worker that can run it has a free slot.
func (e Entry) SetAside(now time.Time) Entry {
	var notBefore time.Time
	if e.Aside {
		notBefore = now.Add(asideDelay)
	}
	e = e.Enqueue(Requeued, notBefore)
	e.Aside = true
	return e
}
