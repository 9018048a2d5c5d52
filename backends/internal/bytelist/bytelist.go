// Package bytelist collects a CLI's output as it arrives. Appending to one slice would copy a long line several times
// over; a list copies it once, when it is joined.
package bytelist

import (
	"bytes"
	"slices"
)

// Parts are merged up to this size, so that a trickle of bytes takes little memory.
const mergedBytes = 4 << 10

// List holds bytes in the order in which they were added. The zero value is empty.
type List struct {
	parts [][]byte
	size  int
}

// Len returns how many bytes the list holds.
func (l *List) Len() int { return l.size }

// Add adds data to the end. The list keeps it, so the caller must not change it.
func (l *List) Add(data []byte) {
	l.size += len(data)
	if last := len(l.parts) - 1; last >= 0 && len(l.parts[last])+len(data) <= mergedBytes {
		l.parts[last] = append(l.parts[last], data...)
	} else if len(data) > 0 {
		l.parts = append(l.parts, slices.Clip(data))
	}
}

// First returns some of the first bytes, and none only if the list is empty.
func (l *List) First() []byte {
	if l.size == 0 {
		return nil
	}
	return slices.Clip(l.parts[0])
}

// Skip removes the first count bytes of those that First returns.
func (l *List) Skip(count int) {
	l.size -= count
	if l.size == 0 {
		l.Clear()
	} else if l.parts[0] = l.parts[0][count:]; len(l.parts[0]) == 0 {
		l.parts[0] = nil
		l.parts = l.parts[1:]
	}
}

// EndsWith reports whether this is the last byte.
func (l *List) EndsWith(char byte) bool {
	return l.size > 0 && bytes.HasSuffix(l.parts[len(l.parts)-1], []byte{char})
}

// Join returns all of the bytes, and leaves them in the list.
func (l *List) Join() []byte {
	if len(l.parts) > 1 {
		l.parts = [][]byte{bytes.Join(l.parts, nil)}
	}
	return l.First()
}

// Clear empties the list.
func (l *List) Clear() {
	l.size = 0
	if cap(l.parts) > 1 {
		l.parts = nil // An idle list should not keep the memory of a burst.
	}
	clear(l.parts)
	l.parts = l.parts[:0]
}
