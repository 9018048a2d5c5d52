package backends

import (
	"bytes"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

const (
	byteOrderMark = "\ufeff"
	trailingSpace = " \t\r\n"
	// longestHeldSpace makes a flood of blank lines count against the output limits.
	longestHeldSpace = 4 << 10
)

// textOutput streams stdout as it comes, with CRLF as LF, and without a BOM, leading blank lines or trailing space.
type textOutput struct {
	// carry passes through, for a CLI that reports usage on other turns.
	carry turn.Usage
	text  strings.Builder
	// held is what may yet turn out to be trailing space, or the start of a BOM.
	held    []byte
	pastBOM bool
}

func (o *textOutput) Feed(piece []byte, stream *Stream) bool {
	stream.Alive()
	o.held = append(o.held, piece...)
	if !o.pastBOM {
		if bytes.HasPrefix([]byte(byteOrderMark), o.held) {
			return false
		}
		o.held, o.pastBOM = bytes.TrimPrefix(o.held, []byte(byteOrderMark)), true
		piece = o.held
	}
	blank := len(bytes.TrimRight(piece, trailingSpace)) == 0
	if blank && len(o.held) <= longestHeldSpace {
		return false
	}
	held := string(o.held)
	if o.text.Len() == 0 && !blank {
		held = strings.TrimLeft(held, "\r\n")
	}
	ready := strings.TrimRight(held, trailingSpace)
	if len(held)-len(ready) > longestHeldSpace {
		ready = strings.TrimSuffix(held, "\r")
	}
	o.held = append(o.held[:0], held[len(ready):]...)
	ready = strings.ReplaceAll(ready, "\r\n", "\n")
	o.text.WriteString(ready)
	stream.Delta(ready)
	return false
}

func (o *textOutput) answer(*Stream, bool) (Result, error) {
	if strings.TrimSpace(o.text.String()) == "" {
		return Result{}, Reported(turn.ClassFormat, "it printed no answer")
	}
	return Result{Text: o.text.String(), Carry: o.carry}, nil
}
