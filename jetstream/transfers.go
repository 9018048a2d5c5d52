package jetstream

import (
	"context"
	"strconv"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/turn"
)

// A transfer is a request or a reply that is too large for one NATS message, and so travels in numbered pieces.

// transferStream returns the config of the stream of transfers. Its pieces need no sync, since a caller sends a lost
// one again. An external server syncs them even so, or a dispatcher of the first release could not start on it.
func (s *Store) transferStream() natsjs.StreamConfig {
	config := natsjs.StreamConfig{MaxAge: transferAge, MaxMsgsPerSubject: 1}
	if s.conn.Opts.InProcessServer != nil {
		config.PersistMode = natsjs.AsyncPersistMode
	}
	return config
}

func (s *Store) pieceSubject(account string, piece turn.Piece) string {
	return s.subject(transferArea, accountTail(account, piece.Name)+"."+strconv.Itoa(piece.Index))
}

// PutPiece keeps one piece of a transfer for a few minutes, where every dispatcher finds it.
func (s *Store) PutPiece(ctx context.Context, account string, piece turn.Piece) error {
	_, err := s.put(ctx, record(s.pieceSubject(account, piece), piece.Data))
	return err
}

// Piece returns the data of the transfer's piece that has the given name and index, or lanes.ErrAbsent.
func (s *Store) Piece(ctx context.Context, account string, piece turn.Piece) ([]byte, error) {
	found, err := s.getImmutable(ctx, transferArea, selector{Last: s.pieceSubject(account, piece)})
	return found.data, err
}
