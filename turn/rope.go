package turn

import "strings"

// rope is a text that grows at its end. It refers to long additions and does not copy them, so that an answer is not
// in memory once more for each of its readers.
type rope struct {
	parts []string
	// tail collects the short additions that follow parts.
	tail []byte
	size int
}

const ropePartBytes = 4 << 10

func (r *rope) add(text string) {
	r.size += len(text)
	if len(r.tail)+len(text) < ropePartBytes {
		r.tail = append(r.tail, text...)
		return
	}
	r.parts = append(r.parts, string(r.tail), text)
	r.tail = r.tail[:0]
}

func (r *rope) String() string {
	var whole strings.Builder
	whole.Grow(r.size)
	for _, part := range r.parts {
		whole.WriteString(part)
	}
	whole.Write(r.tail)
	return whole.String()
}

// isPrefixOf reports whether text starts with the rope's.
func (r *rope) isPrefixOf(text string) bool {
	for _, part := range r.parts {
		var found bool
		if text, found = strings.CutPrefix(text, part); !found {
			return false
		}
	}
	return strings.HasPrefix(text, string(r.tail))
}
