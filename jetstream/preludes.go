package jetstream

import (
	"context"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
)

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
