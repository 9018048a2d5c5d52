package claimer

import (
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/turnpike/turnpike/internal/dirlock"
	"github.com/turnpike/turnpike/internal/logs"
	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/turn"
)

// goneCheckInterval is how often a worker that waits out another's lease looks whether that one has left.
const goneCheckInterval = 50 * time.Millisecond

// claimAndRun decides whether this worker runs a ticket's turn. If so, it claims the turn and makes the attempt.
func (c *claimer) claimAndRun(ticket *activeTicket) laneReply {
	last, state, err := c.readTurn(ticket)
	// A dispatcher carries out a turn with an Op itself, and a ticket counts only on the turn's own lane.
	misplaced := err == nil && (last.Op != "" || last.Lane() != ticket.delivery.Lane)
	switch {
	case ticket.spent(last, err) || misplaced:
		return acknowledge
	case errors.Is(err, lanes.ErrNewer):
		logs.ForTurn(c.log, ticket.delivery.Turn).Warn().Err(err).Msg("leaving a turn to a newer worker")
		return returnLater
	case err != nil:
		return c.returnUnread(ticket, err)
	}

	plan := c.executor.PlanAttempt(last, state)
	if last.Kind == lanes.Started {
		if !c.awaitHolderGone(ticket, last.Holder) {
			return noReply
		}
	} else {
		reply, claimable := c.checkWaitingTurn(ticket, last, plan)
		if !claimable {
			return reply
		}
	}
	var workspace *dirlock.Lock
	var workspaceErr error
	if plan.Workspace != "" {
		workspace, workspaceErr = c.lockWorkspace(plan.Workspace, last)
		if errors.Is(workspaceErr, dirlock.ErrHeld) {
			return c.awaitWorkspace(ticket, last, plan.Workspace)
		}
		defer workspace.Release()
	}
	term := c.lease.currentTerm()
	admission := fleet.Attempt{
		Offer: plan.Offer, Route: last.FullRoute(), Account: last.Turn.Account, Lease: c.leaseLength(),
	}
	if !c.admit(&admission, plan) {
		return c.redirect(ticket, last)
	}

	nonce := rand.Text()
	started, err := c.appendStarted(ticket, last, nonce, plan, state.Needs)
	won := err == nil && started.Claim == nonce
	// If the attempt probes a cooldown, the fleet hears of that only now. A dispatcher that heard of it before the
	// claim would take the probe for used, and skip this very turn.
	if len(admission.Probes) > 0 {
		if !won {
			c.cooldowns.ReturnProbes(admission, c.now())
		}
		c.announce(c.storing)
	}
	switch {
	case ticket.spent(started, err):
		return acknowledge
	case !won:
		return noReply
	}
	return c.runAttempt(&Claim{
		Started: started, Before: last, Conversation: state, Workspace: plan.Workspace, WorkspaceErr: workspaceErr,
		claimer: c, ticket: ticket, term: term, admission: admission,
	})
}

// readTurn returns the turn's last entry and its conversation's state. It can read both at once, because the state
// does not change while the conversation's first open turn stays open.
func (c *claimer) readTurn(ticket *activeTicket) (last lanes.Entry, state lanes.ConversationState, err error) {
	ctx, id := c.taking, ticket.delivery.Turn
	var stateErr error
	var reading sync.WaitGroup
	reading.Go(func() {
		state, stateErr = retry.Value(ctx, func() (lanes.ConversationState, error) {
			return c.store.Conversation(ctx, id.Conversation())
		})
	})
	last, err = retry.Value(ctx, func() (lanes.Entry, error) { return c.store.Last(ctx, id) })
	reading.Wait()
	if err == nil && !ticket.delivery.SpentBy(last) {
		err = stateErr
	}
	return last, last.Finds(state), err
}

// returnUnread is the reply for a ticket whose turn could not be read.
func (c *claimer) returnUnread(ticket *activeTicket, err error) laneReply {
	if c.taking.Err() == nil {
		logs.ForTurn(c.log, ticket.delivery.Turn).Warn().Err(err).Msg("could not read a turn")
	}
	return returnLater
}

// checkWaitingTurn reports whether a waiting turn may be claimed here. If it may not, the reply is for the lane.
func (c *claimer) checkWaitingTurn(
	ticket *activeTicket, last lanes.Entry, plan AttemptPlan,
) (reply laneReply, claimable bool) {
	// Pausing a provider stops its own lane. That misses a turn on its agent's lane, and one that left the lane
	// earlier to wait in this worker's queue.
	bypassedLane := last.Pinned != "" || ticket.arrival == queued && last.Aside
	if bypassedLane && c.mayBePaused(last.Provider) {
		return returnLater, false
	}
	if ticket.arrival == pulled && c.handToSessionsWorker(ticket, last.FullRoute(), plan) {
		return noReply, false
	}
	err := retry.Do(c.taking, func() error { return lanes.CheckPlace(c.taking, c.store, last.Turn.ID, last.Plan) })
	if _, ok := errors.AsType[*turn.Refusal](err); ok {
		rejected, err := lanes.Reject(c.storing, c.store, last, err)
		if err == nil && ticket.delivery.SpentBy(rejected) {
			return acknowledge, false
		}
		return noReply, false
	}
	if err != nil {
		return c.returnUnread(ticket, err), false
	}
	return noReply, true
}

// mayBePaused reports whether a provider's lane is paused, or cannot be read.
func (c *claimer) mayBePaused(provider string) bool {
	all, err := c.store.Lanes(c.taking)
	isPaused := func(lane lanes.Lane) bool { return lane.Name == provider && lane.Paused }
	return err != nil || slices.ContainsFunc(all, isPaused)
}

// awaitHolderGone reports whether the worker that claimed a turn earlier has let go of it. If that worker does not
// answer, its CLI may still be running, so this waits until its lease has run out.
func (c *claimer) awaitHolderGone(ticket *activeTicket, holder string) bool {
	if holder == c.self.ID {
		return true
	}
	ctx := c.taking
	for {
		holds, err := c.store.Ask(ctx, holder, lanes.WorkerRequest{Kind: lanes.RequestHolds, Delivery: ticket.delivery})
		if err == nil {
			return !holds
		}
		left, err := retry.Value(ctx, func() (time.Duration, error) { return c.presence.LeaseLeft(ctx, holder) })
		if err != nil || left <= 0 {
			return err == nil
		}
		askAt := time.Now().Add(min(left, c.heartbeatInterval()))
		for time.Now().Before(askAt) && !c.fleet.Gone(holder) {
			if !retry.Sleep(ctx, goneCheckInterval) {
				return false
			}
		}
	}
}

// admit reports whether the worker may make an attempt. If its last heartbeat wrongly said so, it sends another.
func (c *claimer) admit(admission *fleet.Attempt, plan AttemptPlan) bool {
	if !c.serves(admission.Route) {
		return false
	}
	admitted := plan.Offer.Problem == "" && !plan.NoWorkspace && c.executor.Withdrawn() == ""
	if admitted {
		admitted = c.cooldowns.Admit(admission, c.now())
	}
	if !admitted {
		c.announce(c.storing)
	}
	return admitted
}

// appendStarted claims the turn, and returns the entry that is then its last. It writes nothing if the turn has changed
// since it was seen: see takeOver.
func (c *claimer) appendStarted(
	ticket *activeTicket, seen lanes.Entry, nonce string, plan AttemptPlan, inherited lanes.Needs,
) (lanes.Entry, error) {
	c.mutex.Lock()
	ticket.nonce = nonce
	c.mutex.Unlock()
	return lanes.UpdateAndTell(c.storing, c.store, seen, func(last lanes.Entry) (lanes.Entry, *lanes.Payload, bool) {
		last, unchanged := c.takeOver(ticket, seen, last)
		if !unchanged || last.Kind == lanes.Finished {
			return last, nil, unchanged
		}
		now := c.now()
		last.Needs |= inherited // Whoever takes the turn over must meet these too.
		last.Receipt = ticket.delivery.Receipt
		return last.StartAttempt(c.self.ID, nonce, turn.Attempt{
			Worker: c.self.Name, CLIVersion: plan.Offer.CLIVersion, SideEffects: plan.SideEffects, StartedAt: now,
		}), nil, true
	})
}

// takeOver ends, in the turn's last entry, any attempt of a worker that is gone. That may end the whole turn.
// It returns false if the turn has changed since it was seen, in any way but a request to cancel it or an approval.
func (c *claimer) takeOver(ticket *activeTicket, seen, last lanes.Entry) (_ lanes.Entry, unchanged bool) {
	if last.Kind != seen.Kind || last.Claim != seen.Claim || ticket.delivery.SpentBy(last) {
		return last, false
	}
	if last.Kind == lanes.Started {
		last = last.Crash(c.crashLimit, c.now())
	}
	return last, true
}
