package dispatcher

import (
	"cmp"
	"context"
	"errors"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// NoteKey lets Find return the request's turn, for as long as the retention. Call it before the request is submitted.
func (s *Service) NoteKey(ctx context.Context, account string, request turn.Request) error {
	if err := cmp.Or(turn.CheckAccount(account), s.options.Settings.Limits.Check(request)); err != nil {
		return err
	}
	_, err := persist(ctx, s, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.store.NoteKey(ctx, account, request.Key, request.ID(account))
	})
	return err
}

// Find returns the account's turn with a noted key, for a caller that does not know its conversation.
func (s *Service) Find(ctx context.Context, account, key string) (turn.Turn, error) {
	if err := turn.CheckAccount(account); err != nil {
		return turn.Turn{}, err
	}
	id, err := persist(ctx, s, func(ctx context.Context) (turn.ID, error) { return s.store.Find(ctx, account, key) })
	if errors.Is(err, lanes.ErrAbsent) || errors.Is(err, lanes.ErrMalformed) {
		return turn.Turn{}, turn.Refuse(turn.CodeNotFound, "no turn has that key")
	} else if err != nil {
		return turn.Turn{}, err
	}
	return s.Get(ctx, account, id)
}
