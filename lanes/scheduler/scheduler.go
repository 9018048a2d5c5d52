// Package scheduler is the dispatcher's side of the lanes: it decides which turns may run now, and issues their
// tickets.
//
// A Scheduler follows the log and folds it, entry by entry, into a queue of open turns for each conversation. The
// first turn of a queue is its head, and only a head may run. A pass looks at heads. It either puts a head in line
// for a ticket (see window) or starts a task, which changes the turn in the log: it skips a model, gives up, takes the
// turn from a dead worker, or carries out an op such as a reset. The scheduler learns of its own changes as of any
// other, from the log.
//
// Any number of schedulers may run at once. They issue the same tickets, of which a lane keeps one each, and the log's
// compare-and-set accepts one of their identical changes.
package scheduler

import (
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/turn"
)

// Options configures a Scheduler.
type Options struct {
	Store Store
	// Fleet is this process's view of the workers. The caller feeds it the heartbeats of other processes.
	Fleet *fleet.View
	// Self describes this dispatcher in its heartbeats.
	Self func() turn.Member
	// Share returns an account's share as it is now. It is called with the scheduler locked, so it must not block.
	Share  func(account string) Share
	Lease  time.Duration
	Limits turn.Limits
	// Alone says that no worker is expected but the one in this process, so that a turn need not wait for others.
	Alone bool
	// Passive makes the scheduler only follow the log. It moves no turn on, except one that its caller cancels.
	Passive bool
	// Lane returns a lane's width and pause as last read. It must not block.
	Lane func(name string) lanes.Lane
	// Observe is told of each new entry, with the turn as it was before. The scheduler is locked during the call.
	Observe func(event lanes.LogEvent, before OpenTurn)
	// MayAct reports whether an attempt at a turn could change anything outside its conversation.
	MayAct func(lanes.Entry) bool
	Log    zerolog.Logger
}

// Scheduler is one dispatcher's scheduler. All that it holds is a cache of the log, so it may stop at any moment.
type Scheduler struct {
	store    Store
	options  Options
	presence fleet.Presence
	// ctx ends when the scheduler is to stop, and group counts its goroutines.
	ctx   context.Context
	group sync.WaitGroup
	// tasks makes all changes but saving conversation states and issuing tickets.
	tasks   *taskQueue
	forgets recentForgets

	// mutex guards the fields below it, and every OpenTurn in the queue.
	mutex sync.Mutex
	fold  *fold
	// endAtStart is where the log ended when the fold began.
	endAtStart uint64
	queue      queue
	window     window
	// issuers has, for each lane, the task queue that publishes its tickets.
	issuers map[string]*taskQueue
	index   indexBuffer
	// position is the sequence of the last log event that was folded in.
	position uint64
	// changed is closed at the next change of the queue. It is nil while nobody waits for one.
	changed chan struct{}
	// scheduling is false until the log is folded in up to endAtStart. Before that, a turn that looks open may have
	// finished long ago.
	scheduling bool
}

const (
	parallelSaves = 32
	parallelTasks = 16
)

// Start returns once the scheduler has caught up with the log. It runs until ctx ends; then call Wait.
func Start(ctx context.Context, options Options) (*Scheduler, error) {
	s := newScheduler(ctx, options)
	if !options.Passive {
		if _, err := retry.Value(ctx, func() (fleet.Heartbeat, error) { return s.presence.Announce(ctx) }); err != nil {
			return nil, err
		}
		s.group.Go(func() { s.presence.Keep(ctx, options.Lease) })
	}
	started := make(chan error, 1)
	s.group.Go(func() { s.keepFolding(started) })
	select {
	case err := <-started:
		if err != nil {
			return nil, err
		}
	case <-ctx.Done():
		s.Wait()
		return nil, context.Cause(ctx)
	}
	if options.Passive {
		return s, nil
	}
	s.group.Go(s.keepScheduling)
	s.group.Go(s.keepErasingStrays)
	return s, nil
}

func newScheduler(ctx context.Context, options Options) *Scheduler {
	describe := func() fleet.Heartbeat { return fleet.Heartbeat{Member: options.Self(), Lease: options.Lease} }
	s := &Scheduler{
		store:   options.Store,
		options: options,
		presence: fleet.Presence{
			Roster: options.Store, Fleet: options.Fleet, Describe: describe,
		},
		ctx:     ctx,
		queue:   queue{},
		window:  newWindow(),
		issuers: map[string]*taskQueue{},
		index:   indexBuffer{unsaved: map[uint64]struct{}{}},
	}
	s.tasks = s.newTaskQueue(parallelTasks)
	return s
}

// Wait returns when the scheduler has stopped, written what it can of the index, and left the fleet.
func (s *Scheduler) Wait() {
	s.group.Wait()
	if s.options.Passive {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = s.flushIndex(ctx) // The next scheduler to start writes what is left.
	s.presence.Leave()
}
