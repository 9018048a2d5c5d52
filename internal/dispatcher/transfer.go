package dispatcher

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// Upload keeps one piece of a large request for a few minutes.
func (s *Service) Upload(ctx context.Context, account string, chunk turn.Chunk) error {
	if full := s.full.Load(); full != nil {
		return full
	}
	if chunk.Name == "" || chunk.Index < 0 || len(chunk.Data) == 0 || len(chunk.Data) > turn.ChunkBytes {
		return turn.Refuse(turn.CodeInvalid, "a chunk needs a transfer name, an index from 0, and 1 to %d bytes of data", turn.ChunkBytes)
	}
	// A sender's chunks may be a quarter of the largest.
	if limit := s.options.Settings.Limits.RequestBytes(); int64(chunk.Index) > 4*limit/turn.ChunkBytes {
		return tooLarge(limit)
	}
	return s.putChunk(ctx, account, chunk)
}

func tooLarge(limit int64) error {
	return turn.Refuse(turn.CodeTooLarge, "the request is larger than the %d bytes that the TURNPIKE_MAX_* limits add up to", limit)
}

func (s *Service) putChunk(ctx context.Context, account string, chunk turn.Chunk) error {
	_, err := persist(ctx, s, func(ctx context.Context) (struct{}, error) { return struct{}{}, s.store.PutChunk(ctx, account, chunk) })
	return err
}

// Download returns one piece of a transfer.
func (s *Service) Download(ctx context.Context, account string, chunk turn.Chunk) (_ turn.Chunk, err error) {
	chunk.Data, err = persist(ctx, s, func(ctx context.Context) ([]byte, error) { return s.store.GetChunk(ctx, account, chunk) })
	if errors.Is(err, lanes.ErrAbsent) {
		err = turn.Refuse(turn.CodeNotFound, "chunk %d of the transfer does not exist, or has expired", chunk.Index)
	}
	return chunk, err
}

// Gather returns the body that an uploaded transfer stands for.
func (s *Service) Gather(ctx context.Context, account string, transfer turn.Transfer) ([]byte, error) {
	limit := s.options.Settings.Limits.RequestBytes()
	var body []byte
	for index := range transfer.Chunks {
		chunk, err := s.Download(ctx, account, turn.Chunk{Name: transfer.Name, Index: index})
		if err != nil {
			return nil, err
		}
		if body = append(body, chunk.Data...); int64(len(body)) > limit {
			return nil, tooLarge(limit)
		}
	}
	return body, nil
}

// Scatter stores a large reply for the account to download.
func (s *Service) Scatter(ctx context.Context, account string, body []byte) (turn.Transfer, error) {
	transfer := turn.Transfer{Name: rand.Text()}
	for data := range slices.Chunk(body, turn.ChunkBytes) {
		if err := s.putChunk(ctx, account, turn.Chunk{Name: transfer.Name, Index: transfer.Chunks, Data: data}); err != nil {
			return transfer, err
		}
		transfer.Chunks++
	}
	return transfer, nil
}
