package jetstream

import (
	"context"
	"errors"

	"github.com/turnpike/turnpike/lanes"
)

// SetHint keeps a small value that an account can do without, such as which turn a chat extends. It may be lost in a
// crash, and newer hints push it out.
func (s *Store) SetHint(ctx context.Context, account, name string, value []byte) error {
	_, err := s.put(ctx, record(s.subject(hintArea, accountTail(account, name)), value))
	return err
}

// Hint returns what SetHint kept, or nil if that is gone or unreadable.
func (s *Store) Hint(ctx context.Context, account, name string) ([]byte, error) {
	found, err := s.getLast(ctx, hintArea, accountTail(account, name))
	if errors.Is(err, lanes.ErrAbsent) || err == nil && found.checkUpTo(firstFormat) != nil {
		return nil, nil //nolint:nilerr // A hint that cannot be read counts as missing.
	}
	return found.data, err
}
