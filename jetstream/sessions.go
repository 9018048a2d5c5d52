package jetstream

import (
	"context"
	"errors"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// storedMemory is a value of the sessions bucket.
type storedMemory struct {
	// Seq is the finished entry that the memory came from. Only a higher one replaces it.
	Seq uint64 `json:"seq"`
	lanes.Memory
}

func (s *Store) memory(ctx context.Context, conversation turn.ConversationID) (storedMemory, error) {
	found, err := s.get(ctx, sessionArea, selector{Last: s.subject(sessionArea, string(conversation))})
	if errors.Is(err, lanes.ErrAbsent) {
		return storedMemory{}, nil
	}
	stored, err := decode[storedMemory](found, err)
	if errors.Is(err, lanes.ErrMalformed) {
		s.log.Warn().Err(err).Msg("setting a conversation's sessions aside, and reading them from the log")
		stored, err = s.memoryInLog(ctx, conversation)
	}
	stored.Revision = found.seq
	return stored, err
}

func (s *Store) memoryInLog(ctx context.Context, conversation turn.ConversationID) (stored storedMemory, _ error) {
	for found, err := range s.scan(ctx, turnArea, string(conversation)+".*", 0) {
		if err != nil {
			return stored, err
		}
		if note, err := s.note(found); err == nil && note.Memory != nil {
			stored.Memory, _ = note.Memory.Over(stored.Memory)
		}
	}
	return stored, nil
}

// Memory implements lanes.Log.
func (s *Store) Memory(ctx context.Context, conversation turn.ConversationID) (lanes.Memory, error) {
	stored, err := s.memory(ctx, conversation)
	return stored.Memory, err
}

// SaveMemory implements lanes.ReleaserStore.
func (s *Store) SaveMemory(ctx context.Context, conversation turn.ConversationID, memory lanes.Memory, seq uint64) error {
	value := storedMemory{Seq: seq, Memory: memory}
	for revision := memory.Revision; ; {
		value.Revision = 0
		_, err := s.put(ctx, expecting(revision, record(s.subject(sessionArea, string(conversation)), encode(value))))
		if !errors.Is(err, lanes.ErrConflict) {
			return err
		}
		stored, err := s.memory(ctx, conversation)
		if err != nil || stored.Seq >= seq {
			return err
		}
		next, changed := memory.Over(stored.Memory)
		if !changed {
			return nil
		}
		value.Memory, revision = next, stored.Revision
	}
}
