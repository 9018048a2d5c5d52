package dispatcher

import (
	"context"
	"errors"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// Find returns the account's turn with this key, for a caller that does not know its conversation.
func (s *Service) Find(ctx context.Context, account, key string) (turn.Turn, error) {
	if err := turn.CheckAccount(account); err != nil {
		return turn.Turn{}, err
	}
	id, err := persist(ctx, s, func(ctx context.Context) (turn.ID, error) { return s.store.Find(ctx, account, key) })
	if errors.Is(err, lanes.ErrAbsent) {
		return turn.Turn{}, turn.Refuse(turn.CodeNotFound, "no turn has that key")
	} else if err != nil {
		return turn.Turn{}, err
	}
	return s.Get(ctx, account, id)
}
