package lanes

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// handling is one delivery on its way through a worker.
type handling struct {
	*worker
	delivery Delivery
	// ctx ends when the turn is cancelled or the drain runs out.
	ctx      context.Context
	cancel   context.CancelCauseFunc
	freeSlot func()
}

func (h *handling) handle(seat seat) verdict {
	last, memory, err := h.read()
	if errors.Is(err, ErrAbsent) || err == nil && (h.delivery.spentBy(last) || last.Op != "" || last.Lane() != h.delivery.Lane) {
		return spent
	}
	if errors.Is(err, ErrNewer) {
		About(h.Log, h.delivery.Turn).Warn().Err(err).Msg("leaving a turn to a newer worker")
		return pass
	}
	if err != nil {
		return h.unclaimed(err)
	}
	prospect := h.Runner.Prospect(last, memory)
	if last.Kind == Started {
		if gone, err := h.outlast(last); err != nil || !gone {
			return leave
		}
	} else if verdict, decided := h.screen(last, prospect, seat); decided {
		return verdict
	}
	tenure := h.lease.current()
	trial := trial{offer: prospect.Offer, route: last.route(), account: last.Turn.Account, lease: h.leaseLength()}
	if !h.admits(&trial, prospect) {
		return h.redirect(last, seat)
	}
	claim := rand.Text()
	started, err := h.claim(last, claim, prospect)
	// A dispatcher that heard of the probe before the claim would skip this very turn.
	if len(trial.probes) > 0 {
		if err != nil || started.Claim != claim {
			h.cooldowns.returnProbes(trial, time.Now())
		}
		h.announce()
	}
	switch {
	case errors.Is(err, ErrAbsent) || err == nil && h.delivery.spentBy(started):
		return spent
	case err != nil || started.Claim != claim:
		return leave
	}
	return h.attempt(tenure, started, last, memory, trial)
}

// admits reports whether the worker may make an attempt. If its last beat wrongly said so, it sends another.
func (h *handling) admits(trial *trial, prospect Prospect) bool {
	if !h.serves(trial.route) {
		return false
	}
	admitted := prospect.Offer.Problem == "" && !prospect.NoWorkspace && h.cooldowns.admit(trial, time.Now())
	if !admitted {
		h.announce()
	}
	return admitted
}

// unclaimed gives back a ticket that could not be looked into.
func (h *handling) unclaimed(err error) verdict {
	if h.taking.Err() == nil {
		About(h.Log, h.delivery.Turn).Warn().Err(err).Msg("could not read a turn")
	}
	return pass
}

// read may fetch both at once, since a conversation's memory stands still while its head turn is open.
func (h *handling) read() (last Entry, memory Memory, err error) {
	ctx, id := h.taking, h.delivery.Turn
	var memoryErr error
	var reading sync.WaitGroup
	reading.Go(func() {
		memory, memoryErr = Persist(ctx, func() (Memory, error) { return h.Store.Memory(ctx, id.Conversation()) })
	})
	last, err = Persist(ctx, func() (Entry, error) { return h.Store.Last(ctx, id) })
	reading.Wait()
	if err == nil && !h.delivery.spentBy(last) {
		err = memoryErr
	}
	return last, memory, err
}

// screen decides the fate of a waiting turn that is not to be claimed here.
func (h *handling) screen(last Entry, prospect Prospect, seat seat) (verdict verdict, decided bool) {
	// The provider's pause did not hold these back: they took another lane, or left it some time ago.
	if last.Pinned != "" || seat == queued && last.Aside {
		lanes, err := h.Store.Lanes(h.taking)
		if err != nil || slices.ContainsFunc(lanes, func(lane Lane) bool { return lane.Name == last.Provider && lane.Paused }) {
			return pass, true
		}
	}
	if seat == pulled && h.handOver(last.route(), prospect) {
		return leave, true
	}
	_, err := Persist(h.taking, func() (struct{}, error) { return struct{}{}, CheckPlace(h.taking, h.Store, last.Turn.ID, last.Plan) })
	if _, refused := errors.AsType[*turn.Refusal](err); refused {
		if last, err = Reject(h.storing, h.Store, last, err); err == nil && h.delivery.spentBy(last) {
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
func (h *handling) handOver(route Route, prospect Prospect) bool {
	elsewhere := prospect.Home != "" && prospect.Home != h.Self.Name
	if !elsewhere && (prospect.Warm == "" || prospect.Warm == h.Self.ID) {
		return false
	}
	for _, other := range h.Fleet.Outlook(route).Ready {
		verb := VerbTake
		if elsewhere && other.Name == prospect.Home {
			verb = VerbQueue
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
func (h *handling) outlast(last Entry) (bool, error) {
	if last.Holder == h.Self.ID {
		return true, nil
	}
	for {
		holds, err := h.Store.Ask(h.taking, last.Holder, Errand{Verb: VerbHolds, Delivery: h.delivery})
		if err == nil {
			return !holds, nil
		}
		left, err := Persist(h.taking, func() (time.Duration, error) { return h.presence.leaseLeft(h.taking, last.Holder) })
		if err != nil || left <= 0 {
			return err == nil, err
		}
		if !sleep(h.taking, min(left, h.pulse())) {
			return false, h.taking.Err()
		}
	}
}

// claim appends a started entry, unless the turn has changed in any way but a request to cancel it.
func (h *handling) claim(seen Entry, claim string, prospect Prospect) (Entry, error) {
	h.mutex.Lock()
	h.holds[h.delivery.Ticket].claim = claim
	h.mutex.Unlock()
	return settle(h.storing, h.Store, seen, func(last Entry) (Entry, *Cargo, bool) {
		if last.Kind != seen.Kind || last.Claim != seen.Claim || h.delivery.spentBy(last) {
			return last, nil, false
		}
		now := time.Now()
		if last.Kind == Started {
			if last = last.crash(h.Crashes, now); last.Kind == Finished {
				return last, nil, true
			}
		}
		attempt := turn.Attempt{Worker: h.Self.Name, CLIVersion: prospect.Offer.CLIVersion, SideEffects: prospect.SideEffects, StartedAt: now}
		last.Receipt = h.delivery.Receipt
		return last.start(h.Self.ID, claim, attempt), nil, true
	})
}
