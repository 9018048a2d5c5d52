package natsapi

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"sync/atomic"

	"github.com/turnpike/turnpike/internal/transfer"
	"github.com/turnpike/turnpike/turn"
)

// upload keeps one piece of a large request for a few minutes, and returns it without its data.
func (s *server) upload(ctx context.Context, account string, piece turn.Piece) (turn.Piece, error) {
	if piece.Name == "" || piece.Index < 0 || len(piece.Data) == 0 || len(piece.Data) > turn.PieceBytes {
		return turn.Piece{}, turn.Refuse(turn.CodeInvalid,
			"a chunk needs a transfer name, an index from 0, and 1 to %d bytes of data", turn.PieceBytes)
	}
	// A sender may cut pieces as small as a quarter of the largest size, and so need four times as many.
	if int64(piece.Index) > 4*s.maxRequestBytes/turn.PieceBytes {
		return turn.Piece{}, s.tooLarge()
	}
	return turn.Piece{Name: piece.Name, Index: piece.Index}, s.service.UploadPiece(ctx, account, piece)
}

// download returns the named piece with its data.
func (s *server) download(ctx context.Context, account string, piece turn.Piece) (turn.Piece, error) {
	data, err := s.service.Piece(ctx, account, piece)
	piece.Data = data
	return piece, err
}

// joinRequest returns the body that an uploaded transfer stands for.
func (s *server) joinRequest(ctx context.Context, account string, uploaded turn.Transfer) ([]byte, error) {
	var size atomic.Int64
	var body bytes.Buffer
	err := transfer.Join(&body, uploaded.Pieces, int(s.maxRequestBytes), func(index int) ([]byte, error) {
		data, err := s.service.Piece(ctx, account, turn.Piece{Name: uploaded.Name, Index: index})
		if size.Add(int64(len(data))) > s.maxRequestBytes {
			return nil, s.tooLarge()
		}
		return data, err
	})
	return body.Bytes(), err
}

// splitReply stores a large reply for the account to download, and returns what to send in its place.
func (s *server) splitReply(ctx context.Context, account string, body []byte) ([]byte, error) {
	// Equal replies get the same name, so that the store keeps one copy however often a large turn is asked for.
	sum := sha256.Sum256(body)
	stored := turn.Transfer{Name: hex.EncodeToString(sum[:]), Pieces: transfer.Count(len(body))}
	err := transfer.Split(bytes.NewReader(body), len(body), func(index int, data []byte) error {
		return s.service.PutPiece(ctx, account, turn.Piece{Name: stored.Name, Index: index, Data: data})
	})
	if err != nil {
		return nil, err
	}
	return json.Marshal(stored)
}

func (s *server) tooLarge() error {
	return turn.Refuse(turn.CodeTooLarge,
		"the request is larger than the %d bytes that the TURNPIKE_MAX_* limits add up to", s.maxRequestBytes)
}
