package jetstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// All accounts share the stream of deltas, which drops its oldest messages, so one account's output can push out the
// events of another's running turn. The worker therefore keeps the first events of each running attempt. If the stream
// has lost them, it stores them again as one message, the copy, on a subject that no watcher listens to.

const (
	// Each attempt is checked every copyCheckEvery. A check costs as much as a dozen deltas, so an account with
	// hundreds of attempts has one checked every accountCheckEvery instead.
	copyCheckEvery    = 2 * time.Second
	accountCheckEvery = 10 * time.Millisecond
	// These bound the events that are kept, and so also how much of the stream one account's copies take.
	copyBytes        = turn.PieceBytes
	accountCopyBytes = 2 << 20
)

// keptEvents is the start of a running attempt's events.
type keptEvents struct {
	fence uint64
	// encoded has count events in JSON, with a comma before each.
	encoded []byte
	count   uint64
	check   *time.Timer
	account *keptAccount
	// pushedOut says that a check has found the stream without the first event. Only the checks use it.
	pushedOut bool
}

// keptAccount adds up what is kept for one account.
type keptAccount struct{ attempts, bytes int }

// checkPause returns how long one of the account's attempts waits for its next check.
func (a *keptAccount) checkPause() time.Duration {
	return max(copyCheckEvery, time.Duration(a.attempts)*accountCheckEvery)
}

type keptTurn struct {
	store *Store
	id    turn.ID
}

// kept is shared by all stores, since it bounds the memory of the process.
var kept = struct {
	mutex    sync.Mutex
	turns    map[keptTurn]*keptEvents
	accounts map[string]*keptAccount
}{turns: map[keptTurn]*keptEvents{}, accounts: map[string]*keptAccount{}}

// copySubject ends in one word, like the turn's own subject, so that erasing a conversation finds it.
func (s *Store) copySubject(id turn.ID) string { return s.subject(deltaArea, string(id)+"_copy") }

// keep adds a published event to those of its attempt, unless a limit has been reached.
func (s *Store) keep(id turn.ID, event turn.Event, encoded []byte) {
	key := keptTurn{s, id}
	kept.mutex.Lock()
	defer kept.mutex.Unlock()
	if event.Cursor.Index == 0 || event.Type == turn.EventDone {
		dropKept(key)
	}
	if event.Type == turn.EventAttempt && event.Cursor.Index == 0 {
		startKept(key, event.Cursor.Fence)
	}
	events := kept.turns[key]
	if events == nil || event.Cursor != (turn.Cursor{Fence: events.fence, Index: events.count}) {
		return
	}
	size := 1 + len(encoded)
	if len(events.encoded)+size > copyBytes || events.account.bytes+size > accountCopyBytes {
		return
	}
	events.encoded = append(append(events.encoded, ','), encoded...)
	events.count++
	events.account.bytes += size
}

// startKept needs kept.mutex.
func startKept(key keptTurn, fence uint64) {
	account := kept.accounts[key.id.Account()]
	if account == nil {
		account = &keptAccount{}
		kept.accounts[key.id.Account()] = account
	}
	account.attempts++
	started := &keptEvents{fence: fence, account: account}
	started.check = time.AfterFunc(account.checkPause(), func() { key.store.checkKept(key, started) })
	kept.turns[key] = started
}

// dropKept needs kept.mutex.
func dropKept(key keptTurn) {
	events := kept.turns[key]
	if events == nil {
		return
	}
	events.check.Stop()
	delete(kept.turns, key)
	events.account.bytes -= len(events.encoded)
	events.account.attempts--
	if events.account.attempts == 0 {
		delete(kept.accounts, key.id.Account())
	}
}

// checkKept stores a copy if one is needed, and checks again later unless the attempt is over.
func (s *Store) checkKept(key keptTurn, events *keptEvents) {
	ctx, cancel := context.WithTimeout(context.Background(), requestWait)
	defer cancel()
	lost := s.hasLostStart(ctx, key.id, events)
	// An attempt may end with no event. The log is asked last, so that no copy brings back a forgotten turn's text.
	last, err := s.Last(ctx, key.id)
	running := err == nil && last.Turn.State == turn.Running && last.Fence == events.fence
	over := s.conn.IsClosed() || errors.Is(err, lanes.ErrAbsent) || err == nil && !running
	kept.mutex.Lock()
	defer kept.mutex.Unlock()
	if kept.turns[key] != events {
		return
	}
	if over {
		dropKept(key)
		return
	}
	if lost && running && events.count > 0 {
		list := slices.Concat([]byte("["), bytes.TrimPrefix(events.encoded, []byte(",")), []byte("]"))
		copied := record(s.copySubject(key.id), list)
		// Every Publish waits for kept.mutex, so this must not use the connection that waits for the disk.
		_ = s.eventConn.PublishMsg(copied) // The next check finds out if it was lost.
	}
	events.check.Reset(events.account.checkPause())
}

// hasLostStart reports whether the stream is known to hold neither the attempt's first event nor a copy.
func (s *Store) hasLostStart(ctx context.Context, id turn.ID, events *keptEvents) bool {
	// Once a subject has lost a message, NATS must search the stream for its oldest. So that is not asked for again.
	if !events.pushedOut {
		oldest := selector{Seq: 1, Next: s.subject(deltaArea, string(id))}
		first, err := decode[turn.Event](s.getFromReplica(ctx, deltaArea, oldest))
		if err == nil && !first.Cursor.After(turn.Cursor{Fence: events.fence}) {
			return false
		}
		events.pushedOut = err == nil
	}
	_, err := s.readCopy(ctx, id, events.fence)
	return errors.Is(err, lanes.ErrAbsent)
}

// readCopy returns the copy of an attempt's first events, or lanes.ErrAbsent.
func (s *Store) readCopy(ctx context.Context, id turn.ID, fence uint64) ([]turn.Event, error) {
	events, err := decode[[]turn.Event](s.getFromReplica(ctx, deltaArea, selector{Last: s.copySubject(id)}))
	if err == nil && (len(events) == 0 || events[0].Cursor.Fence != fence) {
		return nil, fmt.Errorf("the copy is of another attempt: %w", lanes.ErrAbsent)
	}
	return events, err
}
