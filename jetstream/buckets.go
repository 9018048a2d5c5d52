package jetstream

import (
	"context"
	"errors"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/transcript"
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
			stored.Memory = *note.Memory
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
	value.Revision = 0
	for revision := memory.Revision; ; {
		_, err := s.put(ctx, expecting(revision, record(s.subject(sessionArea, string(conversation)), encode(value))))
		if !errors.Is(err, lanes.ErrConflict) {
			return err
		}
		stored, err := s.memory(ctx, conversation)
		if err != nil || stored.Seq >= seq || !memory.Supersedes(stored.Memory) {
			return err
		}
		revision = stored.Revision
	}
}

// storedPrelude is a value of the preludes bucket.
type storedPrelude struct {
	// Fence identifies the committed state of the session that Past was read from. The same state always gives the
	// same past, so even a superseded worker's write is true.
	Fence uint64          `json:"fence"`
	Past  transcript.Past `json:"past"`
}

// SavePrelude keeps what a session's transcript says, for an attempt on any host. One too large for a value is not kept.
func (s *Store) SavePrelude(ctx context.Context, conversation turn.ConversationID, fence uint64, past transcript.Past) error {
	data := encode(storedPrelude{Fence: fence, Past: past})
	if len(data) > turn.ChunkBytes {
		return nil
	}
	_, err := s.put(ctx, record(s.subject(preludeArea, string(conversation)), data))
	return err
}

// Prelude returns what SavePrelude kept for that state of a session, or lanes.ErrAbsent.
func (s *Store) Prelude(ctx context.Context, conversation turn.ConversationID, fence uint64) (transcript.Past, error) {
	stored, err := decode[storedPrelude](s.get(ctx, preludeArea, selector{Last: s.subject(preludeArea, string(conversation))}))
	if err == nil && stored.Fence != fence {
		err = lanes.ErrAbsent
	}
	return stored.Past, err
}
