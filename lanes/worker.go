package lanes

import (
	"context"
	"errors"
	"fmt"
	"slices"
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

// hold is a ticket that the worker is dealing with.
type hold struct {
	delivery Delivery
	cancel   context.CancelCauseFunc
	// claim is set from just before the claim is written.
	claim string
}

// Work runs turns until ctx ends, then drains.
func Work(ctx context.Context, options WorkerOptions) error {
	storing, stopStoring := context.WithCancel(context.WithoutCancel(ctx))
	defer stopStoring()
	running, stopRunning := context.WithCancelCause(storing)
	defer stopRunning(nil)
	w := &worker{
		WorkerOptions: options, lease: newLease(), taking: ctx, running: running, storing: storing, holds: map[Ticket]*hold{},
		slots:     slots{free: options.Self.Slots, freed: newSignal()},
		cooldowns: cooldowns{strikes: map[string]int{}, latest: map[string]turn.Cooldown{}},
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
		_, _ = w.presence.announce(w.storing) // The next beat says the same.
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

// describe returns the worker's beat, with the offers as they are now.
func (w *worker) describe() Beat {
	beat := Beat{Process: w.Self, Worker: true, Cooldowns: w.cooldowns.list()}
	beat.Offers, beat.Draining = w.Runner.Offers(), w.taking.Err() != nil
	beat.Running = beat.Slots - w.slots.available()
	w.mutex.Lock()
	defer w.mutex.Unlock()
	beat.Lease = w.Lease
	for index, offer := range beat.Offers {
		if offer.Problem == "" {
			beat.Offers[index].Problem = w.laneProblem(offer.Provider)
		}
	}
	beat.Agents = slices.DeleteFunc(slices.Clone(beat.Agents), func(agent string) bool { return w.laneProblem(Route{Pinned: agent}.Lane()) != "" })
	w.offers = beat.Offers
	return beat
}

// laneProblem says why the worker must leave a lane alone. The worker is locked.
func (w *worker) laneProblem(name string) string {
	index := slices.IndexFunc(w.lanes, func(lane Lane) bool { return lane.Name == name })
	if index < 0 {
		return fmt.Sprintf("no dispatcher has a lane for %s; add it to the dispatchers' config", name)
	}
	if width, allowed := w.lanes[index].Width, w.Runner.Width(name); allowed > 0 && (width == 0 || width > allowed) {
		return fmt.Sprintf("the lane of %s is wider than the %d at a time that worker %s allows; make serialize and maxConcurrent agree", name, allowed, w.Self.Name)
	}
	return ""
}

func (w *worker) renew(beat Beat, sent time.Time) {
	until := sent.Add(term(beat.Lease))
	w.Runner.Renew(until)
	w.lease.extend(until)
	w.slots.freed.raise() // The lanes to pull may have changed.
}

func (w *worker) readLanes(ctx context.Context) error {
	lanes, err := w.Store.Lanes(ctx)
	if err != nil {
		return err
	}
	if len(lanes) == 0 {
		return errors.New("no lane exists yet")
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.lanes, w.Lease = lanes, lanes[0].Lease
	for _, lane := range lanes {
		w.Lease = min(w.Lease, lane.Lease)
	}
	return nil
}

// keepReadingLanes makes up for a missed notice that a starting dispatcher has changed the lanes.
func (w *worker) keepReadingLanes() {
	for sleep(w.taking, 2*w.pulse()) {
		_ = w.readLanes(w.taking) // The lanes as last read stay in force.
	}
}

func (w *worker) keepOffering() {
	for {
		select {
		case <-w.taking.Done():
			return
		case <-w.Runner.OffersChanged():
			_, _ = w.presence.announce(w.taking) // The next beat says the same.
		}
	}
}

func (w *worker) pulse() time.Duration {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return pulse(w.Lease)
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

func (w *worker) heed(notice Notice) {
	if notice.Forget != "" {
		w.Runner.Forget(notice.Forget)
		return
	}
	w.cooldowns.forgive(notice.Thaw, true)
	if w.readLanes(w.taking) == nil {
		_, _ = w.presence.announce(w.taking) // The next beat says the same.
	}
}

// serves reports whether the worker would take a turn on the route now.
func (w *worker) serves(route Route) bool {
	return w.Fleet.ready(w.Self.ID, route) && w.taking.Err() == nil && w.lease.current().Err() == nil
}

func (w *worker) wantedLanes() []string {
	w.mutex.Lock()
	offers := w.offers
	w.mutex.Unlock()
	var wanted []string
	for _, offer := range offers {
		if offer.Problem == "" && w.serves(Route{Provider: offer.Provider}) {
			wanted = append(wanted, offer.Provider)
		}
		for _, agent := range w.Self.Agents {
			if route := (Route{Provider: offer.Provider, Pinned: agent}); !slices.Contains(wanted, route.Lane()) && w.serves(route) {
				wanted = append(wanted, route.Lane())
			}
		}
	}
	return wanted
}
