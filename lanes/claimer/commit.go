package claimer

import (
	"context"
	"errors"
	"time"

	"github.com/turnpike/turnpike/internal/logs"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/turn"
)

// attempt runs a claimed turn and commits what came of it. claimed is the entry that the claim followed.
func (h *ticketRun) attempt(tenure context.Context, started, claimed lanes.Entry, memory lanes.ConversationState, trial fleet.Trial) verdict {
	log := logs.ForTurn(h.Log, started.Turn.ID).With().Str("model", started.Turn.Model).Logger()
	defer context.AfterFunc(tenure, func() { h.cancel(errLeaseLost) })()
	if started.Cancel {
		h.cancel(errCancelled)
	}
	events := &emitter{log: h.Store, id: started.Turn.ID, cursor: turn.Cursor{Fence: started.Fence}}
	events.emit(started.AttemptEvent())
	// A claim that had to wait out an outage is handed back unrun.
	report, stopped := Report{Failure: &lanes.AttemptFailure{AllToolsReported: true}}, errLeaseLost
	if h.lease.current(); tenure.Err() == nil {
		report = h.Executor.Run(h.ctx, started, claimed, memory, events.emit)
		if report.Released != nil {
			defer func() { <-report.Released }()
		}
		if h.lease.current(); report.Failure != nil && tenure.Err() != nil {
			events.flush()
			log.Warn().Msg("the lease ran out, so the attempt was killed; the turn will be taken over")
			return leave
		}
		stopped = context.Cause(h.ctx)
	}
	if report.Failure == nil {
		h.cooldowns.Succeed(trial, time.Now())
		if len(trial.Probes) > 0 {
			h.announce()
		}
	} else if stopped == nil {
		h.learnFrom(withToolUse(started, report, events), trial, report.Failure)
	} else if !errors.Is(stopped, errLeaseLost) {
		report.Failure.Killed = true
	}
	cargo := &lanes.Payload{Text: report.Text, Chunk: report.Chunk}
	last, err := lanes.Update(h.storing, h.Store, started, func(last lanes.Entry) (lanes.Entry, *lanes.Payload, bool) {
		if last.Kind != lanes.Started || last.Claim != started.Claim {
			return last, nil, false
		}
		return h.conclude(last, report, events, stopped), cargo, true
	})
	events.flush()
	switch {
	case errors.Is(err, lanes.ErrAbsent):
		return spent
	case err != nil:
		log.Error().Err(err).Msg("could not store the attempt's result; the turn will be taken over")
		return leave
	case !h.delivery.SpentBy(last):
		log.Warn().Msg("another worker took the turn over, so this attempt does not count")
		return leave
	case last.Claim != started.Claim || last.Fence != started.Fence:
		return spent
	}

	if last.State == turn.Succeeded && report.Committed != nil {
		report.Committed()
	}
	if last.Kind == lanes.Finished {
		events.publish(last.Done(report.Text))
	} else {
		events.publish(turn.Event{Type: turn.EventStatus, Text: last.DescribeWait()})
	}
	if report.Failure != nil && stopped == nil {
		log.Warn().Str("class", string(report.Failure.Class)).Str("state", string(last.Turn.State)).Msg("attempt failed")
	} else {
		log.Debug().Str("state", string(last.Turn.State)).Msg("attempt ended")
	}
	return spent
}

// withToolUse records what the running attempt did, or may have done.
func withToolUse(e lanes.Entry, report Report, events *emitter) lanes.Entry {
	tools, acted := events.toolUse()
	setback := report.Failure
	return e.AmendAttempt(func(attempt *turn.Attempt) {
		// Without proof of what it did, an attempt is judged by what it was able to do.
		unproved := setback != nil && !setback.AllToolsReported && (attempt.SideEffects || setback.Unsafe)
		attempt.Tools, attempt.SideEffects = tools, acted || unproved
	})
}

// conclude returns the entry that ends the attempt. stopped is why the worker cut the run short, if it did.
func (h *ticketRun) conclude(last lanes.Entry, report Report, events *emitter, stopped error) lanes.Entry {
	now := time.Now()
	last = withToolUse(last, report, events)
	switch {
	case report.Failure == nil:
		last.Turn.Session, last.Turn.Usage = report.Session, report.Usage
		last.Conversation, last.Previous, last.LastMessageAt = report.Conversation, report.Previous, report.LastMessageAt
		last.Unfinished = report.Unfinished
		return last.EndAttempt(nil, now).Finish(turn.Succeeded, nil, now)
	case last.Cancel:
		return last.EndAttempt(nil, now).Finish(turn.Cancelled, nil, now)
	case stopped != nil:
		return last.HandBack(now)
	default:
		return last.AfterFailure(*report.Failure, h.Crashes, now)
	}
}

// learnFrom starts the cooldown that a setback calls for. If that, or anything else, has left this worker unable to
// run the turn, it tells the fleet before the turn moves on.
func (h *ticketRun) learnFrom(started lanes.Entry, trial fleet.Trial, setback *lanes.AttemptFailure) {
	if started.TriesAgain(*setback) {
		return
	}
	var until time.Time
	until, setback.Cooling = h.cooldowns.Strike(trial, *setback, time.Now())
	if !setback.Cooling && !setback.Unsafe && setback.Class != turn.ClassUnavailable {
		return
	}
	if setback.RetryAt.Before(until) {
		setback.RetryAt = until
	}
	h.announce()
	if !h.Fleet.Ready(h.Self.ID, trial.Route) {
		setback.OtherLogins = len(h.Fleet.Availability(trial.Route).Logins)
	}
}
