package jetstream

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// statesInMemory is how many conversations' states a restore collects before it writes them to the sessions bucket.
const statesInMemory = 10_000

// Restoration says what to restore, and what becomes of the turns that were open.
type Restoration struct {
	Snapshot Snapshot
	// Records yields the records in the order in which TakeSnapshot wrote them.
	Records iter.Seq2[Record, error]
	Layout  Layout
	// Sync returns once all that the server has acknowledged is on disk. It is nil if the server sees to that itself.
	Sync func() error
	// Observe is told of each entry that is restored.
	Observe func(lanes.Entry)
	// Resolve is called after that with the last entry of each open turn, oldest turn first. It returns an entry to
	// append to the turn, or false.
	Resolve func(last lanes.Entry) (_ lanes.Entry, changed bool)
}

// restorer is one restore.
type restorer struct {
	store   *Store
	plan    Restoration
	writers map[area]*bulkWriter
	// open has the last entry of each turn that has not finished so far.
	open map[turn.ID]lanes.Entry
	// leftOut has the turns that Snapshot.Erased removes.
	leftOut map[turn.ID]bool
	// states has the conversation states that are not in the sessions bucket yet.
	states map[turn.ConversationID]storedConversation
}

// Restore loads a snapshot into the store, with the log and the objects at their old sequences. It changes nothing if
// it returns ErrInUse or ErrNotEmpty. After another error the store is empty or marked as half restored, and Restore
// can be called again.
func (s *Store) Restore(ctx context.Context, plan Restoration) error {
	if plan.Sync == nil {
		plan.Sync = func() error { return nil }
	}
	if err := s.checkNobodyListens(ctx, &nats.Msg{Subject: s.restoringSubject()}); err != nil {
		return err
	}
	stopListening, err := s.subscribe(s.restoringSubject(), func(*nats.Msg) {})
	if err != nil {
		return err
	}
	defer stopListening()
	paused, err := s.clearForRestore(ctx, plan.Layout)
	if err != nil {
		return err
	}
	// The marker is on disk before any record is, and goes only when they all are.
	if err := plan.Sync(); err != nil {
		return err
	}
	r := restorer{
		store: s, plan: plan, writers: map[area]*bulkWriter{}, open: map[turn.ID]lanes.Entry{},
		leftOut: map[turn.ID]bool{}, states: map[turn.ConversationID]storedConversation{},
	}
	if err := r.load(ctx); err != nil {
		return err
	}
	if err := r.resolveOpenTurns(ctx); err != nil {
		return err
	}
	for _, lane := range slices.Concat(paused, plan.Snapshot.Paused) {
		if err := s.doThroughOutages(ctx, func() error { return s.SetPaused(ctx, lane, true) }); err != nil {
			return err
		}
	}
	if err := plan.Sync(); err != nil {
		return err
	}
	if err := s.removeMarker(ctx, plan.Layout); err != nil {
		return err
	}
	return plan.Sync()
}

func (r *restorer) load(ctx context.Context) error {
	snapshot := r.plan.Snapshot
	for _, area := range []area{turnArea, objectArea, sessionArea} {
		r.writers[area] = &bulkWriter{store: r.store, area: area}
	}
	for _, area := range []area{keyArea, hintArea, countArea} {
		r.writers[area] = &bulkWriter{store: r.store, area: area, next: 1} // Their sequences mean nothing.
	}
	// The states in the log name revisions of the old bucket. If the new one used those numbers again, a scheduler that
	// reads the log from its start could replace a conversation's state with an earlier one.
	if err := r.writers[sessionArea].startAt(ctx, snapshot.SessionsEnd+1); err != nil {
		return err
	}
	for stored, err := range r.plan.Records {
		if err != nil {
			return err
		}
		if err := r.loadRecord(ctx, stored); err != nil {
			return err
		}
	}
	// The streams go on where they ended, even if their last records had been removed.
	for area, end := range map[area]uint64{turnArea: snapshot.LogEnd, objectArea: snapshot.ObjectsEnd} {
		if err := r.writers[area].skipTo(ctx, end+1); err != nil {
			return err
		}
	}
	for _, writer := range r.writers {
		if err := writer.finish(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *restorer) loadRecord(ctx context.Context, stored Record) error {
	area := area(stored.Area)
	msg := &nats.Msg{Subject: r.store.subject(area, stored.Tail), Header: stored.Header, Data: stored.Data}
	switch area {
	case turnArea:
		return r.loadEntry(ctx, stored.Seq, msg)
	case objectArea:
		if r.leftOut[turn.ID(stored.Tail)] {
			return nil
		}
		return r.writers[area].writeAt(ctx, stored.Seq, msg)
	case keyArea, hintArea, countArea:
		return r.writers[area].write(ctx, msg)
	default:
		return fmt.Errorf("the backup has records of the unknown kind %.40q; upgrade turnpike", stored.Area)
	}
}

func (r *restorer) loadEntry(ctx context.Context, seq uint64, msg *nats.Msg) error {
	found := received(msg)
	found.seq = seq
	// A record that is no entry is restored too, and set aside by its readers as it was before.
	if entry, err := r.store.entry(found); err == nil {
		id := entry.Turn.ID
		if entry.Turn.Order < r.plan.Snapshot.Erased[id.Conversation()] {
			r.leftOut[id] = true
			return nil
		}
		entry.EncodedPayload = nil
		r.plan.Observe(entry)
		if entry.Kind == lanes.Finished {
			delete(r.open, id)
		} else {
			r.open[id] = entry
		}
		if err := r.foldState(ctx, entry); err != nil {
			return err
		}
	}
	return r.writers[turnArea].writeAt(ctx, seq, msg)
}

func (r *restorer) resolveOpenTurns(ctx context.Context) error {
	byAge := func(a, b lanes.Entry) int { return cmp.Compare(a.Plan.Accepted, b.Plan.Accepted) }
	for _, last := range slices.SortedFunc(maps.Values(r.open), byAge) {
		next, changed := r.plan.Resolve(last)
		if !changed {
			continue
		}
		bounded, cancel := context.WithTimeout(ctx, outageWait)
		placed, err := lanes.Update(bounded, r.store, last, func(now lanes.Entry) (lanes.Entry, *lanes.Payload, bool) {
			return next, nil, now.Seq == last.Seq
		})
		cancel()
		if err != nil {
			return fmt.Errorf("end the open turn %s: %w", last.Turn.ID, err)
		}
		if err := r.foldState(ctx, placed); err != nil {
			return err
		}
	}
	return r.writeStates(ctx)
}

// foldState applies an entry to its conversation's state. The old bucket cannot be copied instead, because it goes on
// changing while the log is read.
func (r *restorer) foldState(ctx context.Context, entry lanes.Entry) (err error) {
	if entry.Conversation == nil {
		return nil
	}
	id := entry.Turn.ID.Conversation()
	stored, inMemory := r.states[id]
	// Only a turn without an answer adds to the earlier state. A success replaces it.
	if !inMemory && entry.State != turn.Succeeded {
		stored, err = throughOutages(ctx, r.store, func() (storedConversation, error) {
			return r.store.conversation(ctx, id)
		})
		if err != nil {
			return err
		}
	}
	stored.ConversationState, _ = entry.Conversation.Over(stored.ConversationState)
	stored.Seq = entry.Seq
	stored.Revision = 0
	r.states[id] = stored
	if len(r.states) < statesInMemory {
		return nil
	}
	return r.writeStates(ctx)
}

func (r *restorer) writeStates(ctx context.Context) error {
	writer := r.writers[sessionArea]
	for id, stored := range r.states {
		if err := writer.write(ctx, r.store.conversationRecord(id, stored)); err != nil {
			return err
		}
	}
	clear(r.states)
	return writer.flush(ctx)
}
