package jetstream

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// storedConversation is a value of the sessions bucket.
type storedConversation struct {
	// Seq is the sequence of the finished entry that the state came from. Only a later entry's state replaces it.
	Seq uint64 `json:"seq"`
	lanes.ConversationState
}

func (s *Store) conversation(ctx context.Context, conversation turn.ConversationID) (storedConversation, error) {
	found, err := s.getLast(ctx, sessionArea, string(conversation))
	if errors.Is(err, lanes.ErrAbsent) {
		return storedConversation{}, nil
	}
	stored, err := decode[storedConversation](found, err)
	if errors.Is(err, lanes.ErrMalformed) {
		s.log.Warn().Err(err).Msg("setting a conversation's sessions aside, and reading them from the log")
		stored, err = s.conversationInLog(ctx, conversation)
	}
	stored.Revision = found.seq
	return stored, err
}

// conversationInLog rebuilds a conversation's state from its entries, for when the bucket's value is unreadable.
func (s *Store) conversationInLog(ctx context.Context, conversation turn.ConversationID) (storedConversation, error) {
	var stored storedConversation
	for found, err := range s.scan(ctx, turnArea, turnsOf(conversation), 0) {
		if err != nil {
			return stored, err
		}
		if event, err := s.logEvent(found); err == nil && event.Conversation != nil {
			stored.ConversationState, _ = event.Conversation.Over(stored.ConversationState)
			stored.Seq = event.Seq
		}
	}
	return stored, nil
}

// Conversation implements lanes.Log.
func (s *Store) Conversation(ctx context.Context, conversation turn.ConversationID) (lanes.ConversationState, error) {
	stored, err := s.conversation(ctx, conversation)
	return stored.ConversationState, err
}

// SaveConversation implements scheduler.Store. It first assumes that the bucket still has the value from which the
// state was derived, which saves a read. If that is wrong, it reads the value and applies the state over it.
func (s *Store) SaveConversation(
	ctx context.Context, conversation turn.ConversationID, state lanes.ConversationState, seq uint64,
) error {
	whole, _ := state.Over(lanes.ConversationState{}) // An addition has no revision, and so assumes an empty bucket.
	err := s.putConversation(ctx, conversation, storedConversation{Seq: seq, ConversationState: whole}, state.Revision)
	if errors.Is(err, lanes.ErrConflict) {
		return s.RestoreConversation(ctx, conversation, state, seq)
	}
	return err
}

// RestoreConversation implements scheduler.Store.
func (s *Store) RestoreConversation(
	ctx context.Context, conversation turn.ConversationID, state lanes.ConversationState, seq uint64,
) error {
	for failures := 0; ; failures++ {
		stored, err := s.conversation(ctx, conversation)
		if err != nil || stored.Seq >= seq {
			return err
		}
		next, changed := state.Over(stored.ConversationState)
		if !changed {
			return nil
		}
		value := storedConversation{Seq: seq, ConversationState: next}
		err = s.putConversation(ctx, conversation, value, stored.Revision)
		if !errors.Is(err, lanes.ErrConflict) {
			return err
		}
		// A value that fails its checksum reads as absent, and yet stands in the way until an audit removes it.
		if stored.Revision == 0 && !retry.BackOff(ctx, failures) {
			return ctx.Err()
		}
	}
}

// putConversation stores a value if the bucket's is still at the revision.
func (s *Store) putConversation(
	ctx context.Context, conversation turn.ConversationID, value storedConversation, revision uint64,
) error {
	value.Revision = 0 // A value's revision is its sequence in the bucket, so it is not stored inside it.
	_, err := s.put(ctx, expecting(revision, s.conversationRecord(conversation, value)))
	return err
}

func (s *Store) conversationRecord(conversation turn.ConversationID, value storedConversation) *nats.Msg {
	return recordIn(formatOfState(value.ConversationState), s.subject(sessionArea, string(conversation)), encode(value))
}
