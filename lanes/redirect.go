package lanes

import (
	"errors"
	"slices"
	"time"
)

// asideRest keeps a turn from going round and round while the processes disagree on who can run it.
const asideRest = time.Second

// redirect deals with a turn that this worker cannot run, though it may run others of the same lane. Returning the
// ticket would bring it straight back, and delaying it would block a lane of limited width. So the turn goes to a
// worker that can run it, or else is set aside, off the lane.
func (h *handling) redirect(last Entry, seat seat) verdict {
	if seat != pulled || !slices.Contains(h.wantedLanes(), last.Lane()) {
		if last.Kind == Started {
			return pass
		}
		return giveBack
	}
	verbs := []Verb{VerbTake}
	// Without a place in a worker's queue, these would never get a slot on one that is always busy.
	if last.Aside || last.Kind == Started {
		verbs = append(verbs, VerbQueue)
	}
	ready := h.Fleet.Outlook(last.route()).Ready
	for _, verb := range verbs {
		for _, other := range ready {
			if other.ID != h.Self.ID && h.give(other.ID, verb) {
				return leave
			}
		}
	}
	if last.Kind == Started {
		return pass
	}
	last, err := update(h.storing, h.Store, last, func(last Entry) (Entry, *Cargo, bool) {
		return last.setAside(time.Now()), nil, last.Waiting() && !h.delivery.spentBy(last)
	})
	if errors.Is(err, ErrAbsent) || err == nil && h.delivery.spentBy(last) {
		return spent
	}
	return leave
}

// give reports whether another worker has accepted the delivery.
func (h *handling) give(worker string, verb Verb) bool {
	taken, err := h.Store.Ask(h.taking, worker, Errand{Verb: verb, Delivery: h.delivery})
	return err == nil && taken
}

func (e Entry) setAside(now time.Time) Entry {
	var notBefore time.Time
	if e.Aside {
		notBefore = now.Add(asideRest)
	}
	e = e.queue(Requeued, notBefore)
	e.Aside = true
	return e
}
