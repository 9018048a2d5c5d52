package jetstream

import (
	"context"
	"strconv"

	"github.com/turnpike/turnpike/turn"
)

// A transfer is a request or a reply that is too large for one NATS message, and so travels in numbered pieces.

func (s *Store) pieceSubject(account string, piece turn.Chunk) string {
	return s.subject(transferArea, accountTail(account, piece.Name)+"."+strconv.Itoa(piece.Index))
}

// PutChunk keeps one piece of a transfer for a few minutes, where every dispatcher finds it.
func (s *Store) PutChunk(ctx context.Context, account string, piece turn.Chunk) error {
	_, err := s.put(ctx, record(s.pieceSubject(account, piece), piece.Data))
	return err
}

// GetChunk returns the data of the transfer's piece that has the given name and index, or lanes.ErrAbsent.
func (s *Store) GetChunk(ctx context.Context, account string, piece turn.Chunk) ([]byte, error) {
	found, err := s.getImmutable(ctx, transferArea, selector{Last: s.pieceSubject(account, piece)})
	return found.data, err
}
