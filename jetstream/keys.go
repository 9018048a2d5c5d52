package jetstream

import (
	"context"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// NoteKey records, as durably as a turn, which of the account's turns a key names.
func (s *Store) NoteKey(ctx context.Context, account, key string, id turn.ID) error {
	_, err := s.put(ctx, record(s.subject(keyArea, scratchTail(account, key)), encode(id)))
	return err
}

// Find returns what NoteKey recorded last, or lanes.ErrAbsent.
func (s *Store) Find(ctx context.Context, account, key string) (turn.ID, error) {
	return decode[turn.ID](s.get(ctx, keyArea, selector{Last: s.subject(keyArea, scratchTail(account, key))}))
}

// Outcome is what is kept of a reset or a forget that a later forget has erased. It holds no name or text.
type Outcome struct {
	Op   lanes.Op  `json:"op"`
	Turn turn.Turn `json:"turn"`
}

// keepOutcome stores the outcome that a record of the log holds, if it ends a reset or a forget.
func (s *Store) keepOutcome(ctx context.Context, found message) error {
	entry, unsound := s.entry(found)
	if unsound != nil || entry.Kind != lanes.Finished || entry.Op != lanes.OpReset && entry.Op != lanes.OpForget {
		return nil //nolint:nilerr // A record that cannot be read has no outcome.
	}
	ended := entry.Turn
	outcome := Outcome{Op: entry.Op, Turn: turn.Turn{
		ID: ended.ID, Account: ended.Account, State: ended.State, Preview: "(" + string(entry.Op) + ")",
		Attempts: []turn.Attempt{}, Order: ended.Order, CreatedAt: ended.CreatedAt, FinishedAt: ended.FinishedAt,
	}}
	_, err := s.put(ctx, record(s.subject(keyArea, string(ended.ID)), encode(outcome)))
	return err
}

// Outcome returns that of an erased reset or forget, for one retention, or lanes.ErrAbsent.
func (s *Store) Outcome(ctx context.Context, id turn.ID) (Outcome, error) {
	return decode[Outcome](s.get(ctx, keyArea, selector{Last: s.subject(keyArea, string(id))}))
}
