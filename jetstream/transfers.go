package jetstream

import (
	"context"
	"errors"
	"strconv"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

const scratchNameLength = 32

func scratchTail(account, name string) string {
	return account + "." + turn.Hash(name)[:scratchNameLength]
}

func (s *Store) chunkSubject(account string, chunk turn.Chunk) string {
	return s.subject(transferArea, scratchTail(account, chunk.Name)+"."+strconv.Itoa(chunk.Index))
}

// PutChunk keeps a piece of a large body for a few minutes, where every dispatcher finds it.
func (s *Store) PutChunk(ctx context.Context, account string, chunk turn.Chunk) error {
	_, err := s.put(ctx, record(s.chunkSubject(account, chunk), chunk.Data))
	return err
}

// GetChunk returns the data of a piece, or lanes.ErrAbsent.
func (s *Store) GetChunk(ctx context.Context, account string, chunk turn.Chunk) ([]byte, error) {
	found, err := s.getFixed(ctx, transferArea, selector{Last: s.chunkSubject(account, chunk)})
	return found.data, err
}

// SetHint keeps a small value until newer ones push it out.
func (s *Store) SetHint(ctx context.Context, account, name string, value []byte) error {
	_, err := s.put(ctx, record(s.subject(hintArea, scratchTail(account, name)), value))
	return err
}

// Hint returns what SetHint kept, or nil.
func (s *Store) Hint(ctx context.Context, account, name string) ([]byte, error) {
	found, err := s.get(ctx, hintArea, selector{Last: s.subject(hintArea, scratchTail(account, name))})
	if errors.Is(err, lanes.ErrAbsent) || err == nil && found.check() != nil {
		return nil, nil //nolint:nilerr // A hint that cannot be read is none.
	}
	return found.data, err
}
