package jetstream

import (
	"context"

	"github.com/turnpike/turnpike/turn"
)

// Find returns the id of the turn with this key that changed last, in any of the account's conversations, or
// lanes.ErrAbsent. The server looks through its index of the account's conversations.
func (s *Store) Find(ctx context.Context, account, key string) (turn.ID, error) {
	anyConversation := turn.ConversationID(account + ".*")
	found, err := s.get(ctx, turnArea, selector{Last: s.subject(turnArea, string(anyConversation.Turn(key)))})
	return turn.ID(s.tail(turnArea, found.subject)), err
}
