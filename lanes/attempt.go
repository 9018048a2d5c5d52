package lanes

import (
	"context"
	"errors"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// attempt runs a claimed turn and commits what came of it. claimed is the entry that the claim followed.
func (h *handling) attempt(tenure context.Context, started, claimed Entry, memory Memory, trial trial) verdict {
	log := About(h.Log, started.Turn.ID).With().Str("model", started.Turn.Model).Logger()
	defer context.AfterFunc(tenure, func() { h.cancel(errLeaseLost) })()
	if started.Cancel {
		h.cancel(errCancelled)
	}
	events := &emitter{log: h.Store, id: started.Turn.ID, cursor: turn.Cursor{Fence: started.Fence}}
	events.emit(started.AttemptEvent())
	// A claim that had to wait out an outage is handed back unrun.
	report, stopped := Report{Setback: &Setback{AllToolsReported: true}}, errLeaseLost
	if h.lease.current(); tenure.Err() == nil {
		report = h.Runner.Run(h.ctx, started, claimed, memory, events.emit)
		if report.Released != nil {
			defer func() { <-report.Released }()
		}
		if h.lease.current(); report.Setback != nil && tenure.Err() != nil {
			events.flush()
			log.Warn().Msg("the lease ran out, so the attempt was killed; the turn will be taken over")
			return leave
		}
		stopped = context.Cause(h.ctx)
	}
	if report.Setback == nil {
		h.cooldowns.succeed(trial, time.Now())
		if len(trial.probes) > 0 {
			h.announce()
		}
	} else if stopped == nil {
		h.learnFrom(started.withToolUse(report, events), trial, report.Setback)
	} else if !errors.Is(stopped, errLeaseLost) {
		report.Setback.Killed = true
	}
	cargo := &Cargo{Text: report.Text, Chunk: report.Chunk}
	last, err := update(h.storing, h.Store, started, func(last Entry) (Entry, *Cargo, bool) {
		if last.Kind != Started || last.Claim != started.Claim {
			return last, nil, false
		}
		return h.conclude(last, report, events, stopped), cargo, true
	})
	events.flush()
	switch {
	case errors.Is(err, ErrAbsent):
		return spent
	case err != nil:
		log.Error().Err(err).Msg("could not store the attempt's result; the turn will be taken over")
		return leave
	case !h.delivery.spentBy(last):
		log.Warn().Msg("another worker took the turn over, so this attempt does not count")
		return leave
	case last.Claim != started.Claim || last.Fence != started.Fence:
		return spent
	}

	if last.State == turn.Succeeded && report.Committed != nil {
		report.Committed()
	}
	if last.Kind == Finished {
		events.publish(last.Done(report.Text))
	} else {
		events.publish(turn.Event{Type: turn.EventStatus, Text: last.Requeue()})
	}
	if report.Setback != nil && stopped == nil {
		log.Warn().Str("class", string(report.Setback.Class)).Str("state", string(last.Turn.State)).Msg("attempt failed")
	} else {
		log.Debug().Str("state", string(last.Turn.State)).Msg("attempt ended")
	}
	return spent
}

// withToolUse records what the running attempt did, or may have done.
func (e Entry) withToolUse(report Report, events *emitter) Entry {
	tools, acted := events.toolUse()
	setback := report.Setback
	return e.amendAttempt(func(attempt *turn.Attempt) {
		// Without proof of what it did, an attempt is judged by what it was able to do.
		unproved := setback != nil && !setback.AllToolsReported && (attempt.SideEffects || setback.Unsafe)
		attempt.Tools, attempt.SideEffects = tools, acted || unproved
	})
}

// conclude returns the entry that ends the attempt. stopped is why the worker cut the run short, if it did.
func (h *handling) conclude(last Entry, report Report, events *emitter, stopped error) Entry {
	now := time.Now()
	last = last.withToolUse(report, events)
	switch {
	case report.Setback == nil:
		last.Turn.Session, last.Turn.Usage = report.Session, report.Usage
		last.Memory, last.Previous, last.LastMessageAt = report.Memory, report.Previous, report.LastMessageAt
		return last.endAttempt(nil, now).finish(turn.Succeeded, nil, now)
	case last.Cancel:
		return last.endAttempt(nil, now).finish(turn.Cancelled, nil, now)
	case stopped != nil:
		return last.handBack(now)
	default:
		return last.setBack(*report.Setback, h.Crashes, now)
	}
}

// learnFrom starts the cooldown that a setback calls for. If that, or anything else, has left this worker unable to
// run the turn, it tells the fleet before the turn moves on.
func (h *handling) learnFrom(started Entry, trial trial, setback *Setback) {
	if started.triesAgain(*setback) {
		return
	}
	var until time.Time
	until, setback.cooling = h.cooldowns.strike(trial, *setback, time.Now())
	if !setback.cooling && !setback.Unsafe && setback.Class != turn.ClassUnavailable {
		return
	}
	if setback.RetryAt.Before(until) {
		setback.RetryAt = until
	}
	h.announce()
	if !h.Fleet.ready(h.Self.ID, trial.route) {
		setback.otherLogins = len(h.Fleet.Outlook(trial.route).Logins)
	}
}

// Requeue says in words why a requeued entry's turn waits.
func (e Entry) Requeue() string {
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
