package dispatcher

import (
	"context"
	"errors"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// PutPiece keeps one piece of a large body for a few minutes, where every dispatcher finds it.
func (s *Service) PutPiece(ctx context.Context, account string, piece turn.Piece) error {
	return s.retry(ctx, func(ctx context.Context) error { return s.store.PutPiece(ctx, account, piece) })
}

// Piece returns the data that PutPiece kept under the piece's name and index.
func (s *Service) Piece(ctx context.Context, account string, piece turn.Piece) ([]byte, error) {
	data, err := retryValue(ctx, s, func(ctx context.Context) ([]byte, error) {
		return s.store.Piece(ctx, account, piece)
	})
	if errors.Is(err, lanes.ErrAbsent) {
		return nil, turn.Refuse(turn.CodeNotFound,
			"chunk %d of the transfer does not exist, or has expired", piece.Index)
	}
	return data, err
}
