package claimer

import (
	"context"
	"time"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/internal/logs"
	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/turn"
)

// Claim is a turn that this worker has claimed for one attempt. The Executor reports the attempt's events to it, and
// then calls either Succeed or Fail, once.
type Claim struct {
	// Started is the entry that records the claim, and Before is the turn's entry before that one.
	Started, Before lanes.Entry
	// Conversation is the state that the conversation's earlier turns left.
	Conversation lanes.ConversationState
	// Workspace is the AttemptPlan's. The attempt has it to itself, unless WorkspaceErr says why not.
	Workspace    string
	WorkspaceErr error

	claimer *claimer
	ticket  *activeTicket
	// term is the term of the worker's lease in which the turn was claimed.
	term      context.Context
	admission fleet.Attempt
	log       zerolog.Logger
	events    *emitter
	began     time.Time

	// The commit sets the rest. lastEvent is nil unless the attempt's own result reached the log.
	reply     laneReply
	lastEvent *turn.Event
}

// runAttempt has the executor make the claimed attempt, and tells the turn's watchers how it ended.
func (c *claimer) runAttempt(claim *Claim) laneReply {
	started, ticket := claim.Started, claim.ticket
	claim.began = time.Now()
	claim.log = logs.ForTurn(c.log, started.Turn.ID).With().Str("model", started.Turn.Model).Logger()
	claim.events = &emitter{
		publisher: &c.publisher, log: c.store, id: started.Turn.ID, cursor: turn.Cursor{Fence: started.Fence},
	}
	stopWatchingLease := context.AfterFunc(claim.term, func() { ticket.cancel(errLeaseLost) })
	defer stopWatchingLease()
	if started.Cancel {
		ticket.cancel(errCancelled)
	}
	claim.Emit(started.AttemptEvent())

	var released <-chan struct{}
	if c.lease.hasEnded(claim.term) {
		// Writing the claim had to wait out an outage, so the turn is handed back without being run.
		claim.commitStopped(lanes.AttemptFailure{AllToolsReported: true})
	} else {
		released = c.executor.Execute(ticket.ctx, claim)
	}

	claim.events.flush()
	if claim.lastEvent != nil {
		claim.events.publish(*claim.lastEvent)
	}
	if released != nil {
		<-released
	}
	return claim.reply
}

// Emit sends an event of the attempt to the turn's watchers. It does not block.
func (c *Claim) Emit(event turn.Event) { c.events.emit(event) }

// Now returns the time by the store's clock, which all stored times go by.
func (c *Claim) Now() time.Time { return c.claimer.now() }

// Succeed commits the attempt's answer, and reports whether that is now the turn's answer in the log. It is not if
// another worker has taken the turn over.
func (c *Claim) Succeed(answer lanes.Answer) (committed bool) {
	c.ticket.questions.end()
	c.claimer.cooldowns.RecordSuccess(c.admission, c.Now())
	if len(c.admission.Probes) > 0 {
		c.claimer.announce(c.claimer.storing)
	}
	payload := &lanes.Payload{Text: answer.Text, Calls: answer.Calls, Chunk: answer.Chunk}
	last, committed := c.commit(payload, func(last lanes.Entry) lanes.Entry {
		return c.withToolUse(last, nil).Succeed(answer, c.Now())
	})
	return committed && last.State == turn.Succeeded
}

// Fail commits an attempt that gave no answer. The turn is then queued again or finished.
func (c *Claim) Fail(failure lanes.AttemptFailure) {
	c.ticket.questions.end()
	if c.claimer.lease.hasEnded(c.term) {
		c.log.Warn().Msg("the lease ran out, so the attempt was killed; the turn will be taken over")
		return
	}
	if c.ticket.ctx.Err() != nil {
		c.commitStopped(failure)
		return
	}
	if failure.HostFault {
		// The fleet must hear that this worker has withdrawn before the turn is queued again.
		c.claimer.announce(c.claimer.storing)
	} else {
		c.startCooldown(&failure)
	}
	last, committed := c.commit(&lanes.Payload{}, func(last lanes.Entry) lanes.Entry {
		return c.withToolUse(last, &failure).AfterFailure(failure, c.claimer.crashLimit, c.Now())
	})
	if committed {
		c.log.Warn().Str("class", string(failure.Class)).Str("state", string(last.Turn.State)).Msg("attempt failed")
	}
}

// commitStopped commits an attempt that the worker itself cut short, which says nothing against the model.
func (c *Claim) commitStopped(failure lanes.AttemptFailure) {
	c.commit(&lanes.Payload{}, func(last lanes.Entry) lanes.Entry {
		return c.withToolUse(last, &failure).HandBack(c.Now())
	})
}

// commit appends the entry that ends the attempt, which end makes from the turn's last one. It reports whether the
// turn was still this attempt's to end.
func (c *Claim) commit(payload *lanes.Payload, end func(last lanes.Entry) lanes.Entry) (_ lanes.Entry, committed bool) {
	ctx, store := c.claimer.storing, c.claimer.store
	last, err := c.lastKnown(ctx)
	if err == nil {
		last, err = lanes.Update(ctx, store, last, func(last lanes.Entry) (lanes.Entry, *lanes.Payload, bool) {
			if !c.holds(last) {
				return last, nil, false
			}
			return end(last), payload, true
		})
	}
	switch {
	case c.ticket.spent(last, err):
		c.reply = acknowledge
	case err != nil:
		c.log.Error().Err(err).Msg("could not store the attempt's result; the turn will be taken over")
		return last, false
	default:
		c.log.Warn().Msg("another worker took the turn over, so this attempt does not count")
		return last, false
	}
	if err != nil || last.Claim != c.Started.Claim || last.Fence != c.Started.Fence {
		return last, false
	}
	if last.Kind == lanes.Finished {
		c.lastEvent = new(last.Done(payload.Text, payload.Calls...))
	} else {
		c.lastEvent = &turn.Event{Type: turn.EventStatus, Text: last.DescribeWait()}
	}
	c.log.Debug().Str("state", string(last.Turn.State)).Msg("attempt ended")
	return last, true
}

// lastKnown returns the entry that the result is to follow. The store may have been restored during the attempt, and
// another worker's claim may then have the very sequence of this one, which the compare-and-set cannot tell. So the
// turn is read again, unless the attempt was too short for a restore.
func (c *Claim) lastKnown(ctx context.Context) (lanes.Entry, error) {
	const quickestRestore = 100 * time.Millisecond
	// The wall clock, unlike the monotonic one, goes on while the host sleeps.
	if time.Since(c.began.Round(0)).Abs() < quickestRestore {
		return c.Started, nil
	}
	return c.readLast(ctx)
}

func (c *Claim) readLast(ctx context.Context) (lanes.Entry, error) {
	return retry.Value(ctx, func() (lanes.Entry, error) { return c.claimer.store.Last(ctx, c.Started.Turn.ID) })
}

// holds reports whether a turn's last entry says that this attempt is running.
func (c *Claim) holds(last lanes.Entry) bool {
	return last.Kind == lanes.Started && last.Claim == c.Started.Claim
}

// withToolUse records in an entry what the attempt did, or may have done. failure is nil for a success.
func (c *Claim) withToolUse(entry lanes.Entry, failure *lanes.AttemptFailure) lanes.Entry {
	if failure != nil {
		entry = entry.Spend(failure.Usage, c.Now())
	}
	tools, acted := c.events.toolUse()
	return entry.WithTools(tools).AmendAttempt(func(attempt *turn.Attempt) {
		// Without proof of what it did, a failed attempt is judged by what it was able to do.
		unproved := failure != nil && !failure.AllToolsReported
		mayHaveActed := unproved && (attempt.SideEffects || failure.Unsafe)
		attempt.SideEffects = acted || mayHaveActed
	})
}

// startCooldown starts the cooldown that a failure calls for, if any, and notes that in the failure. If the failure
// has left this worker unable to run the turn, the fleet is told before the turn is queued again.
func (c *Claim) startCooldown(failure *lanes.AttemptFailure) {
	if c.withToolUse(c.Started, failure).TriesAgain(*failure) {
		return
	}
	claimer, route := c.claimer, c.admission.Route
	until, cooling := claimer.cooldowns.RecordFailure(c.admission, *failure, c.Now())
	failure.Cooling = cooling
	if !cooling && !failure.Unsafe && failure.Class != turn.ClassUnavailable {
		return
	}
	if failure.RetryAt.Before(until) {
		failure.RetryAt = until
	}
	claimer.announce(claimer.storing)
	if !claimer.fleet.Ready(claimer.self.ID, route) {
		failure.OtherLogins = len(claimer.fleet.Availability(route).Logins)
	}
}
