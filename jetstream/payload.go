package jetstream

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/turnpike/turnpike/internal/budget"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// inlineBytes is the size up to which a part of a payload is stored inside its entry. A larger part is stored as an
// object: in pieces, in a stream of their own, under the turn's id. The pieces are written before the entry that lists
// them.
const inlineBytes = 96 << 10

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

// describePayload returns a manifest with the sizes of a payload's parts, and a reader of each part in its order.
func describePayload(payload lanes.Payload) (contents manifest, readers []io.Reader) {
	var request io.Reader = bytes.NewReader(nil)
	if payload.Request != nil {
		var err error
		if request, contents.Request.Size, err = payload.Request.JSON(); err != nil {
			panic(fmt.Sprintf("encode a checked request: %v", err))
		}
		contents.Exact = true
	}
	var calls []byte
	if len(payload.Calls) > 0 {
		calls = encode(payload.Calls)
	}
	contents.Text.Size = len(payload.Text)
	sized := func(part *part, data []byte) io.Reader {
		part.Size = len(data)
		return bytes.NewReader(data)
	}
	readers = []io.Reader{
		request, strings.NewReader(payload.Text), sized(&contents.Chunk, payload.Chunk), sized(&contents.Calls, calls),
		sized(&contents.PastTurns, payload.Inherited.Turns), sized(&contents.PastChunks, payload.Inherited.Chunks),
	}
	return contents, readers
}

// appendParts appends an encoded payload: the manifest, and the parts that are not stored as objects.
func appendParts(encoded []byte, contents manifest, readers []io.Reader) []byte {
	encoded = append(append(encoded, encode(contents)...), '\n')
	for index, part := range contents.parts() {
		if len(part.Pieces) == 0 {
			start := len(encoded)
			encoded = append(encoded, make([]byte, part.Size)...)
			_, _ = io.ReadFull(readers[index], encoded[start:]) // It reads from memory, and has just that much.
		}
	}
	return encoded
}

// writePayload stores the payload's large parts as objects, and returns the encoded payload, to be stored in the entry.
func (s *Store) writePayload(ctx context.Context, entry lanes.Entry, payload lanes.Payload) ([]byte, error) {
	contents, readers := describePayload(payload)
	for index, part := range contents.parts() {
		if part.Size > inlineBytes {
			if err := s.writeObject(ctx, entry, part, readers[index]); err != nil {
				return nil, err
			}
		}
	}
	return appendParts(nil, contents, readers), nil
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
	inline, object, err := findPart(entry, pick)
	if object == nil {
		return inline, err
	}
	var data bytes.Buffer
	if err := s.readObject(ctx, entry, *object, &data); err != nil {
		return nil, err
	}
	return data.Bytes(), nil
}

// findPart returns the data of the part that pick chooses if that is inline, and otherwise where it is stored.
func findPart(entry lanes.Entry, pick func(*manifest) *part) (data []byte, object *part, _ error) {
	contents, inline, err := readManifest(entry)
	if err != nil {
		return nil, nil, err
	}
	wanted := pick(&contents)
	for _, part := range contents.parts() {
		switch {
		case len(part.Pieces) > 0:
			// An object takes up none of the inline bytes.
		case part.Size < 0 || part.Size > len(inline):
			return nil, nil, malformedPayload(entry)
		case part == wanted:
			return inline[:part.Size], nil, nil
		default:
			inline = inline[part.Size:]
		}
	}
	return nil, wanted, nil
}

func malformedPayload(entry lanes.Entry) error {
	return fmt.Errorf("the payload of %s: %w", entry.Turn.ID, lanes.ErrMalformed)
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
	inline, object, err := findPart(entry, func(contents *manifest) *part { return &contents.Text })
	if object == nil {
		return string(inline), err
	}
	// The wait for room comes first, so that no caller waits for it while others wait for that caller's read.
	if err := budget.CoverReply(ctx, object.Size); err != nil {
		return "", err
	}
	var text string
	err = longTexts.use(ctx, readKey{store: s, id: entry.Turn.ID, seq: entry.Seq}, func(shared *string) error {
		if *shared == "" {
			var read strings.Builder
			if err := s.readObject(ctx, entry, *object, &read); err != nil {
				return err
			}
			*shared = read.String()
		}
		text = *shared
		return nil
	})
	return text, err
}

// longTexts is shared by all stores, since it bounds the memory of the process.
var longTexts = sharedReads[string]{most: 2}

// SessionChunk returns the session chunk of a finished entry: the bytes that its turn added to the CLI's session file.
func (s *Store) SessionChunk(ctx context.Context, entry lanes.Entry) ([]byte, error) {
	return s.readPayload(ctx, entry, func(contents *manifest) *part { return &contents.Chunk })
}
