package jetstream

import (
	"context"
	"errors"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// storedConversation is a value of the sessions bucket.
type storedConversation struct {
	// Seq is the finished entry that the memory came from. Only a higher one replaces it.
	Seq uint64 `json:"seq"`
	lanes.ConversationState
}

func (s *Store) conversation(ctx context.Context, conversation turn.ConversationID) (storedConversation, error) {
	found, err := s.get(ctx, sessionArea, selector{Last: s.subject(sessionArea, string(conversation))})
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

func (s *Store) conversationInLog(ctx context.Context, conversation turn.ConversationID) (stored storedConversation, _ error) {
	for found, err := range s.scan(ctx, turnArea, string(conversation)+".*", 0) {
		if err != nil {
			return stored, err
		}
		if note, err := s.note(found); err == nil && note.Conversation != nil {
			stored.ConversationState, _ = note.Conversation.Over(stored.ConversationState)
		}
	}
	return stored, nil
}

// Conversation implements lanes.Log.
func (s *Store) Conversation(ctx context.Context, conversation turn.ConversationID) (lanes.ConversationState, error) {
	stored, err := s.conversation(ctx, conversation)
	return stored.ConversationState, err
}

// SaveConversation implements lanes.ReleaserStore.
func (s *Store) SaveConversation(ctx context.Context, conversation turn.ConversationID, memory lanes.ConversationState, seq uint64) error {
	value := storedConversation{Seq: seq, ConversationState: memory}
	for revision := memory.Revision; ; {
		value.Revision = 0
		_, err := s.put(ctx, expecting(revision, record(s.subject(sessionArea, string(conversation)), encode(value))))
		if !errors.Is(err, lanes.ErrConflict) {
			return err
		}
		stored, err := s.conversation(ctx, conversation)
		if err != nil || stored.Seq >= seq {
			return err
		}
		next, changed := memory.Over(stored.ConversationState)
		if !changed {
			return nil
		}
		value.ConversationState, revision = next, stored.Revision
	}
}
