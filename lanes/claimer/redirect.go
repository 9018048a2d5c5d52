package claimer

import (
	"slices"

	"github.com/turnpike/turnpike/lanes"
)

// handToSessionsWorker offers a ticket to the worker that has the turn's session, and reports whether that one took it.
// If the answer is lost and both workers go ahead, the claim in the log picks one.
func (c *claimer) handToSessionsWorker(ticket *activeTicket, route lanes.Route, plan AttemptPlan) bool {
	hostedElsewhere := plan.SessionHost != "" && plan.SessionHost != c.self.Name
	warmElsewhere := plan.WarmWorker != "" && plan.WarmWorker != c.self.ID
	if !hostedElsewhere && !warmElsewhere {
		return false
	}
	for _, other := range c.fleet.Availability(route).Ready {
		taken := false
		switch {
		case hostedElsewhere && other.Name == plan.SessionHost:
			// The session cannot move, so the turn waits there for a slot.
			taken = c.handTo(other.ID, ticket, lanes.RequestQueue)
		case warmElsewhere && other.ID == plan.WarmWorker:
			taken = c.handTo(other.ID, ticket, lanes.RequestTake)
		}
		if taken {
			return true
		}
	}
	return false
}

// redirect deals with a turn that this worker cannot run, though it may run others of the same lane. Returning the
// ticket would bring it straight back, and delaying it would block a lane of limited width. So the turn goes to a
// worker that can run it, or else is set aside, off the lane.
func (c *claimer) redirect(ticket *activeTicket, last lanes.Entry) laneReply {
	started := last.Kind == lanes.Started
	wouldComeBack := ticket.arrival == pulled && slices.Contains(c.wantedLanes(), last.Lane())
	if wouldComeBack && c.handToAnyWorker(ticket, last) {
		return noReply
	}
	switch {
	case started:
		return returnLater
	case !wouldComeBack:
		return returnNow
	}
	last, err := lanes.Update(c.storing, c.store, last, func(last lanes.Entry) (lanes.Entry, *lanes.Payload, bool) {
		return last.SetAside(c.now()), nil, last.Waiting() && !ticket.delivery.SpentBy(last)
	})
	if ticket.spent(last, err) {
		return acknowledge
	}
	return noReply
}

// handToAnyWorker offers a ticket to each worker that can run its turn, and reports whether one took it.
func (c *claimer) handToAnyWorker(ticket *activeTicket, last lanes.Entry) bool {
	kinds := []lanes.RequestKind{lanes.RequestTake}
	// A turn that was set aside before, or has started, may wait in a worker's queue. Otherwise it would never get a
	// slot on a worker that is always busy.
	if last.Aside || last.Kind == lanes.Started {
		kinds = append(kinds, lanes.RequestQueue)
	}
	ready := c.fleet.Availability(last.FullRoute()).Ready
	for _, kind := range kinds {
		for _, other := range ready {
			if other.ID != c.self.ID && c.handTo(other.ID, ticket, kind) {
				return true
			}
		}
	}
	return false
}

// handTo offers a ticket to another worker, and reports whether that one took it.
func (c *claimer) handTo(worker string, ticket *activeTicket, kind lanes.RequestKind) bool {
	taken, err := c.store.Ask(c.taking, worker, lanes.WorkerRequest{Kind: kind, Delivery: ticket.delivery})
	return err == nil && taken
}
