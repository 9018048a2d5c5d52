package jetstream

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// inlineBytes is the most that travels inside an entry. Larger cargo is an object: pieces in a stream of their own,
// under the turn's id, written before the entry that names them.
const inlineBytes = 96 << 10

// manifest is the first line of an entry's stowage. The inline parts follow it, in the order of these fields.
type manifest struct {
	Request part `json:"request,omitzero"`
	Text    part `json:"text,omitzero"`
	Chunk   part `json:"chunk,omitzero"`
}

type part struct {
	Size   int      `json:"size"`
	Pieces []uint64 `json:"pieces,omitempty"`
}

func (s *Store) stow(ctx context.Context, id turn.ID, cargo lanes.Cargo) ([]byte, error) {
	var request []byte
	if cargo.Request != nil {
		request = encode(cargo.Request)
	}
	var list manifest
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
			seq, err := lanes.Persist(ctx, func() (uint64, error) { return s.put(ctx, record(s.subject(objectArea, string(id)), piece)) })
			if err != nil {
				return nil, err
			}
			item.part.Pieces = append(item.part.Pieces, seq)
		}
	}
	return append(append(encode(list), '\n'), inline...), nil
}

// unstow returns the part of an entry's cargo that pick chooses.
func (s *Store) unstow(ctx context.Context, entry lanes.Entry, pick func(*manifest) *part) ([]byte, error) {
	malformed := fmt.Errorf("the cargo of %s: %w", entry.Turn.ID, lanes.ErrMalformed)
	line, inline, _ := bytes.Cut(entry.Stowage, []byte{'\n'})
	var list manifest
	if json.Unmarshal(line, &list) != nil {
		return nil, malformed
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

// Request returns the request of the turn that any entry belongs to.
func (s *Store) Request(ctx context.Context, entry lanes.Entry) (request turn.Request, err error) {
	if entry.Kind != lanes.Accepted {
		if entry, err = s.At(ctx, entry.Plan.Accepted); err != nil {
			return request, err
		}
	}
	data, err := s.unstow(ctx, entry, func(list *manifest) *part { return &list.Request })
	if err == nil && json.Unmarshal(data, &request) != nil {
		err = fmt.Errorf("the request of %s: %w", entry.Turn.ID, lanes.ErrMalformed)
	}
	return request, err
}

// Turn returns an entry's turn with its text.
func (s *Store) Turn(ctx context.Context, entry lanes.Entry) (turn.Turn, error) {
	if entry.State != turn.Succeeded {
		return entry.Turn, nil
	}
	text, err := s.unstow(ctx, entry, func(list *manifest) *part { return &list.Text })
	return entry.WithText(string(text)), err
}

// Chunk returns what a finished entry's turn added to its portable session.
func (s *Store) Chunk(ctx context.Context, entry lanes.Entry) ([]byte, error) {
	return s.unstow(ctx, entry, func(list *manifest) *part { return &list.Chunk })
}
