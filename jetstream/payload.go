package jetstream

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/turnpike/turnpike/internal/budget"
	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// inlineBytes is the size up to which a part of a payload is stored inside its entry. A larger part is stored as an
// object: in pieces, in a stream of their own, under the turn's id. The pieces are written before the entry that lists
// them.
const inlineBytes = 96 << 10

// orderHeader holds the Turn.Order of a piece's turn. Once the turn's entries are gone, this is how a forget can tell
// whether the piece is one that it must erase. It is 0 while a new turn is being submitted.
const orderHeader = "Turnpike-Order"

func orderOf(piece message) uint64 {
	order, _ := strconv.ParseUint(piece.header.Get(orderHeader), 10, 64) // The first release wrote none.
	return order
}

// manifest is the first line of an encoded payload. The parts that are inline follow it, in the order of these fields.
type manifest struct {
	Request part `json:"request,omitzero"`
	Text    part `json:"text,omitzero"`
	Chunk   part `json:"chunk,omitzero"`
	Calls   part `json:"calls,omitzero"`
	// PastTurns and PastChunks are a fork's lanes.Inheritance.
	PastTurns  part `json:"pastTurns,omitzero"`
	PastChunks part `json:"pastChunks,omitzero"`
	// Exact says that the stored request distinguishes an empty contents of fallbacks from a missing one. The first
	// release stored both as missing.
	Exact bool `json:"exact,omitempty"`
}

func (m *manifest) parts() []*part {
	return []*part{&m.Request, &m.Text, &m.Chunk, &m.Calls, &m.PastTurns, &m.PastChunks}
}

// part locates one part of a payload. Pieces has the sequences of an object's pieces, and is empty for an inline part.
type part struct {
	Size   int      `json:"size"`
	Pieces []uint64 `json:"pieces,omitempty"`
}

// describePayload returns a manifest with the sizes of a payload's parts, and the data of each part in its order.
func describePayload(payload lanes.Payload) (contents manifest, data [][]byte) {
	var request, calls []byte
	if payload.Request != nil {
		request = encode(payload.Request)
		contents.Exact = true
	}
	if len(payload.Calls) > 0 {
		calls = encode(payload.Calls)
	}
	inherited := payload.Inherited
	data = [][]byte{request, []byte(payload.Text), payload.Chunk, calls, inherited.Turns, inherited.Chunks}
	for index, part := range contents.parts() {
		part.Size = len(data[index])
	}
	return contents, data
}

// writePayload stores the payload's large parts as objects, and returns the encoded payload, to be stored in the entry.
func (s *Store) writePayload(ctx context.Context, entry lanes.Entry, payload lanes.Payload) ([]byte, error) {
	contents, dataOfParts := describePayload(payload)
	var inline []byte
	for index, part := range contents.parts() {
		data := dataOfParts[index]
		if part.Size <= inlineBytes {
			inline = append(inline, data...)
			continue
		}
		for piece := range slices.Chunk(data, turn.PieceBytes) {
			seq, err := retry.Value(ctx, func() (uint64, error) { return s.putPiece(ctx, entry, piece) })
			if err != nil {
				return nil, err
			}
			part.Pieces = append(part.Pieces, seq)
		}
	}
	return append(append(encode(contents), '\n'), inline...), nil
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
func readManifest(entry lanes.Entry) (contents manifest, inline []byte, _ error) {
	line, inline, _ := bytes.Cut(entry.EncodedPayload, []byte{'\n'})
	if json.Unmarshal(line, &contents) != nil {
		return contents, nil, fmt.Errorf("the manifest of %s: %w", entry.Turn.ID, lanes.ErrMalformed)
	}
	return contents, inline, nil
}

// readPayload returns the part of an entry's payload that pick chooses.
func (s *Store) readPayload(ctx context.Context, entry lanes.Entry, pick func(*manifest) *part) ([]byte, error) {
	malformed := fmt.Errorf("the payload of %s: %w", entry.Turn.ID, lanes.ErrMalformed)
	contents, inline, err := readManifest(entry)
	if err != nil {
		return nil, err
	}
	wanted := pick(&contents)
	for _, part := range contents.parts() {
		switch {
		case len(part.Pieces) > 0:
			// An object takes up none of the inline bytes.
		case part.Size < 0 || part.Size > len(inline):
			return nil, malformed
		case part == wanted:
			return inline[:part.Size], nil
		default:
			inline = inline[part.Size:]
		}
	}
	if err := budget.CoverReply(ctx, wanted.Size); err != nil {
		return nil, err
	}
	data := make([]byte, 0, min(max(wanted.Size, 0), len(wanted.Pieces)*turn.PieceBytes))
	for _, seq := range wanted.Pieces {
		piece, err := s.getImmutable(ctx, objectArea, selector{Seq: seq})
		ofAnotherTurn := err == nil && piece.subject != s.subject(objectArea, string(entry.Turn.ID))
		if ofAnotherTurn || errors.Is(err, lanes.ErrAbsent) {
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

// Turn returns an entry's turn with its text and its calls.
func (s *Store) Turn(ctx context.Context, entry lanes.Entry) (turn.Turn, error) {
	if entry.State != turn.Succeeded {
		return entry.Turn, nil
	}
	calls, err := s.readCalls(ctx, entry)
	if err != nil {
		return entry.Turn, err
	}
	text, err := s.readText(ctx, entry)
	return entry.WithAnswer(text, calls), err
}

func (s *Store) readCalls(ctx context.Context, entry lanes.Entry) (calls []turn.ToolCall, _ error) {
	if entry.Turn.StopReason != turn.StopToolCalls {
		return nil, nil
	}
	data, err := s.readPayload(ctx, entry, func(contents *manifest) *part { return &contents.Calls })
	if err == nil && json.Unmarshal(data, &calls) != nil {
		return nil, fmt.Errorf("the calls of %s: %w", entry.Turn.ID, lanes.ErrMalformed)
	}
	return calls, err
}

func (s *Store) readText(ctx context.Context, entry lanes.Entry) (string, error) {
	read := func() (string, error) {
		text, err := s.readPayload(ctx, entry, func(contents *manifest) *part { return &contents.Text })
		return string(text), err
	}
	size := sizeOfTextObject(entry)
	if size == 0 {
		return read()
	}
	// The wait for room comes first, so that no caller waits for it while others wait for that caller's read.
	if err := budget.CoverReply(ctx, size); err != nil {
		return "", err
	}
	var text string
	err := longTexts.use(ctx, readKey{store: s, id: entry.Turn.ID, seq: entry.Seq}, func(shared *string) (err error) {
		if *shared == "" {
			*shared, err = read()
		}
		text = *shared
		return err
	})
	return text, err
}

// longTexts is shared by all stores, since it bounds the memory of the process.
var longTexts = sharedReads[string]{most: 2}

// sizeOfTextObject returns the size of an entry's text if that is stored as an object, and otherwise 0.
func sizeOfTextObject(entry lanes.Entry) int {
	line, _, _ := bytes.Cut(entry.EncodedPayload, []byte{'\n'})
	if !bytes.Contains(line, []byte(`"pieces"`)) {
		return 0 // This spares the usual entry a second decoding.
	}
	contents, _, err := readManifest(entry)
	if err != nil || len(contents.Text.Pieces) == 0 {
		return 0
	}
	return contents.Text.Size
}

// SessionChunk returns the session chunk of a finished entry: the bytes that its turn added to the CLI's session file.
func (s *Store) SessionChunk(ctx context.Context, entry lanes.Entry) ([]byte, error) {
	return s.readPayload(ctx, entry, func(contents *manifest) *part { return &contents.Chunk })
}
