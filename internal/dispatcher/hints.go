package dispatcher

import (
	"context"
	"errors"

	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// NoteKey records which turn the request's key names, so that Find can return it until the retention has passed.
// Call it before the request is submitted.
func (s *Service) NoteKey(ctx context.Context, account string, request turn.Request) error {
	if err := s.checkRequest(account, request); err != nil {
		return err
	}
	return s.retry(ctx, func(ctx context.Context) error {
		return s.store.RecordKey(ctx, account, request.Key, request.ID(account))
	})
}

// Find returns the account's turn with a noted key, for a caller that does not know its conversation.
func (s *Service) Find(ctx context.Context, account, key string) (turn.Turn, error) {
	if err := turn.CheckAccount(account); err != nil {
		return turn.Turn{}, err
	}
	id, err := retryValue(ctx, s, func(ctx context.Context) (turn.ID, error) {
		return s.store.TurnOfKey(ctx, account, key)
	})
	if errors.Is(err, lanes.ErrAbsent) || errors.Is(err, lanes.ErrMalformed) {
		return turn.Turn{}, turn.Refuse(turn.CodeNotFound, "no turn has that key")
	}
	if err != nil {
		return turn.Turn{}, err
	}
	return s.Get(ctx, account, id)
}

// TakesHistory reports whether the model that a request would try first keeps no session, and is sent the whole
// conversation with each turn. It reports false while one of its workers is too old to promise that.
func (s *Service) TakesHistory(account string, request turn.Request) bool {
	current := s.Config()
	_, chain, err := policy.Route(current, account, request)
	if err != nil {
		return false
	}
	provider, _ := turn.SplitModel(chain[0])
	return current.Providers[provider].Driver.Traits().TakesHistory &&
		!s.fleet.Availability(lanes.Route{Provider: provider}).Unmet.Cover(lanes.NeedWholeHistory)
}

// SetHint keeps a small value for the account, where every dispatcher finds it. A hint may be lost: newer ones push it
// out, and it is not synced to disk.
func (s *Service) SetHint(ctx context.Context, account, name string, value []byte) error {
	return s.store.SetHint(ctx, account, name, value)
}

// Hint returns what SetHint kept, or nil.
func (s *Service) Hint(ctx context.Context, account, name string) ([]byte, error) {
	return s.store.Hint(ctx, account, name)
}
