package jetstream

import (
	"context"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// RecordKey records which of the account's turns an idempotency key names. The record is as durable as a turn.
func (s *Store) RecordKey(ctx context.Context, account, key string, id turn.ID) error {
	_, err := s.put(ctx, record(s.subject(keyArea, accountTail(account, key)), encode(id)))
	return err
}

// TurnOfKey returns the turn that was last recorded for an idempotency key, or lanes.ErrAbsent.
func (s *Store) TurnOfKey(ctx context.Context, account, key string) (turn.ID, error) {
	return decode[turn.ID](s.getLast(ctx, keyArea, accountTail(account, key)))
}

// Outcome is what is kept of a reset or a forget that a later forget has erased. Without it, a repeat of that request
// would look new and wipe the conversation again. It holds no name or text.
type Outcome struct {
	Op   lanes.Op  `json:"op"`
	Turn turn.Turn `json:"turn"`
}

// keepOutcome stores an Outcome if the record of the log is the finished entry of a reset or a forget.
func (s *Store) keepOutcome(ctx context.Context, found message) error {
	entry, parseErr := s.entry(found)
	resetsOrForgets := entry.Op == lanes.OpReset || entry.Op == lanes.OpForget
	if parseErr != nil || entry.Kind != lanes.Finished || !resetsOrForgets {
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

// Outcome returns how an erased reset or forget ended, or lanes.ErrAbsent. An outcome is kept for one retention.
func (s *Store) Outcome(ctx context.Context, id turn.ID) (Outcome, error) {
	return decode[Outcome](s.getLast(ctx, keyArea, string(id)))
}
