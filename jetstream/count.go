package jetstream

import (
	"context"
	"errors"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// CountTurns returns how many turns a conversation has, without reading them. A conversation that has been forgotten
// and used again starts with the forget, which does not count.
func (s *Store) CountTurns(ctx context.Context, conversation turn.ConversationID) (int, error) {
	ids, _, err := s.turnIDs(ctx, conversation)
	if err != nil {
		return 0, err
	}
	first, err := s.Next(ctx, conversation, 0)
	switch {
	case errors.Is(err, lanes.ErrAbsent):
		return 0, nil
	case err != nil && !errors.Is(err, lanes.ErrNewer):
		return 0, err
	case first.Op.Erases():
		return len(ids) - 1, nil
	default:
		return len(ids), nil
	}
}
