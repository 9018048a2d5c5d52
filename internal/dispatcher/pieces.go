package dispatcher

import (
	"context"
	"errors"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// UploadPiece is PutPiece for a piece of a request, which is refused if the store has no room for it.
func (s *Service) UploadPiece(ctx context.Context, account string, piece turn.Piece) error {
	room := &reservation{account: account, request: int64(len(piece.Data))}
	if err := s.reserve(ctx, room); err != nil {
		return err
	}
	defer s.capacity.ledger.settle(room, "")
	return s.PutPiece(ctx, account, piece)
}

// PutPiece keeps one piece of a large body for a few minutes, where every dispatcher finds it. A full store must stay
// readable, so it takes a piece of a reply until that would use up the disk's reserve.
func (s *Service) PutPiece(ctx context.Context, account string, piece turn.Piece) error {
	if s.options.DiskFree != nil && s.options.DiskFree() < diskReserve/2 {
		return diskFull()
	}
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
