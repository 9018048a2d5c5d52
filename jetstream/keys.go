package jetstream

import (
	"context"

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
