package claimer

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/internal/wake"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/turn"
)

// commitGrace is how long a stopping worker keeps trying to store results after its last CLI has ended.
const commitGrace = 15 * time.Second

var (
	errDrained   = errors.New("the worker is stopping")
	errCancelled = errors.New("the turn was cancelled")
)

// Store is what a worker needs of the store.
type Store interface {
	lanes.Log
	fleet.Roster
	lanes.Messenger
	Lanes(ctx context.Context) ([]lanes.Lane, error)
	OpenPuller(lane string, arrive func(*lanes.Delivery)) (LanePuller, error)
	// Ack ends a delivery. The lane does not check who sends it, so it is only for a ticket that the log shows spent.
	Ack(ctx context.Context, delivery lanes.Delivery) error
	// Nak returns a delivery whose turn this worker has not claimed.
	Nak(delivery lanes.Delivery, delay time.Duration)
	// Keep restarts a delivery's lease.
	Keep(delivery lanes.Delivery)
	// Answer serves errands for a worker, and notices, until stop is called.
	Answer(worker string, errand func(lanes.WorkerRequest) bool, notice func(lanes.Broadcast)) (stop func(), err error)
}

// Options configures a Worker.
type Options struct {
	Store    Store
	Fleet    *fleet.View
	Executor Executor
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

// claimer claims turns from the lanes and sees each through to an entry in the log.
type claimer struct {
	Options
	presence  fleet.Presence
	lease     *lease
	slots     slots
	cooldowns fleet.CooldownBook
	// taking ends when the drain starts, running at its deadline, and storing a little later.
	taking, running, storing context.Context
	handlers                 sync.WaitGroup

	mutex  sync.Mutex
	lanes  []lanes.Lane
	offers []turn.Offer
	holds  map[lanes.Ticket]*activeTicket
	closed bool
}

// Run runs turns until ctx ends, then drains.
func Run(ctx context.Context, options Options) error {
	storing, stopStoring := context.WithCancel(context.WithoutCancel(ctx))
	defer stopStoring()
	running, stopRunning := context.WithCancelCause(storing)
	defer stopRunning(nil)
	w := &claimer{
		Options: options, lease: newLease(), taking: ctx, running: running, storing: storing, holds: map[lanes.Ticket]*activeTicket{},
		slots: slots{free: options.Self.Slots, freed: wake.NewSignal()},
	}
	defer w.lease.timer.Stop()
	w.presence = fleet.Presence{Roster: w.Store, Fleet: w.Fleet, Describe: w.describe, Stored: w.renew}
	stopAnswering, err := w.Store.Answer(w.Self.ID, w.serveRequest, w.heed)
	if err != nil {
		return err
	}
	defer stopAnswering()
	if !w.join(ctx) {
		return nil
	}
	var background sync.WaitGroup
	background.Go(func() { w.presence.Keep(storing, w.describe().Lease) })
	background.Go(w.keepTickets)
	background.Go(w.keepReadingLanes)
	background.Go(w.keepOffering)
	w.Ready()
	(&puller{open: w.Store.OpenPuller, slots: &w.slots, wanted: w.wantedLanes, receive: w.receive}).run(ctx)

	w.drain(stopRunning, stopStoring)
	background.Wait()
	w.presence.Leave()
	return nil
}

// join waits for a dispatcher to have made the lanes, and reports whether the worker was announced before ctx ended.
func (w *claimer) join(ctx context.Context) bool {
	for failures := 0; ; failures++ {
		err := w.readLanes(ctx)
		if err == nil {
			if _, err = w.presence.Announce(ctx); err == nil {
				return true
			}
		}
		if failures%120 == 8 {
			w.Log.Warn().Err(err).Msg("waiting for NATS and a dispatcher")
		}
		if !retry.BackOff(ctx, failures) {
			return false
		}
	}
}

func (w *claimer) drain(stopRunning context.CancelCauseFunc, stopStoring context.CancelFunc) {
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
