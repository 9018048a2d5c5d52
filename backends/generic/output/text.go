package output

import (
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/generic/output/terminal"
	"github.com/turnpike/turnpike/turn"
)

const (
	trailingSpace = " \t\n"
	// spaceBatch is how much held white space counts against the output limits at a time, so that a flood of it ends.
	spaceBatch = 4 << 10
	// drawBatch is how much output is drawn between two checks of the limits, since a few codes can draw a lot.
	drawBatch = 16 << 10
)

// textParser streams stdout as a terminal would show it, without leading blank lines or trailing space.
type textParser struct {
	// carry is the session's usage so far. It is passed on unchanged, for a CLI that reports usage on other turns.
	carry    turn.Usage
	terminal terminal.Terminal
	// streamed counts the bytes given to the stream.
	streamed int
	// revised says that the stream has been corrected, after the CLI redrew text that had been streamed.
	revised bool
	// space is white space that is held back, since it may turn out to end the answer.
	// Its first spaceCounted bytes have counted against the output limits.
	space        []byte
	spaceCounted int
	// worked says that a CLI which failed had printed more than a banner.
	worked bool
}

func (p *textParser) Feed(piece []byte, stream *backends.Stream) bool {
	stream.Alive()
	left := len(piece)
	for batch := range slices.Chunk(piece, drawBatch) {
		p.terminal.Write(batch)
		left -= len(batch)
		if left == 0 {
			p.terminal.Release(false)
		}
		p.send(stream, false)
	}
	return false
}

func (p *textParser) Undecided() bool { return p.terminal.AwaitsPause() }

func (p *textParser) Pause(stream *backends.Stream) bool {
	p.terminal.Release(true)
	p.send(stream, false)
	return false
}

// send streams the text that the terminal has ready. last says that the output has ended.
func (p *textParser) send(stream *backends.Stream, last bool) {
	if !p.terminal.Redrawn() || p.revised {
		stream.Delta(p.trim(p.terminal.Take(), stream))
		return
	}
	// A redraw often puts the same text back, and then nothing need be discarded. That can be seen only once the new
	// text is as long as the streamed.
	if last || p.terminal.Ready() > p.streamed {
		p.revised = true
		p.streamed = 0
		p.space = nil
		stream.Revise(p.trim(p.terminal.Take(), stream))
	}
}

// trim returns the part of the next text that is certain to be in the answer, and holds back the space after it.
func (p *textParser) trim(text string, stream *backends.Stream) string {
	words := strings.TrimRight(text, trailingSpace)
	after := text[len(words):]
	if words != "" {
		words = string(p.space) + words
		if p.streamed == 0 {
			words = withoutLeadingBlankLines(words)
		}
		if p.spaceCounted > 0 {
			stream.Line(-p.spaceCounted) // Streaming the space counts it again.
		}
		p.streamed += len(words)
		p.space = p.space[:0]
		p.spaceCounted = 0
	}
	p.space = append(p.space, after...)
	uncounted := len(p.space) - p.spaceCounted
	if uncounted >= spaceBatch {
		stream.Line(uncounted)
		p.spaceCounted = len(p.space)
	}
	return words
}

func withoutLeadingBlankLines(text string) string {
	indent := len(text) - len(strings.TrimLeft(text, trailingSpace))
	return text[strings.LastIndexByte(text[:indent], '\n')+1:]
}

func (p *textParser) Answer(stream *backends.Stream, exitedWell bool) (backends.Result, error) {
	p.terminal.Close()
	if !exitedWell {
		printed := p.terminal.Take()
		if !p.terminal.Redrawn() {
			printed = stream.MessageText() + string(p.space) + printed
		}
		p.worked = hasProse([]byte(printed))
		return backends.Result{}, &NoAnswerError{Problem: unfinished, Printed: printed}
	}
	p.send(stream, true)
	if !stream.HasText() {
		return backends.Result{}, &NoAnswerError{Problem: "it printed no answer"}
	}
	return backends.Result{Carry: p.carry}, nil
}

func (p *textParser) ReportedSuccess() bool { return false }

func (p *textParser) ShowsWork(*backends.Stream) bool { return p.worked }
