package jetstream

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// inlineBytes is the most that travels inside an entry. Larger cargo is an object: pieces in a stream of their own,
// under the turn's id, written before the entry that names them.
const inlineBytes = 96 << 10

// orderHeader has the order of a piece's turn, which tells a forget that the piece is its own once the turn is gone.
// It is 0 while a new turn is being submitted.
const orderHeader = "Turnpike-Order"

func orderOf(piece message) uint64 {
	order, _ := strconv.ParseUint(piece.header.Get(orderHeader), 10, 64) // The first release wrote none.
	return order
}

// manifest is the first line of an entry's stowage. The inline parts follow it, in the order of these fields.
type manifest struct {
	Request part `json:"request,omitzero"`
	Text    part `json:"text,omitzero"`
	Chunk   part `json:"chunk,omitzero"`
	// Exact says that the request tells empty fallbacks from none given. The first release stored both alike.
	Exact bool `json:"exact,omitempty"`
}

type part struct {
	Size   int      `json:"size"`
	Pieces []uint64 `json:"pieces,omitempty"`
}

func (s *Store) writePayload(ctx context.Context, entry lanes.Entry, cargo lanes.Payload) ([]byte, error) {
	var request []byte
	if cargo.Request != nil {
		request = encode(cargo.Request)
	}
	list := manifest{Exact: cargo.Request != nil}
	var inline []byte
	for _, item := range []struct {
		part *part
		data []byte
	}{{&list.Request, request}, {&list.Text, []byte(cargo.Text)}, {&list.Chunk, cargo.Chunk}} {
		if item.part.Size = len(item.data); item.part.Size <= inlineBytes {
			inline = append(inline, item.data...)
			continue
		}
		for piece := range slices.Chunk(item.data, turn.ChunkBytes) {
			seq, err := retry.Value(ctx, func() (uint64, error) { return s.putPiece(ctx, entry, piece) })
			if err != nil {
				return nil, err
			}
			item.part.Pieces = append(item.part.Pieces, seq)
		}
	}
	return append(append(encode(list), '\n'), inline...), nil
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

// readManifest returns an entry's manifest and the inline parts that follow it.
func readManifest(entry lanes.Entry) (list manifest, inline []byte, _ error) {
	line, inline, _ := bytes.Cut(entry.EncodedPayload, []byte{'\n'})
	if json.Unmarshal(line, &list) != nil {
		return list, nil, fmt.Errorf("the manifest of %s: %w", entry.Turn.ID, lanes.ErrMalformed)
	}
	return list, inline, nil
}

// readPayload returns the part of an entry's cargo that pick chooses.
func (s *Store) readPayload(ctx context.Context, entry lanes.Entry, pick func(*manifest) *part) ([]byte, error) {
	malformed := fmt.Errorf("the cargo of %s: %w", entry.Turn.ID, lanes.ErrMalformed)
	list, inline, err := readManifest(entry)
	if err != nil {
		return nil, err
	}
	wanted := pick(&list)
	for _, part := range []*part{&list.Request, &list.Text, &list.Chunk} {
		switch {
		case len(part.Pieces) > 0:
		case part.Size < 0 || part.Size > len(inline):
			return nil, malformed
		case part == wanted:
			return inline[:part.Size], nil
		default:
			inline = inline[part.Size:]
		}
	}
	data := make([]byte, 0, min(max(wanted.Size, 0), len(wanted.Pieces)*turn.ChunkBytes))
	for _, seq := range wanted.Pieces {
		piece, err := s.getFixed(ctx, objectArea, selector{Seq: seq})
		if errors.Is(err, lanes.ErrAbsent) || err == nil && piece.subject != s.subject(objectArea, string(entry.Turn.ID)) {
			return nil, malformed
		} else if err != nil {
			return nil, err
		}
		data = append(data, piece.data...)
	}
	if len(data) != wanted.Size {
		return nil, malformed
	}
	return data, nil
}

// Turn returns an entry's turn with its text.
func (s *Store) Turn(ctx context.Context, entry lanes.Entry) (turn.Turn, error) {
	if entry.State != turn.Succeeded {
		return entry.Turn, nil
	}
	text, err := s.readPayload(ctx, entry, func(list *manifest) *part { return &list.Text })
	return entry.WithText(string(text)), err
}

// Chunk returns what a finished entry's turn added to its portable session.
func (s *Store) Chunk(ctx context.Context, entry lanes.Entry) ([]byte, error) {
	return s.readPayload(ctx, entry, func(list *manifest) *part { return &list.Chunk })
}
