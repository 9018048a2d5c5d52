package backends

import (
	"bytes"
	"errors"

	"github.com/turnpike/turnpike/turn"
)

const (
	byteOrderMark = "\ufeff"
	longestLine   = 64 << 20
)

// outputParser reads one run's stdout. Its answer does not depend on how that is cut into pieces.
type outputParser interface {
	// Feed reports whether the turn is over, as it is after the CLI's closing record.
	Feed(piece []byte, stream *Stream) (done bool)
	// Undecided reports whether the parser holds output that it would let go of if no more came soon.
	Undecided() bool
	// Pause says that no more came, and reports what Feed does.
	Pause(stream *Stream) (done bool)
	// Answer is called once, at the end. Unless the CLI ended well, it streams no more text.
	Answer(stream *Stream, endedWell bool) (Result, error)
}

// noAnswerError is output that holds neither an answer nor the reason, which the exit or stderr may yet give.
type noAnswerError struct {
	problem string
	// cut says that the output ended in the middle of the turn.
	cut bool
	// beforeTurn says that the output is of a shape that marks the start of the model's turn, and has no such mark.
	beforeTurn bool
	// printed is what the CLI printed instead. It may be the model's text, so it is no evidence of anything.
	printed string
}

func (e *noAnswerError) Error() string { return e.problem }

// lineParser is an outputParser's part that takes whole lines.
type lineParser interface {
	Feed(line []byte, stream *Stream) (done bool)
	Answer(stream *Stream, endedWell bool) (Result, error)
}

// lineOutput cuts stdout into lines of JSON for a lineParser.
type lineOutput struct {
	parser  lineParser
	partial []byte
	// offered says that the partial line has been looked at as it is.
	offered bool
	done    bool
}

func (o *lineOutput) Feed(piece []byte, stream *Stream) bool {
	stream.Alive()
	o.offered = false
	for line := range bytes.Lines(piece) {
		if o.done {
			break
		}
		o.partial = append(o.partial, line...)
		if len(o.partial) > longestLine {
			o.done = true
		} else if bytes.HasSuffix(line, []byte("\n")) {
			o.endLine(stream)
		}
	}
	return o.done
}

func (o *lineOutput) endLine(stream *Stream) {
	o.done = o.parser.Feed(o.partial, stream)
	o.partial = nil
}

// Undecided holds for a record without its newline, since a CLI may print its last one so and then linger.
func (o *lineOutput) Undecided() bool { return !o.offered && bytes.HasSuffix(o.partial, []byte("}")) }

func (o *lineOutput) Pause(stream *Stream) bool {
	o.offered = true
	if string(o.partial) == "}" || isRecord(o.partial) {
		o.endLine(stream)
	}
	return o.done
}

func (o *lineOutput) Answer(stream *Stream, endedWell bool) (Result, error) {
	if len(o.partial) > longestLine {
		return Result{}, Killed(turn.ClassFormat, "a line of the CLI's output is longer than %d MiB", longestLine>>20)
	}
	if len(o.partial) > 0 {
		o.endLine(stream)
	}
	return o.parser.Answer(stream, endedWell)
}

// claudeOutput is the claude-stream-json dialect.
type claudeOutput struct {
	stream ClaudeStream
	closed bool
	// otherTools says that the CLI, like cursor-agent, reports tool calls in records that Claude does not have.
	otherTools bool
}

func (c *claudeOutput) Feed(line []byte, stream *Stream) bool {
	c.otherTools = c.otherTools || bytes.Contains(line, []byte(`"tool_call"`))
	c.closed = c.stream.Feed(shownLine(line), stream)
	return c.closed
}

func (c *claudeOutput) Answer(stream *Stream, _ bool) (Result, error) {
	if c.closed && !c.otherTools {
		stream.AllToolsReported()
	}
	result, err := c.stream.Result()
	if failure, failed := errors.AsType[*Error](err); failed && !c.closed {
		return Result{}, &noAnswerError{problem: failure.Message, cut: true}
	}
	return result, err
}
