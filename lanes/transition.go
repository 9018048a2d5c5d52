package lanes

import (
	"slices"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// These bounds keep an entry well below NATS's message size, however long a turn keeps trying.
const (
	maxAttempts     = 40
	maxFailureBytes = 1500
)

// asideRest keeps a turn from going round and round while the processes disagree on who can run it.
const asideRest = time.Second

// Accept returns a turn's first entry. A pinned agent's turns take that agent's lane.
func Accept(t turn.Turn, plan Plan, op Op, pinned string) Entry {
	t.Attempts = []turn.Attempt{}
	return Entry{Turn: t, Plan: plan, Header: Header{Op: op, Route: Route{Pinned: pinned}}}.Enqueue(Accepted, time.Time{})
}

// Enqueue puts the turn in line for its current candidate.
func (e Entry) Enqueue(kind Kind, notBefore time.Time) Entry {
	e.Header = Header{Kind: kind, Op: e.Op, Route: Route{Pinned: e.Pinned}, NotBefore: notBefore}
	e.Turn.State, e.Turn.Worker = turn.Queued, ""
	if step := len(e.Plan.Failures); step < len(e.Plan.Chain) {
		e.Turn.Model, e.Final = e.Plan.Chain[step], step == len(e.Plan.Chain)-1
		e.Route = e.FullRoute()
	}
	return e
}

// StartAttempt claims the turn for a worker. It keeps the turn's ticket if it takes over from another worker.
func (e Entry) StartAttempt(holder, claim string, attempt turn.Attempt) Entry {
	if e.Waiting() {
		e.Ticket = e.Seq
	}
	e.Kind, e.Holder, e.Claim, e.Fence, e.NotBefore = Started, holder, claim, 0, time.Time{}
	e.Awaits, attempt.Model = nil, e.Turn.Model
	e.Turn.State, e.Turn.Worker = turn.Running, attempt.Worker
	if e.Turn.StartedAt.IsZero() {
		e.Turn.StartedAt = attempt.StartedAt
	}
	return e.withAttempt(attempt)
}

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
	return e.AmendAttempt(func(attempt *turn.Attempt) { attempt.Error, attempt.FinishedAt = failure, now })
}

func (e Entry) mayHaveActed() bool {
	return e.Kind == Started && e.Turn.Attempts[len(e.Turn.Attempts)-1].SideEffects
}

func (e Entry) Finish(state turn.State, failure *turn.Failure, now time.Time) Entry {
	e.Header = Header{Kind: Finished, Op: e.Op, Route: e.Route, State: state}
	e.Turn.State, e.Turn.Error, e.Turn.FinishedAt = state, failure, now
	e.Plan.Failures, e.Plan.Cooling, e.Receipt = nil, nil, ""
	if e.Conversation == nil {
		e.Conversation = e.unansweredAddition()
	}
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
	return e
}

// interrupt fails a turn that must not run twice.
func (e Entry) interrupt(cause string, now time.Time) Entry {
	failure := turn.Fail(turn.ClassInterrupted, "%s; the attempt may have had side effects, so check them, then run: turnpike replay %s", cause, e.Turn.ID)
	return e.Finish(turn.Failed, failure, now)
}

// Crash ends the attempt of a worker that is gone. Unless the result is finished, the turn may run again.
func (e Entry) Crash(limit int, now time.Time) Entry {
	failure := turn.Fail(turn.ClassInterrupted, "worker %s was lost during the attempt", e.Turn.Worker)
	e = e.EndAttempt(failure, now)
	e.Claim = ""
	e.Plan.Crashes++
	switch {
	case e.Cancel:
		return e.Finish(turn.Cancelled, nil, now)
	case e.mayHaveActed():
		return e.interrupt(failure.Message, now)
	case e.Plan.Crashes >= limit:
		return e.Finish(turn.Failed, turn.Fail(turn.ClassInterrupted, "%d attempts crashed, which is the limit (TURNPIKE_MAX_CRASHES)", e.Plan.Crashes), now)
	default:
		return e
	}
}

// HandBack returns the turn of a worker that is stopping, at no cost to the turn.
func (e Entry) HandBack(now time.Time) Entry {
	if e.mayHaveActed() {
		failure := turn.Fail(turn.ClassInterrupted, "worker %s was stopped during the attempt", e.Turn.Worker)
		return e.EndAttempt(failure, now).interrupt(failure.Message, now)
	}
	e.Turn.Attempts = e.Turn.Attempts[:len(e.Turn.Attempts)-1]
	return e.Enqueue(Requeued, time.Time{})
}

// DescribeWait says in words why a requeued entry's turn waits.
func (e Entry) DescribeWait() string {
	text := "waiting to try " + e.Turn.Model
	if !e.NotBefore.IsZero() {
		text += " again at " + e.NotBefore.UTC().Format(time.RFC3339)
	}
	if count := len(e.Turn.Attempts); count > 0 && e.Turn.Attempts[count-1].Error != nil {
		failed := e.Turn.Attempts[count-1]
		text += ", after " + string(failed.Error.Class) + " on " + failed.Model
	}
	return text
}

// SetAside takes a waiting turn off its lane, because no worker that can run it has a free slot.
func (e Entry) SetAside(now time.Time) Entry {
	var notBefore time.Time
	if e.Aside {
		notBefore = now.Add(asideRest)
	}
	e = e.Enqueue(Requeued, notBefore)
	e.Aside = true
	return e
}
