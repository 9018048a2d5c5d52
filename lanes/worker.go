package lanes

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/turn"
)

// commitGrace is how long a stopping worker keeps trying to store results after its last CLI has ended.
const commitGrace = 15 * time.Second

var (
	errDrained   = errors.New("the worker is stopping")
	errCancelled = errors.New("the turn was cancelled")
)

// WorkerStore is what a worker needs of the store.
type WorkerStore interface {
	Log
	Roster
	Messenger
	Lanes(ctx context.Context) ([]Lane, error)
	Tap(lane string, arrive func(*Delivery)) (Tap, error)
	// Ack ends a delivery. The lane does not check who sends it, so it is only for a ticket that the log shows spent.
	Ack(ctx context.Context, delivery Delivery) error
	// Nak returns a delivery whose turn this worker has not claimed.
	Nak(delivery Delivery, delay time.Duration)
	// Keep restarts a delivery's lease.
	Keep(delivery Delivery)
	// Answer serves errands for a worker, and notices, until stop is called.
	Answer(worker string, errand func(Errand) bool, notice func(Notice)) (stop func(), err error)
}

// WorkerOptions configures a Worker.
type WorkerOptions struct {
	Store  WorkerStore
	Fleet  *Fleet
	Runner Runner
	// Self needs no offers; they come from the Runner.
	Self turn.Process
	// Lease holds until the lanes say theirs.
	Lease   time.Duration
	Drain   time.Duration
	Crashes int
	// Abort ends the drain early.
	Abort <-chan struct{}
	Ready func()
	Log   zerolog.Logger
}

// worker claims turns from the lanes and sees each through to an entry in the log.
type worker struct {
	WorkerOptions
	presence  presence
	lease     *lease
	slots     slots
	cooldowns cooldowns
	// taking ends when the drain starts, running at its deadline, and storing a little later.
	taking, running, storing context.Context
	handlers                 sync.WaitGroup

	mutex  sync.Mutex
	lanes  []Lane
	offers []turn.Offer
	holds  map[Ticket]*hold
	closed bool
}

// Work runs turns until ctx ends, then drains.
func Work(ctx context.Context, options WorkerOptions) error {
	storing, stopStoring := context.WithCancel(context.WithoutCancel(ctx))
	defer stopStoring()
	running, stopRunning := context.WithCancelCause(storing)
	defer stopRunning(nil)
	w := &worker{
		WorkerOptions: options, lease: newLease(), taking: ctx, running: running, storing: storing, holds: map[Ticket]*hold{},
		slots: slots{free: options.Self.Slots, freed: newSignal()},
	}
	defer w.lease.timer.Stop()
	w.presence = presence{roster: w.Store, fleet: w.Fleet, describe: w.describe, stored: w.renew}
	stopAnswering, err := w.Store.Answer(w.Self.ID, w.serveErrand, w.heed)
	if err != nil {
		return err
	}
	defer stopAnswering()
	if !w.join(ctx) {
		return nil
	}
	var background sync.WaitGroup
	background.Go(func() { w.presence.keep(storing, w.describe().Lease) })
	background.Go(w.keepTickets)
	background.Go(w.keepReadingLanes)
	background.Go(w.keepOffering)
	w.Ready()
	(&puller{open: w.Store.Tap, slots: &w.slots, wanted: w.wantedLanes, receive: w.receive}).run(ctx)

	w.drain(stopRunning, stopStoring)
	background.Wait()
	w.presence.leave()
	return nil
}

// join waits for a dispatcher to have made the lanes, and reports whether the worker was announced before ctx ended.
func (w *worker) join(ctx context.Context) bool {
	for failures := 0; ; failures++ {
		err := w.readLanes(ctx)
		if err == nil {
			if _, err = w.presence.announce(ctx); err == nil {
				return true
			}
		}
		if failures%120 == 8 {
			w.Log.Warn().Err(err).Msg("waiting for NATS and a dispatcher")
		}
		if !backOff(ctx, failures) {
			return false
		}
	}
}

func (w *worker) drain(stopRunning context.CancelCauseFunc, stopStoring context.CancelFunc) {
	w.mutex.Lock()
	w.closed = true
	busy := len(w.holds) > 0
	w.mutex.Unlock()
	idle := make(chan struct{})
	go func() { w.handlers.Wait(); close(idle) }()
	if busy {
		w.Log.Info().Stringer("deadline", w.Drain).Msg("draining; signal again to hand running turns back now")
		w.announce()
	}
	select {
	case <-idle:
	case <-w.Abort:
	case <-time.After(w.Drain):
	}
	stopRunning(errDrained)
	select {
	case <-idle:
	case <-time.After(commitGrace):
	}
	stopStoring()
	<-idle
}
