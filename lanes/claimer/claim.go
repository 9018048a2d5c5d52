package claimer

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/turnpike/turnpike/internal/logs"
	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/turn"
)

// ticketRun is one delivery on its way through a worker.
type ticketRun struct {
	*claimer
	delivery lanes.Delivery
	// ctx ends when the turn is cancelled or the drain runs out.
	ctx      context.Context
	cancel   context.CancelCauseFunc
	freeSlot func()
}

func (h *ticketRun) handle(seat arrival) verdict {
	last, memory, err := h.read()
	if errors.Is(err, lanes.ErrAbsent) || err == nil && (h.delivery.SpentBy(last) || last.Op != "" || last.Lane() != h.delivery.Lane) {
		return spent
	}
	if errors.Is(err, lanes.ErrNewer) {
		logs.ForTurn(h.Log, h.delivery.Turn).Warn().Err(err).Msg("leaving a turn to a newer worker")
		return pass
	}
	if err != nil {
		return h.unclaimed(err)
	}
	prospect := h.Executor.PlanAttempt(last, memory)
	if last.Kind == lanes.Started {
		if gone, err := h.outlast(last); err != nil || !gone {
			return leave
		}
	} else if verdict, decided := h.screen(last, prospect, seat); decided {
		return verdict
	}
	tenure := h.lease.current()
	trial := fleet.Trial{Offer: prospect.Offer, Route: last.FullRoute(), Account: last.Turn.Account, Lease: h.leaseLength()}
	if !h.admits(&trial, prospect) {
		return h.redirect(last, seat)
	}
	claim := rand.Text()
	started, err := h.claim(last, claim, prospect)
	// A dispatcher that heard of the probe before the claim would skip this very turn.
	if len(trial.Probes) > 0 {
		if err != nil || started.Claim != claim {
			h.cooldowns.ReturnProbes(trial, time.Now())
		}
		h.announce()
	}
	switch {
	case errors.Is(err, lanes.ErrAbsent) || err == nil && h.delivery.SpentBy(started):
		return spent
	case err != nil || started.Claim != claim:
		return leave
	}
	return h.attempt(tenure, started, last, memory, trial)
}

// admits reports whether the worker may make an attempt. If its last beat wrongly said so, it sends another.
func (h *ticketRun) admits(trial *fleet.Trial, prospect AttemptPlan) bool {
	if !h.serves(trial.Route) {
		return false
	}
	admitted := prospect.Offer.Problem == "" && !prospect.NoWorkspace && h.cooldowns.Admit(trial, time.Now())
	if !admitted {
		h.announce()
	}
	return admitted
}

// unclaimed gives back a ticket that could not be looked into.
func (h *ticketRun) unclaimed(err error) verdict {
	if h.taking.Err() == nil {
		logs.ForTurn(h.Log, h.delivery.Turn).Warn().Err(err).Msg("could not read a turn")
	}
	return pass
}

// read may fetch both at once, since a conversation's memory stands still while its head turn is open.
func (h *ticketRun) read() (last lanes.Entry, memory lanes.ConversationState, err error) {
	ctx, id := h.taking, h.delivery.Turn
	var memoryErr error
	var reading sync.WaitGroup
	reading.Go(func() {
		memory, memoryErr = retry.Value(ctx, func() (lanes.ConversationState, error) { return h.Store.Conversation(ctx, id.Conversation()) })
	})
	last, err = retry.Value(ctx, func() (lanes.Entry, error) { return h.Store.Last(ctx, id) })
	reading.Wait()
	if err == nil && !h.delivery.SpentBy(last) {
		err = memoryErr
	}
	return last, memory, err
}

// screen decides the fate of a waiting turn that is not to be claimed here.
func (h *ticketRun) screen(last lanes.Entry, prospect AttemptPlan, seat arrival) (verdict verdict, decided bool) {
	// The provider's pause did not hold these back: they took another lane, or left it some time ago.
	if last.Pinned != "" || seat == queued && last.Aside {
		all, err := h.Store.Lanes(h.taking)
		if err != nil || slices.ContainsFunc(all, func(lane lanes.Lane) bool { return lane.Name == last.Provider && lane.Paused }) {
			return pass, true
		}
	}
	if seat == pulled && h.handOver(last.FullRoute(), prospect) {
		return leave, true
	}
	err := retry.Do(h.taking, func() error { return lanes.CheckPlace(h.taking, h.Store, last.Turn.ID, last.Plan) })
	if _, refused := errors.AsType[*turn.Refusal](err); refused {
		if last, err = lanes.Reject(h.storing, h.Store, last, err); err == nil && h.delivery.SpentBy(last) {
			return spent, true
		}
		return leave, true
	}
	if err != nil {
		return h.unclaimed(err), true
	}
	return leave, false
}

// handOver offers the delivery to the worker that has the session. Should both go ahead, the claim picks one.
func (h *ticketRun) handOver(route lanes.Route, prospect AttemptPlan) bool {
	elsewhere := prospect.Home != "" && prospect.Home != h.Self.Name
	if !elsewhere && (prospect.Warm == "" || prospect.Warm == h.Self.ID) {
		return false
	}
	for _, other := range h.Fleet.Availability(route).Ready {
		verb := lanes.RequestTake
		if elsewhere && other.Name == prospect.Home {
			verb = lanes.RequestQueue
		} else if other.ID != prospect.Warm || other.ID == h.Self.ID {
			continue
		}
		if h.give(other.ID, verb) {
			return true
		}
	}
	return false
}

// outlast reports whether the worker that claimed the turn has let go of it, waiting out the lease of a silent one.
func (h *ticketRun) outlast(last lanes.Entry) (bool, error) {
	if last.Holder == h.Self.ID {
		return true, nil
	}
	for {
		holds, err := h.Store.Ask(h.taking, last.Holder, lanes.WorkerRequest{Kind: lanes.RequestHolds, Delivery: h.delivery})
		if err == nil {
			return !holds, nil
		}
		left, err := retry.Value(h.taking, func() (time.Duration, error) { return h.presence.LeaseLeft(h.taking, last.Holder) })
		if err != nil || left <= 0 {
			return err == nil, err
		}
		if !retry.Sleep(h.taking, min(left, h.heartbeatInterval())) {
			return false, h.taking.Err()
		}
	}
}

// claim appends a started entry, unless the turn has changed in any way but a request to cancel it.
func (h *ticketRun) claim(seen lanes.Entry, claim string, prospect AttemptPlan) (lanes.Entry, error) {
	h.mutex.Lock()
	h.holds[h.delivery.Ticket].claim = claim
	h.mutex.Unlock()
	return lanes.UpdateAndTell(h.storing, h.Store, seen, func(last lanes.Entry) (lanes.Entry, *lanes.Payload, bool) {
		if last.Kind != seen.Kind || last.Claim != seen.Claim || h.delivery.SpentBy(last) {
			return last, nil, false
		}
		now := time.Now()
		if last.Kind == lanes.Started {
			if last = last.Crash(h.Crashes, now); last.Kind == lanes.Finished {
				return last, nil, true
			}
		}
		attempt := turn.Attempt{Worker: h.Self.Name, CLIVersion: prospect.Offer.CLIVersion, SideEffects: prospect.SideEffects, StartedAt: now}
		last.Receipt = h.delivery.Receipt
		return last.StartAttempt(h.Self.ID, claim, attempt), nil, true
	})
}
