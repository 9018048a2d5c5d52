package claimer

import (
	"context"
	"sync"
	"time"

	"github.com/turnpike/turnpike/internal/logs"
	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
)

// passDelay keeps a ticket that this worker cannot serve from coming straight back.
const passDelay = 500 * time.Millisecond

// activeTicket is a ticket that the worker is dealing with.
type activeTicket struct {
	delivery lanes.Delivery
	cancel   context.CancelCauseFunc
	// claim is set from just before the claim is written.
	claim string
}

// arrival is how a delivery comes by its slot.
type arrival int

const (
	// pulled has a slot, and may be passed on to the worker that suits it best.
	pulled arrival = iota
	// handed has a slot, and stays.
	handed
	// queued waits for a slot, and stays.
	queued
)

func (w *claimer) receive(delivery lanes.Delivery, seated bool) {
	if !seated || !w.hold(delivery, pulled) {
		if seated {
			w.slots.release()
		}
		if _, held := w.held(delivery.Ticket); !held {
			w.Store.Nak(delivery, 0)
		}
	}
}

func (w *claimer) serveRequest(errand lanes.WorkerRequest) bool {
	held, isHeld := w.held(errand.Delivery.Ticket)
	switch errand.Kind {
	case lanes.RequestHolds:
		return held.claim != ""
	case lanes.RequestCancel:
		if held.claim != "" {
			held.cancel(errCancelled)
		}
		return held.claim != ""
	case lanes.RequestQueue:
		return isHeld || w.hold(errand.Delivery, queued)
	case lanes.RequestTake:
		if isHeld || !w.slots.tryTake() {
			return isHeld
		}
		if w.hold(errand.Delivery, handed) {
			return true
		}
		w.slots.release()
	}
	return false
}

func (w *claimer) held(ticket lanes.Ticket) (activeTicket, bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if held := w.holds[ticket]; held != nil {
		return *held, true
	}
	return activeTicket{}, false
}

// hold starts dealing with a delivery, unless the worker is doing so already or is stopping.
func (w *claimer) hold(delivery lanes.Delivery, seat arrival) bool {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.closed || w.holds[delivery.Ticket] != nil {
		return false
	}
	ctx, cancel := context.WithCancelCause(w.running)
	w.holds[delivery.Ticket] = &activeTicket{delivery: delivery, cancel: cancel}
	w.handlers.Go(func() {
		defer cancel(nil)
		handling := &ticketRun{claimer: w, delivery: delivery, ctx: ctx, cancel: cancel, freeSlot: func() {}}
		verdict := giveBack
		if seat != queued || w.slots.take(w.taking) {
			handling.freeSlot = sync.OnceFunc(w.slots.release)
			verdict = handling.handle(seat)
		}
		w.mutex.Lock()
		delete(w.holds, delivery.Ticket)
		w.mutex.Unlock()
		handling.freeSlot()
		w.answerLane(delivery, verdict)
	})
	return true
}

// verdict is what the lane is told about a delivery.
type verdict int

const (
	// leave tells it nothing: another worker has the ticket, or the lease is to run out.
	leave verdict = iota
	spent
	giveBack
	pass
)

func (w *claimer) answerLane(delivery lanes.Delivery, verdict verdict) {
	switch verdict {
	case leave:
	case spent:
		if err := retry.Do(w.storing, func() error { return w.Store.Ack(w.storing, delivery) }); err != nil {
			logs.ForTurn(w.Log, delivery.Turn).Warn().Err(err).Msg("a spent ticket was not acknowledged; its next receiver will do that")
		}
	case giveBack:
		w.Store.Nak(delivery, 0)
	case pass:
		w.Store.Nak(delivery, passDelay)
	}
}

func (w *claimer) keepTickets() {
	for retry.Sleep(w.storing, w.heartbeatInterval()) {
		w.mutex.Lock()
		deliveries := make([]lanes.Delivery, 0, len(w.holds))
		for _, held := range w.holds {
			deliveries = append(deliveries, held.delivery)
		}
		w.mutex.Unlock()
		for _, delivery := range deliveries {
			w.Store.Keep(delivery)
		}
	}
}
