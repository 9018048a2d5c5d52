package claimer

import (
	"errors"
	"slices"
	"time"

	"github.com/turnpike/turnpike/lanes"
)

// redirect deals with a turn that this worker cannot run, though it may run others of the same lane. Returning the
// ticket would bring it straight back, and delaying it would block a lane of limited width. So the turn goes to a
// worker that can run it, or else is set aside, off the lane.
func (h *ticketRun) redirect(last lanes.Entry, seat arrival) verdict {
	if seat != pulled || !slices.Contains(h.wantedLanes(), last.Lane()) {
		if last.Kind == lanes.Started {
			return pass
		}
		return giveBack
	}
	verbs := []lanes.RequestKind{lanes.RequestTake}
	// Without a place in a worker's queue, these would never get a slot on one that is always busy.
	if last.Aside || last.Kind == lanes.Started {
		verbs = append(verbs, lanes.RequestQueue)
	}
	ready := h.Fleet.Availability(last.FullRoute()).Ready
	for _, verb := range verbs {
		for _, other := range ready {
			if other.ID != h.Self.ID && h.give(other.ID, verb) {
				return leave
			}
		}
	}
	if last.Kind == lanes.Started {
		return pass
	}
	last, err := lanes.Update(h.storing, h.Store, last, func(last lanes.Entry) (lanes.Entry, *lanes.Payload, bool) {
		return last.SetAside(time.Now()), nil, last.Waiting() && !h.delivery.SpentBy(last)
	})
	if errors.Is(err, lanes.ErrAbsent) || err == nil && h.delivery.SpentBy(last) {
		return spent
	}
	return leave
}

// give reports whether another worker has accepted the delivery.
func (h *ticketRun) give(worker string, verb lanes.RequestKind) bool {
	taken, err := h.Store.Ask(h.taking, worker, lanes.WorkerRequest{Kind: verb, Delivery: h.delivery})
	return err == nil && taken
}
