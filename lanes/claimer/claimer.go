// Package claimer is the worker's side of the lanes. It pulls tickets, claims their turns in the log, has an Executor
// run them, and commits the results.
//
// A ticket goes through puller.go, tickets.go, claim.go and commit.go, in that order. One that belongs on another
// worker leaves through redirect.go.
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

const (
	// commitGrace is how long a stopping worker keeps trying to store results after it has killed its CLIs.
	commitGrace = 15 * time.Second
)

var (
	errDrained   = errors.New("the worker is stopping")
	errCancelled = errors.New("the turn was cancelled")
)

// Store is what a claimer needs of the store.
type Store interface {
	lanes.Log
	fleet.Roster
	lanes.Messenger
	Lanes(ctx context.Context) ([]lanes.Lane, error)
	// OpenPuller calls arrive with the answer to each pull, which is nil if the lane had no ticket.
	OpenPuller(lane string, arrive func(*lanes.Delivery)) (LanePuller, error)
	// Ack ends a delivery. The lane does not check who sends it, so it is only for a ticket that the log shows spent.
	Ack(ctx context.Context, delivery lanes.Delivery) error
	// Nak returns a delivery whose turn this worker has not claimed.
	Nak(delivery lanes.Delivery, delay time.Duration)
	// Keep restarts a delivery's lease.
	Keep(delivery lanes.Delivery)
	// Answer serves the requests to one worker, and the broadcasts to all, until stop is called.
	Answer(
		worker string, request func(lanes.WorkerRequest) bool, broadcast func(lanes.Broadcast),
	) (stop func(), err error)
}

// Options configures Run.
type Options struct {
	Store    Store
	Fleet    *fleet.View
	Executor Executor
	// Self describes the worker. Its offers are filled in from the Executor.
	Self turn.Member
	// Lease applies until the lanes have been read; then the shortest of theirs does.
	Lease time.Duration
	// Drain is how long running turns may go on once the worker is told to stop.
	Drain time.Duration
	// Crashes is how many of a turn's attempts may crash before the turn fails.
	Crashes int
	// Abort, when closed, ends the drain early.
	Abort <-chan struct{}
	// Check, if set, comes before each try at joining the fleet. If its error is permanent, Run returns it.
	Check func(context.Context) error
	// Failed, when closed, says that the store is lost for good. The worker then kills its CLIs and stores nothing
	// more. The caller ends Run's context too.
	Failed <-chan struct{}
	// Ready is called once the worker has announced itself.
	Ready func()
	Log   zerolog.Logger
}

// claimer is the state of one call of Run.
type claimer struct {
	store      Store
	fleet      *fleet.View
	executor   Executor
	self       turn.Member
	crashLimit int
	log        zerolog.Logger

	presence   fleet.Presence
	lease      *lease
	slots      slots
	cooldowns  fleet.CooldownBook
	workspaces workspaceLines
	publisher  publisher
	// The worker stops in three stages. taking ends when the drain starts: it takes no more turns. running ends at the
	// drain's deadline: it kills its CLIs. storing ends once their turns are handed back, or after commitGrace.
	taking, running, storing context.Context
	// handlers has one goroutine for each active ticket, and for each workspace that turns wait for.
	handlers sync.WaitGroup

	// mutex guards the fields below, and the nonce of each active ticket.
	mutex     sync.Mutex
	lanes     []lanes.Lane
	laneLease time.Duration
	offers    []turn.Offer
	active    map[lanes.Ticket]*activeTicket
	draining  bool
}

// Run runs turns until ctx ends, then drains.
func Run(ctx context.Context, options Options) error {
	storing, stopStoring := context.WithCancel(context.WithoutCancel(ctx))
	defer stopStoring()
	running, stopRunning := context.WithCancelCause(storing)
	defer stopRunning(nil)
	c := &claimer{
		store: options.Store, fleet: options.Fleet, executor: options.Executor, self: options.Self,
		crashLimit: options.Crashes, log: options.Log,
		lease: newLease(), slots: slots{free: options.Self.Slots, freed: wake.NewSignal()},
		taking: ctx, running: running, storing: storing,
		laneLease: options.Lease, active: map[lanes.Ticket]*activeTicket{},
		workspaces: workspaceLines{lines: map[string][]waiter{}},
	}
	defer c.lease.timer.Stop()
	c.presence = fleet.Presence{Roster: c.store, Fleet: c.fleet, Describe: c.heartbeat, Stored: c.renewLease}
	stopAnswering, err := c.store.Answer(c.self.ID, c.serveRequest, c.serveBroadcast)
	if err != nil {
		return err
	}
	defer stopAnswering()
	if err := c.join(ctx, options.Check); retry.IsPermanent(err) {
		return err
	} else if err != nil {
		return nil //nolint:nilerr // The worker was told to stop before it had joined.
	}
	var background sync.WaitGroup
	background.Go(func() { c.presence.Keep(storing, c.heartbeat().Lease) })
	background.Go(c.keepTickets)
	background.Go(c.keepReadingLanes)
	background.Go(c.announceOfferChanges)
	options.Ready()
	pulling := &puller{open: c.store.OpenPuller, slots: &c.slots, wanted: c.wantedLanes, receive: c.receive}
	pulling.run(ctx)

	idle := c.startDrain(options.Drain)
	select {
	case <-idle:
	case <-options.Abort:
	case <-options.Failed:
	case <-time.After(options.Drain):
	}
	stopRunning(errDrained)
	select {
	case <-idle:
	case <-options.Failed:
	case <-time.After(commitGrace):
	}
	stopStoring()
	<-idle
	background.Wait()
	c.presence.Leave()
	return nil
}

// join waits for a dispatcher to have made the lanes, and announces the worker.
func (c *claimer) join(ctx context.Context, check func(context.Context) error) error {
	waiting := retry.NewReporter(c.log, "waiting for NATS and a dispatcher")
	return waiting.Do(ctx, "join the fleet", func() error {
		if check != nil {
			if err := check(ctx); err != nil {
				return err
			}
		}
		if err := c.readLanes(ctx); err != nil {
			return err
		}
		_, err := c.presence.Announce(ctx)
		if retry.IsPermanent(err) {
			// The worker's own heartbeat may be missing for a moment, as while a stream is being restored.
			return errors.New(err.Error())
		}
		return err
	})
}

// startDrain refuses all further tickets, and returns a channel that is closed once the active ones are done.
func (c *claimer) startDrain(deadline time.Duration) <-chan struct{} {
	c.mutex.Lock()
	c.draining = true
	busy := len(c.active) > 0
	c.mutex.Unlock()
	idle := make(chan struct{})
	go func() {
		c.handlers.Wait()
		close(idle)
	}()
	if busy {
		c.log.Info().Stringer("deadline", deadline).Msg("draining; signal again to hand running turns back now")
		c.announce(c.storing)
	}
	return idle
}
