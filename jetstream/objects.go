package jetstream

import (
	"context"
	"errors"
	"io"
	"strconv"

	"github.com/turnpike/turnpike/internal/budget"
	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/internal/transfer"
	"github.com/turnpike/turnpike/lanes"
)

// orderHeader holds the Turn.Order of a piece's turn. Once the turn's entries are gone, this is how a forget can tell
// whether the piece is one that it must erase. It is 0 while a new turn is being submitted.
const orderHeader = "Turnpike-Order"

func orderOf(piece message) uint64 {
	order, _ := strconv.ParseUint(piece.header.Get(orderHeader), 10, 64) // The first release wrote none.
	return order
}

// writeObject stores a part of an entry's payload in pieces, and lists them in the part. Several are written at once,
// so their sequences need not rise.
func (s *Store) writeObject(ctx context.Context, entry lanes.Entry, object *part, data io.Reader) error {
	budget.ExpectBody(int64(object.Size))
	object.Pieces = make([]uint64, transfer.Count(object.Size))
	return transfer.Split(data, object.Size, func(index int, piece []byte) (err error) {
		object.Pieces[index], err = retry.Value(ctx, func() (uint64, error) { return s.putPiece(ctx, entry, piece) })
		return err
	})
}

// putPiece stores a piece of an object, or returns lanes.ErrAbsent if its turn has been erased.
func (s *Store) putPiece(ctx context.Context, entry lanes.Entry, piece []byte) (uint64, error) {
	if entry.Kind != lanes.Accepted {
		if err := s.CheckStored(ctx, entry.Plan.Accepted); err != nil {
			return 0, err
		}
	}
	msg := record(s.subject(objectArea, string(entry.Turn.ID)), piece)
	msg.Header.Set(orderHeader, strconv.FormatUint(entry.Turn.Order, 10))
	return s.put(ctx, msg)
}

// readObject joins the pieces of a part of an entry's payload, once the call has room for them.
func (s *Store) readObject(ctx context.Context, entry lanes.Entry, object part, into transfer.Body) error {
	if err := budget.CoverReply(ctx, object.Size); err != nil {
		return err
	}
	budget.ExpectBody(int64(object.Size))
	subject := s.subject(objectArea, string(entry.Turn.ID))
	err := transfer.Join(into, len(object.Pieces), object.Size, func(index int) ([]byte, error) {
		piece, err := s.getImmutable(ctx, objectArea, selector{Seq: object.Pieces[index]})
		if ofAnotherTurn := err == nil && piece.subject != subject; ofAnotherTurn || errors.Is(err, lanes.ErrAbsent) {
			return nil, malformedPayload(entry)
		}
		return piece.data, err
	})
	if err == nil && into.Len() != object.Size {
		return malformedPayload(entry)
	}
	return err
}
