package chat

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

// digest identifies a chat up to some message. Each digest is made from the one before it, so those of all the points
// in a request cost one pass over its messages.
type digest [sha256.Size]byte

func (d digest) String() string { return hex.EncodeToString(d[:]) }

// MarshalText implements encoding.TextMarshaler.
func (d digest) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *digest) UnmarshalText(text []byte) error {
	decoded, err := hex.DecodeString(string(text))
	copy(d[:], decoded)
	return err
}

// with returns the digest of d followed by fields.
func (d digest) with(fields ...string) digest {
	sum := sha256.New()
	sum.Write(d[:])
	// A field can be a whole image, so it goes through a small buffer. That stays on the stack, since a chat's every
	// message comes here with every request.
	var buffer [512]byte
	for _, field := range fields {
		sum.Write(binary.AppendUvarint(buffer[:0], uint64(len(field))))
		for field != "" {
			count := copy(buffer[:], field)
			sum.Write(buffer[:count])
			field = field[count:]
		}
	}
	return digest(sum.Sum(buffer[:0]))
}

// after returns the digest of d followed by messages, ignoring what frontends change when they send a message back.
func (d digest) after(messages ...Message) digest {
	for _, next := range messages {
		text := next.Text
		if next.Role == turn.Assistant {
			text = withoutReasoning(text)
		}
		d = d.with(string(next.Role), strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n")))
		if len(next.Images) > 0 {
			d = d.with(next.Images...)
		}
		for _, file := range next.Files {
			d = d.with("file", file.Name, file.Data, strconv.FormatBool(file.Plain))
		}
		for _, call := range sorted(next.Calls, compareCalls) {
			d = d.with("call", call.ID, call.Name, canonical(call.Arguments))
		}
		for _, result := range sorted(next.Results, compareResults) {
			d = d.with("result", result.ID, result.Content, strconv.FormatBool(result.IsError))
		}
	}
	return d
}

func sorted[Item any](items []Item, compare func(a, b Item) int) []Item {
	items = slices.Clone(items)
	slices.SortFunc(items, compare)
	return items
}

func compareCalls(a, b turn.ToolCall) int     { return strings.Compare(a.ID, b.ID) }
func compareResults(a, b turn.ToolResult) int { return strings.Compare(a.ID, b.ID) }

// withoutReasoning drops the block into which a frontend folds the reasoning that came before an answer.
func withoutReasoning(text string) string {
	for _, block := range [][2]string{{"<think>", "</think>"}, {`<details type="reasoning"`, "</details>"}} {
		if !strings.HasPrefix(strings.TrimSpace(text), block[0]) {
			continue
		}
		if _, answer, closed := strings.Cut(text, block[1]); closed {
			text = answer
		}
	}
	return text
}
