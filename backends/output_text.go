package backends

import (
	"strings"

	"github.com/turnpike/turnpike/turn"
)

const (
	byteOrderMark = "\ufeff"
	// longestHeldSpace makes a flood of blank lines count against the output limits.
	longestHeldSpace = 4 << 10
)

// textOutput streams stdout as it comes, with CRLF as LF, and without a BOM, leading blank lines or trailing space.
type textOutput struct {
	// carry passes through, for a CLI that reports usage on other turns.
	carry turn.Usage
	text  strings.Builder
	// held is what may yet turn out to be trailing space, or the start of a BOM.
	held string
}

func (o *textOutput) Feed(piece []byte, stream *Stream) bool {
	o.held += string(piece)
	if o.text.Len() == 0 {
		if strings.HasPrefix(byteOrderMark, o.held) {
			stream.Alive()
			return false
		}
		if o.held = strings.TrimPrefix(o.held, byteOrderMark); strings.TrimSpace(o.held) != "" {
			o.held = strings.TrimLeft(o.held, "\r\n")
		}
	}
	ready := strings.TrimRight(o.held, " \t\r\n")
	if len(o.held)-len(ready) > longestHeldSpace {
		ready = strings.TrimSuffix(o.held, "\r")
	}
	o.held = o.held[len(ready):]
	ready = strings.ReplaceAll(ready, "\r\n", "\n")
	o.text.WriteString(ready)
	stream.Delta(ready)
	return false
}

func (o *textOutput) answer(*Stream) (Result, error) {
	if strings.TrimSpace(o.text.String()) == "" {
		return Result{}, Reported(turn.ClassFormat, "it printed no answer")
	}
	return Result{Text: o.text.String(), Carry: o.carry}, nil
}
