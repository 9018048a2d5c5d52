package claimer

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/turnpike/turnpike/internal/logs"
	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
)

const (
	// returnDelay keeps a ticket that this worker cannot serve from coming straight back.
	returnDelay = 500 * time.Millisecond
	// acknowledgeEvery is how often the spent tickets of lanes of unlimited width are acknowledged.
	acknowledgeEvery = 50 * time.Millisecond
)

// activeTicket is a ticket that the worker is dealing with, from its arrival until the lane gets a reply.
type activeTicket struct {
	delivery lanes.Delivery
	arrival  arrival
	// ctx ends when the turn is cancelled, the lease is lost or the drain runs out.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// nonce is the Claim of the worker's started entry. It is set just before that entry is written.
	nonce string
	// questions are those of the ticket's attempt.
	questions *questions
}

// arrival is how a ticket came to the worker.
type arrival int

const (
	// pulled came from the lane, and has a slot. It may be handed to a worker that suits it better.
	pulled arrival = iota
	// handed came from another worker, and has a slot. It is not handed on again.
	handed
	// queued came from another worker, and waits for a slot. It is not handed on again.
	queued
)

// laneReply is what the lane is told when the worker is done with a ticket.
type laneReply int

const (
	// noReply leaves the ticket to the worker that has it now, or to be delivered again when its lease runs out.
	noReply laneReply = iota
	// acknowledge removes a ticket that the turn has moved past.
	acknowledge
	// returnNow and returnLater put the ticket back on its lane.
	returnNow
	returnLater
)

// receive takes a ticket from the puller. One that found no free slot goes back to its lane.
func (c *claimer) receive(delivery lanes.Delivery, hasSlot bool) {
	if hasSlot && c.activateInSlot(delivery, pulled) {
		return
	}
	if ticket, _ := c.findActive(delivery.Ticket); ticket == nil {
		c.store.Nak(delivery, 0)
	}
}

// serveRequest answers another process with yes or no.
func (c *claimer) serveRequest(request lanes.WorkerRequest) bool {
	ticket, claimed := c.findActive(request.Delivery.Ticket)
	switch request.Kind {
	case lanes.RequestHolds:
		return claimed
	case lanes.RequestCancel:
		if claimed {
			ticket.cancel(errCancelled)
		}
		return claimed
	case lanes.RequestAnswered:
		if claimed {
			ticket.questions.lookForAnswers()
		}
		return claimed
	case lanes.RequestQueue:
		return ticket != nil || c.activate(request.Delivery, queued)
	case lanes.RequestTake:
		if ticket != nil {
			return true
		}
		if c.slots.tryTake() {
			return c.activateInSlot(request.Delivery, handed)
		}
	}
	return false
}

// findActive returns the active ticket, or nil, and whether the worker has begun to claim its turn.
func (c *claimer) findActive(ticket lanes.Ticket) (active *activeTicket, claimed bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	active = c.active[ticket]
	return active, active != nil && active.nonce != ""
}

// activateInSlot is activate for a delivery that has a slot. It frees the slot if the delivery is refused.
func (c *claimer) activateInSlot(delivery lanes.Delivery, arrival arrival) bool {
	activated := c.activate(delivery, arrival)
	if !activated {
		c.slots.release()
	}
	return activated
}

// activate starts to deal with a delivery. It returns false if the worker is doing so already, or is draining.
func (c *claimer) activate(delivery lanes.Delivery, arrival arrival) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.draining || c.active[delivery.Ticket] != nil {
		return false
	}
	ticket := &activeTicket{delivery: delivery, arrival: arrival}
	ticket.ctx, ticket.cancel = context.WithCancelCause(c.running)
	ticket.questions = newQuestions(ticket.ctx)
	c.active[delivery.Ticket] = ticket
	c.handlers.Go(func() { c.handle(ticket) })
	return true
}

// handle is the life of an active ticket.
func (c *claimer) handle(ticket *activeTicket) {
	defer ticket.cancel(nil)
	hasSlot := true
	if ticket.arrival == queued {
		hasSlot = c.slots.take(c.taking)
	}
	reply := returnNow
	if hasSlot {
		reply = c.claimAndRun(ticket)
	}
	c.mutex.Lock()
	delete(c.active, ticket.delivery.Ticket)
	c.mutex.Unlock()
	if hasSlot {
		c.slots.release()
	}
	c.replyToLane(ticket.delivery, reply)
}

func (c *claimer) replyToLane(delivery lanes.Delivery, reply laneReply) {
	switch reply {
	case noReply:
	case acknowledge:
		// A lane of unlimited width is not waiting for this, and a cluster stores many at once for the cost of one.
		if c.hasUnlimitedWidth(delivery.Lane) {
			retry.Sleep(c.taking, time.Until(time.Now().Truncate(acknowledgeEvery).Add(acknowledgeEvery)))
		}
		if err := retry.Do(c.storing, func() error { return c.store.Ack(c.storing, delivery) }); err != nil {
			logs.ForTurn(c.log, delivery.Turn).Warn().Err(err).
				Msg("a spent ticket was not acknowledged; its next receiver will do that")
		}
	case returnNow:
		c.store.Nak(delivery, 0)
	case returnLater:
		c.store.Nak(delivery, returnDelay)
	}
}

// keepTickets renews the lease of each active ticket, so that its lane does not deliver it to another worker.
func (c *claimer) keepTickets() {
	for retry.Sleep(c.storing, c.heartbeatInterval()) {
		c.mutex.Lock()
		tickets := slices.Collect(maps.Values(c.active))
		c.mutex.Unlock()
		for _, ticket := range tickets {
			c.store.Keep(ticket.delivery)
		}
	}
}

// spent reports whether a read or an update of the turn shows that the turn has no more use for the ticket.
func (t *activeTicket) spent(last lanes.Entry, err error) bool {
	return errors.Is(err, lanes.ErrAbsent) || err == nil && t.delivery.SpentBy(last)
}
