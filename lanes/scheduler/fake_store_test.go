package scheduler

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/turn"
)

var (
	errOutage = errors.New("the store is away")
	errSilent = errors.New("the worker does not answer")
)

// fakeStore is a Store in memory. It waits only on channels, so it works inside a synctest bubble.
// A test reads and changes its state through read and change.
type fakeStore struct {
	mutex sync.Mutex
	state storeState
	// appended is closed, and replaced, whenever the log grows.
	appended chan struct{}
}

// storeState is what a fakeStore holds, the faults that it is to show, and a record of what it was asked to do.
type storeState struct {
	// clockOffset is how far the store's clock is ahead of the hosts'.
	clockOffset time.Duration
	// log has the entry with the sequence n at index n-1.
	log           []loggedEntry
	tickets       map[string][]lanes.Ticket
	conversations map[turn.ConversationID]savedConversation
	heartbeats    map[string]storedHeartbeat
	checkpoint    lanes.Checkpoint
	rows          []lanes.Row
	// listeners hear every heartbeat that is stored.
	listeners []*fleet.View
	// answering has the workers that answer requests. Each says that it still runs the turn.
	answering map[string]bool

	failSaves bool
	// unapplied is how many of the latest entries Last and Tail do not see yet, though Follow does.
	unapplied int

	followedFrom []uint64
	recoveries   []lanes.Recovery
	naks         []lanes.Delivery
	broadcasts   []lanes.Broadcast
	strayChecks  int
}

type loggedEntry struct {
	entry  lanes.Entry
	at     time.Time
	erased bool
}

type savedConversation struct {
	state lanes.ConversationState
	seq   uint64
}

type storedHeartbeat struct {
	heartbeat fleet.Heartbeat
	at        time.Time
}

func newFakeStore() *fakeStore {
	return &fakeStore{appended: make(chan struct{}), state: storeState{
		tickets:       map[string][]lanes.Ticket{},
		conversations: map[turn.ConversationID]savedConversation{},
		heartbeats:    map[string]storedHeartbeat{},
		answering:     map[string]bool{},
	}}
}

// lock returns the function that unlocks the store again, for use with defer.
func (f *fakeStore) lock() (unlock func()) {
	f.mutex.Lock()
	return f.mutex.Unlock
}

func (f *fakeStore) change(edit func(*storeState)) {
	defer f.lock()()
	edit(&f.state)
}

// read returns a copy of the state. Its maps but the tickets are shared, so use them only while all is idle.
func (f *fakeStore) read() storeState {
	defer f.lock()()
	state := f.state
	state.tickets = map[string][]lanes.Ticket{}
	for lane, tickets := range f.state.tickets {
		state.tickets[lane] = slices.Clone(tickets)
	}
	return state
}

// The log.

func (s *storeState) last(id turn.ID) (lanes.Entry, error) {
	for _, logged := range slices.Backward(s.log[:len(s.log)-s.unapplied]) {
		if logged.entry.Turn.ID == id && !logged.erased {
			return logged.entry, nil
		}
	}
	return lanes.Entry{}, lanes.ErrAbsent
}

func (f *fakeStore) Append(_ context.Context, entry lanes.Entry, _ *lanes.Payload, tip uint64) (lanes.Entry, error) {
	defer f.lock()()
	last, _ := f.state.last(entry.Turn.ID) // A new turn's tip is 0.
	if last.Seq != tip {
		return entry, lanes.ErrConflict
	}
	entry = entry.Placed(uint64(len(f.state.log) + 1))
	f.state.log = append(f.state.log, loggedEntry{entry: entry, at: time.Now().Add(f.state.clockOffset)})
	close(f.appended)
	f.appended = make(chan struct{})
	return entry, nil
}

func (f *fakeStore) Last(_ context.Context, id turn.ID) (lanes.Entry, error) {
	defer f.lock()()
	return f.state.last(id)
}

func (f *fakeStore) Next(_ context.Context, id turn.ConversationID, after uint64) (lanes.Entry, error) {
	defer f.lock()()
	for _, logged := range f.state.log[after:] {
		if logged.entry.Turn.ID.Conversation() == id && !logged.erased {
			return logged.entry, nil
		}
	}
	return lanes.Entry{}, lanes.ErrAbsent
}

func (f *fakeStore) End(context.Context) (uint64, error) {
	defer f.lock()()
	return uint64(len(f.state.log)), nil
}

func (f *fakeStore) Tail(context.Context) (lanes.Anchor, error) {
	defer f.lock()()
	return lanes.Anchor{Seq: uint64(len(f.state.log) - f.state.unapplied)}, nil
}

func (f *fakeStore) CheckAnchor(_ context.Context, anchor lanes.Anchor) error {
	defer f.lock()()
	if anchor.Seq > uint64(len(f.state.log)) {
		return lanes.ErrOtherHistory
	}
	return nil
}

func (f *fakeStore) Reconcile(_ context.Context, recovery lanes.Recovery) (lanes.Checkpoint, error) {
	defer f.lock()()
	f.state.recoveries = append(f.state.recoveries, recovery)
	if f.state.checkpoint.Through > uint64(len(f.state.log)) {
		f.state.checkpoint, f.state.rows = lanes.Checkpoint{}, nil
	}
	return f.state.checkpoint, nil
}

func (f *fakeStore) AuditLog(context.Context, uint64, lanes.Recovery) error { return nil }

// cutLog drops all but the first entries, as when the server comes back with an older log.
func (f *fakeStore) cutLog(keep int) {
	defer f.lock()()
	f.state.log = f.state.log[:keep]
	close(f.appended)
	f.appended = make(chan struct{})
}

func (f *fakeStore) Follow(ctx context.Context, from uint64, _ lanes.Anchor, apply func(lanes.LogEvent)) error {
	f.change(func(state *storeState) { state.followedFrom = append(state.followedFrom, from) })
	for {
		if err := f.CheckAnchor(ctx, lanes.Anchor{Seq: from - 1}); err != nil {
			return err
		}
		events, appended := f.eventsFrom(from)
		for _, event := range events {
			apply(event)
		}
		from += uint64(len(events))
		select {
		case <-appended:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (f *fakeStore) eventsFrom(seq uint64) (events []lanes.LogEvent, appended <-chan struct{}) {
	defer f.lock()()
	for _, logged := range f.state.log[seq-1:] {
		entry := logged.entry
		event := lanes.LogEvent{Seq: entry.Seq, At: logged.at}
		if !logged.erased {
			event.ID, event.Header, event.Conversation = entry.Turn.ID, entry.Header, entry.Conversation
		}
		events = append(events, event)
	}
	return events, f.appended
}

func (f *fakeStore) Erase(_ context.Context, id turn.ConversationID, before uint64, _ bool) error {
	defer f.lock()()
	for index, logged := range f.state.log {
		if logged.entry.Turn.ID.Conversation() == id && logged.entry.Plan.Accepted < before {
			f.state.log[index].erased = true
		}
	}
	return nil
}

func (f *fakeStore) EraseStrays(context.Context, turn.ConversationID, uint64) error {
	defer f.lock()()
	f.state.strayChecks++
	return nil
}

// Publish drops the event, as the real store may.
func (f *fakeStore) Publish(turn.ID, turn.Event) {}

// The sessions bucket.

func (f *fakeStore) Conversation(_ context.Context, id turn.ConversationID) (lanes.ConversationState, error) {
	defer f.lock()()
	return f.state.conversations[id].state, nil
}

func (f *fakeStore) SaveConversation(
	_ context.Context, id turn.ConversationID, state lanes.ConversationState, seq uint64,
) error {
	defer f.lock()()
	if f.state.failSaves {
		return errOutage
	}
	if saved := f.state.conversations[id]; saved.seq < seq {
		state, _ = state.Over(saved.state)
		f.state.conversations[id] = savedConversation{state: state, seq: seq}
	}
	return nil
}

func (f *fakeStore) RestoreConversation(
	ctx context.Context, id turn.ConversationID, state lanes.ConversationState, seq uint64,
) error {
	return f.SaveConversation(ctx, id, state, seq)
}

// The lanes.

func (f *fakeStore) Issue(_ context.Context, ticket lanes.Ticket) error {
	defer f.lock()()
	if !slices.Contains(f.state.tickets[ticket.Lane], ticket) {
		f.state.tickets[ticket.Lane] = append(f.state.tickets[ticket.Lane], ticket)
	}
	return nil
}

func (f *fakeStore) Withdraw(_ context.Context, ticket lanes.Ticket) error {
	defer f.lock()()
	isIt := func(other lanes.Ticket) bool { return other == ticket }
	f.state.tickets[ticket.Lane] = slices.DeleteFunc(f.state.tickets[ticket.Lane], isIt)
	return nil
}

func (f *fakeStore) Nak(delivery lanes.Delivery, _ time.Duration) {
	defer f.lock()()
	f.state.naks = append(f.state.naks, delivery)
}

// The index.

func (f *fakeStore) Checkpoint(context.Context) (lanes.Checkpoint, error) {
	defer f.lock()()
	return f.state.checkpoint, nil
}

func (f *fakeStore) Record(_ context.Context, next lanes.Checkpoint, rows []lanes.Row) (lanes.Checkpoint, error) {
	defer f.lock()()
	if next.Page == f.state.checkpoint.Page {
		next.Page++
		f.state.checkpoint = next
		f.state.rows = append(f.state.rows, rows...)
	}
	return f.state.checkpoint, nil
}

// The fleet.

func (f *fakeStore) Announce(_ context.Context, heartbeat fleet.Heartbeat) error {
	defer f.lock()()
	f.state.heartbeats[heartbeat.ID] = storedHeartbeat{heartbeat: heartbeat, at: time.Now().Add(f.state.clockOffset)}
	for _, view := range f.state.listeners {
		view.Hear(heartbeat, 0)
	}
	return nil
}

func (f *fakeStore) Heartbeat(_ context.Context, id string) (fleet.Heartbeat, time.Time, error) {
	defer f.lock()()
	stored, found := f.state.heartbeats[id]
	if !found {
		return fleet.Heartbeat{}, time.Time{}, lanes.ErrAbsent
	}
	return stored.heartbeat, stored.at, nil
}

func (f *fakeStore) Roll(_ context.Context, _ string, hear func(fleet.Heartbeat, time.Duration)) error {
	defer f.lock()()
	for _, stored := range f.state.heartbeats {
		hear(stored.heartbeat, time.Since(stored.at))
	}
	return nil
}

func (f *fakeStore) Ask(_ context.Context, worker string, _ lanes.WorkerRequest) (bool, error) {
	defer f.lock()()
	if !f.state.answering[worker] {
		return false, errSilent
	}
	return true, nil
}

func (f *fakeStore) Notify(broadcast lanes.Broadcast) {
	defer f.lock()()
	f.state.broadcasts = append(f.state.broadcasts, broadcast)
}
