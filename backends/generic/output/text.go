package output

import (
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

const (
	trailingSpace = " \t\n"
	// spaceBatch is how much held space counts against the output limits at a time, so that a flood of it ends.
	spaceBatch = 4 << 10
	// drawBatch is how much is drawn between two looks at the limits, since a few codes can draw a lot.
	drawBatch = 16 << 10
)

// textParser streams stdout as a terminal would show it, without leading blank lines or trailing space.
type textParser struct {
	// carry passes through, for a CLI that reports usage on other turns.
	carry    turn.Usage
	terminal terminal
	// streamed counts the bytes given to the stream, and revised says that a redraw of them has been made good.
	streamed int
	revised  bool
	// space is what may yet turn out to be trailing space, of which counted bytes have counted against the limits.
	space   []byte
	counted int
	// worked says that a CLI which failed had printed more than a banner.
	worked bool
}

func (o *textParser) Feed(piece []byte, stream *backends.Stream) bool {
	stream.Alive()
	for len(piece) > 0 {
		size := min(len(piece), drawBatch)
		o.terminal.write(piece[:size])
		if piece = piece[size:]; len(piece) == 0 {
			o.terminal.screen.advance(o.terminal.settled(false))
		}
		o.send(stream, false)
	}
	return false
}

func (o *textParser) Undecided() bool {
	settled := o.terminal.settled(true)
	return settled != o.terminal.settled(false) && settled != o.terminal.screen.taken
}

func (o *textParser) Pause(stream *backends.Stream) bool {
	o.terminal.screen.advance(o.terminal.settled(true))
	o.send(stream, false)
	return false
}

func (o *textParser) send(stream *backends.Stream, last bool) {
	screen := &o.terminal.screen
	if !screen.redrawn || o.revised {
		stream.Delta(o.trim(screen.take(), stream))
		return
	}
	// A redraw often puts the same text back, which shows only once there is as much of it.
	if last || len(screen.ready) > o.streamed {
		o.revised, o.streamed, o.space = true, 0, nil
		stream.Revise(o.trim(screen.take(), stream))
	}
}

// trim returns the part of the next text that is certain to be in the answer.
func (o *textParser) trim(text string, stream *backends.Stream) string {
	words := strings.TrimRight(text, trailingSpace)
	after := text[len(words):]
	if words != "" {
		if words = string(o.space) + words; o.streamed == 0 {
			indent := len(words) - len(strings.TrimLeft(words, trailingSpace))
			words = words[strings.LastIndexByte(words[:indent], '\n')+1:]
		}
		if o.counted > 0 {
			stream.Line(-o.counted) // Delta counts it now.
		}
		o.streamed, o.space, o.counted = o.streamed+len(words), o.space[:0], 0
	}
	if o.space = append(o.space, after...); len(o.space)-o.counted >= spaceBatch {
		stream.Line(len(o.space) - o.counted)
		o.counted = len(o.space)
	}
	return words
}

func (o *textParser) Answer(stream *backends.Stream, exitedWell bool) (backends.Result, error) {
	o.terminal.close()
	if !exitedWell {
		printed := o.terminal.screen.take()
		if !o.terminal.screen.redrawn {
			printed = stream.MessageText() + string(o.space) + printed
		}
		o.worked = hasProse([]byte(printed))
		return backends.Result{}, &NoAnswerError{Problem: unfinished, Printed: printed}
	}
	if o.send(stream, true); !stream.HasText() {
		return backends.Result{}, &NoAnswerError{Problem: "it printed no answer"}
	}
	return backends.Result{Carry: o.carry}, nil
}

func (o *textParser) ReportedSuccess() bool { return false }

func (o *textParser) ShowsWork(*backends.Stream) bool { return o.worked }
