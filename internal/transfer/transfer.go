// Package transfer cuts a body that is too large for one NATS message into pieces, and joins them again. The client
// does so for requests and replies on its side, and the NATS API on the other.
package transfer

import (
	"crypto/rand"
	"slices"

	"github.com/turnpike/turnpike/turn"
)

// Split gives put the pieces of body in order, under a new random name, and returns the transfer that stands for them.
func Split(body []byte, put func(turn.Piece) error) (turn.Transfer, error) {
	return SplitAs(rand.Text(), body, put)
}

// SplitAs is Split under a given name.
func SplitAs(name string, body []byte, put func(turn.Piece) error) (turn.Transfer, error) {
	transfer := turn.Transfer{Name: name}
	for data := range slices.Chunk(body, turn.PieceBytes) {
		if err := put(turn.Piece{Name: transfer.Name, Index: transfer.Pieces, Data: data}); err != nil {
			return turn.Transfer{}, err
		}
		transfer.Pieces++
	}
	return transfer, nil
}

// Join returns the body that a transfer stands for. get is given each piece's name and index, and returns its data.
func Join(transfer turn.Transfer, get func(turn.Piece) ([]byte, error)) ([]byte, error) {
	var pieces [][]byte
	for index := range transfer.Pieces {
		data, err := get(turn.Piece{Name: transfer.Name, Index: index})
		if err != nil {
			return nil, err
		}
		pieces = append(pieces, data)
	}
	return slices.Concat(pieces...), nil
}
