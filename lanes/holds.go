package lanes

import (
	"context"
	"sync"
	"time"
)

// passDelay keeps a ticket that this worker cannot serve from coming straight back.
const passDelay = 500 * time.Millisecond

// hold is a ticket that the worker is dealing with.
type hold struct {
	delivery Delivery
	cancel   context.CancelCauseFunc
	// claim is set from just before the claim is written.
	claim string
}

// seat is how a delivery comes by its slot.
type seat int

const (
	// pulled has a slot, and may be passed on to the worker that suits it best.
	pulled seat = iota
	// handed has a slot, and stays.
	handed
	// queued waits for a slot, and stays.
	queued
)

func (w *worker) receive(delivery Delivery, seated bool) {
	if !seated || !w.hold(delivery, pulled) {
		if seated {
			w.slots.release()
		}
		if _, held := w.held(delivery.Ticket); !held {
			w.Store.Nak(delivery, 0)
		}
	}
}

func (w *worker) serveErrand(errand Errand) bool {
	held, isHeld := w.held(errand.Delivery.Ticket)
	switch errand.Verb {
	case VerbHolds:
		return held.claim != ""
	case VerbCancel:
		if held.claim != "" {
			held.cancel(errCancelled)
		}
		return held.claim != ""
	case VerbQueue:
		return isHeld || w.hold(errand.Delivery, queued)
	case VerbTake:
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

func (w *worker) held(ticket Ticket) (hold, bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if held := w.holds[ticket]; held != nil {
		return *held, true
	}
	return hold{}, false
}

// hold starts dealing with a delivery, unless the worker is doing so already or is stopping.
func (w *worker) hold(delivery Delivery, seat seat) bool {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.closed || w.holds[delivery.Ticket] != nil {
		return false
	}
	ctx, cancel := context.WithCancelCause(w.running)
	w.holds[delivery.Ticket] = &hold{delivery: delivery, cancel: cancel}
	w.handlers.Go(func() {
		defer cancel(nil)
		handling := &handling{worker: w, delivery: delivery, ctx: ctx, cancel: cancel, freeSlot: func() {}}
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

func (w *worker) answerLane(delivery Delivery, verdict verdict) {
	switch verdict {
	case leave:
	case spent:
		if _, err := Persist(w.storing, func() (struct{}, error) { return struct{}{}, w.Store.Ack(w.storing, delivery) }); err != nil {
			About(w.Log, delivery.Turn).Warn().Err(err).Msg("a spent ticket was not acknowledged; its next receiver will do that")
		}
	case giveBack:
		w.Store.Nak(delivery, 0)
	case pass:
		w.Store.Nak(delivery, passDelay)
	}
}

func (w *worker) keepTickets() {
	for sleep(w.storing, w.pulse()) {
		w.mutex.Lock()
		deliveries := make([]Delivery, 0, len(w.holds))
		for _, held := range w.holds {
			deliveries = append(deliveries, held.delivery)
		}
		w.mutex.Unlock()
		for _, delivery := range deliveries {
			w.Store.Keep(delivery)
		}
	}
}
