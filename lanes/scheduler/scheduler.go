package scheduler

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/internal/logs"
	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/turn"
)

// Store is what a dispatcher needs of the store.
type Store interface {
	lanes.Log
	fleet.Roster
	lanes.Messenger
	lanes.Index
	// Follow calls apply for each entry from a sequence on, in order, until ctx ends.
	Follow(ctx context.Context, from uint64, apply func(lanes.LogEvent))
	// End returns the log's last sequence.
	End(ctx context.Context) (uint64, error)
	// SaveConversation stores a finished entry's memory, unless a later entry's is there.
	SaveConversation(ctx context.Context, conversation turn.ConversationID, memory lanes.ConversationState, seq uint64) error
	// Issue puts a ticket on its lane, unless it is there.
	Issue(ctx context.Context, ticket lanes.Ticket) error
	// Withdraw removes a spent ticket from its lane.
	Withdraw(ctx context.Context, ticket lanes.Ticket) error
	Nak(delivery lanes.Delivery, delay time.Duration)
	// Erase removes what the conversation stored before a log sequence; thoroughly also overwrites it on disk.
	Erase(ctx context.Context, conversation turn.ConversationID, before uint64, thoroughly bool) error
	// EraseStrays removes what was written late for the turns that a forget has erased. It spares all later turns.
	EraseStrays(ctx context.Context, conversation turn.ConversationID, before uint64) error
	Notify(notice lanes.Broadcast)
}

// Options configures a Releaser.
type Options struct {
	Store  Store
	Fleet  *fleet.View
	Self   turn.Process
	Lease  time.Duration
	Limits turn.Limits
	// Alone says that no worker is expected but the one in this process.
	Alone bool
	// Passive makes the releaser only follow the log. It moves no turn on, except one that its caller cancels.
	Passive bool
	// Lane returns a lane as last read.
	Lane func(name string) lanes.Lane
	// Observe is told of each new entry, with the turn as it was before.
	Observe func(note lanes.LogEvent, before OpenTurn)
	Log     zerolog.Logger
}

// Scheduler is a dispatcher's share of the scheduling. Any number may run at once: they issue the same tickets, and
// the log picks one of their identical changes. Its memory is only a cache of the log.
type Scheduler struct {
	Options
	presence fleet.Presence
	ctx      context.Context
	group    sync.WaitGroup
	saves    taskQueue
	tasks    taskQueue
	forgets  forgets

	mutex   sync.Mutex
	queue   queue
	tickets map[string]*taskQueue
	index   indexBuffer
	// position is the last sequence folded in, and moved is closed at the next change.
	position uint64
	moved    chan struct{}
	// backlogEnd is where the log ended when this process started. Nothing is released before that is folded in.
	backlogEnd uint64
	releasing  bool
}

const (
	passInterval = 500 * time.Millisecond
	saveWidth    = 32
	taskWidth    = 16
)

// Start returns once the releaser has caught up with the log. It runs until ctx ends; then call Wait.
func Start(ctx context.Context, options Options) (*Scheduler, error) {
	r := &Scheduler{Options: options, ctx: ctx, queue: queue{}, tickets: map[string]*taskQueue{}}
	r.saves = taskQueue{ctx: ctx, group: &r.group, width: saveWidth}
	r.tasks = taskQueue{ctx: ctx, group: &r.group, width: taskWidth}
	r.presence = fleet.Presence{Roster: r.Store, Fleet: r.Fleet, Describe: func() fleet.Heartbeat { return fleet.Heartbeat{Process: r.Self, Lease: r.Lease} }}
	checkpoint, err := retry.Value(ctx, func() (lanes.Checkpoint, error) { return r.Store.Checkpoint(ctx) })
	if err != nil {
		return nil, err
	}
	if r.backlogEnd, err = retry.Value(ctx, func() (uint64, error) { return r.Store.End(ctx) }); err != nil {
		return nil, err
	}
	if !r.Passive {
		if _, err := retry.Value(ctx, func() (fleet.Heartbeat, error) { return r.presence.Announce(ctx) }); err != nil {
			return nil, err
		}
		r.group.Go(func() { r.presence.Keep(ctx, r.Lease) })
	}
	from := max(checkpoint.Oldest, 1)
	r.index, r.position = indexBuffer{checkpoint: checkpoint, unsaved: map[uint64]struct{}{}}, from-1
	r.group.Go(func() { r.Store.Follow(ctx, from, r.apply) })
	if err := r.reach(ctx, r.backlogEnd); err != nil {
		r.Wait()
		return nil, err
	}
	if r.Passive {
		return r, nil
	}
	r.mutex.Lock()
	r.releasing = true
	r.mutex.Unlock()
	r.group.Go(r.keepScheduling)
	r.group.Go(r.keepRecording)
	r.group.Go(r.keepErasingStrays)
	return r, nil
}

// Wait returns when the releaser has stopped.
func (r *Scheduler) Wait() {
	r.group.Wait()
	if r.Passive {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	r.record(ctx)
	r.presence.Leave()
}

// Sync returns once the releaser has seen everything that was written before the call.
func (r *Scheduler) Sync(ctx context.Context) error {
	end, err := r.Store.End(ctx)
	if err != nil {
		return err
	}
	return r.reach(ctx, end)
}

// Settle is Sync, and also waits until the sessions bucket has the conversation's latest memory.
func (r *Scheduler) Settle(ctx context.Context, id turn.ConversationID) error {
	if err := r.Sync(ctx); err != nil {
		return err
	}
	return r.await(ctx, func() bool { return r.queue[id] == nil || r.queue[id].unsaved == 0 })
}

func (r *Scheduler) wake() {
	if r.moved != nil {
		close(r.moved)
		r.moved = nil
	}
}

func (r *Scheduler) reach(ctx context.Context, seq uint64) error {
	return r.await(ctx, func() bool { return r.position >= seq })
}

// await returns once a condition on the locked releaser holds.
func (r *Scheduler) await(ctx context.Context, holds func() bool) error {
	for {
		r.mutex.Lock()
		if holds() {
			r.mutex.Unlock()
			return nil
		}
		if r.moved == nil {
			r.moved = make(chan struct{})
		}
		moved := r.moved
		r.mutex.Unlock()
		select {
		case <-moved:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (r *Scheduler) apply(note lanes.LogEvent) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.position = note.Seq
	r.wake()
	if note.ID == "" {
		return
	}
	if note.Seq <= r.index.checkpoint.Through {
		note.Conversation = nil // The checkpoint never passes a memory that is not saved.
	}
	if r.Passive {
		r.watch(note)
		return
	}
	r.index.add(note)
	before, wasOpen := r.queue.apply(note)
	if wasOpen && note.Op == lanes.OpForget && note.Erased() {
		r.forgets.add(note.ID.Conversation(), before.Accepted)
	}
	if note.Conversation != nil {
		r.saves.add(func() { r.save(note) })
	}
	if !r.releasing {
		return
	}
	r.Observe(note, before)
	if wasOpen && before.Waiting() && (note.Kind == lanes.Requeued || note.Kind == lanes.Finished) && before.Op == "" && !before.handled.IsZero() {
		// No worker may ever pull this lane, so its spent tickets cannot be left to them.
		r.tasks.add(func() { _ = r.Store.Withdraw(r.ctx, before.ticket()) }) // The sweep removes any that are missed.
	}
	r.scheduleConversation(note.ID.Conversation())
}

// watch is apply for a passive releaser.
func (r *Scheduler) watch(note lanes.LogEvent) {
	note.Conversation = nil
	r.index.add(note)
	r.queue.apply(note)
	// The turn's worker stopped with the last service, so it will not answer the cancel.
	if open := r.queue.find(note.ID); open != nil && note.Cancel && note.Seq > r.backlogEnd {
		r.newPass().startTask(open, r.reclaim)
	}
}

func (r *Scheduler) save(note lanes.LogEvent) {
	id := note.ID.Conversation()
	err := retry.Do(r.ctx, func() error { return r.Store.SaveConversation(r.ctx, id, *note.Conversation, note.Seq) })
	if err != nil {
		if r.ctx.Err() == nil {
			logs.ForTurn(r.Log, note.ID).Error().Err(err).Msg("leaving a conversation to another dispatcher")
		}
		return
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	delete(r.index.unsaved, note.Seq)
	r.queue.saved(id)
	r.wake()
	if r.releasing {
		r.scheduleConversation(id)
	}
}

// OpenBefore returns the ids of a conversation's open turns that were accepted before a sequence, in order.
func (r *Scheduler) OpenBefore(id turn.ConversationID, seq uint64) (ids []turn.ID) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if line := r.queue[id]; line != nil {
		for _, open := range line.turns {
			if open.Accepted < seq {
				ids = append(ids, open.ID)
			}
		}
	}
	return ids
}

// ErasesAfter reports whether a conversation has an open forget or expiry that was accepted after a sequence.
func (r *Scheduler) ErasesAfter(id turn.ConversationID, seq uint64) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	erases := func(open *OpenTurn) bool { return open.Op.Erases() && open.Accepted > seq }
	return r.queue[id] != nil && slices.ContainsFunc(r.queue[id].turns, erases)
}

// EachOpen calls visit for every open turn, in no order. Scheduling stands still meanwhile.
func (r *Scheduler) EachOpen(visit func(*OpenTurn)) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, line := range r.queue {
		for _, open := range line.turns {
			visit(open)
		}
	}
}

// Spent reports whether the releaser has seen the ticket's turn move past it.
func (r *Scheduler) Spent(ticket lanes.Ticket) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	open := r.queue.find(ticket.Turn)
	return ticket.Seq <= r.position && (open == nil || !open.newer && open.ticket() != ticket)
}

// WaitingIn counts a conversation's turns that wait.
func (r *Scheduler) WaitingIn(id turn.ConversationID) int {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	line := r.queue[id]
	if line == nil || len(line.turns) == 0 {
		return 0
	}
	if line.turns[0].Waiting() {
		return len(line.turns)
	}
	return len(line.turns) - 1
}
