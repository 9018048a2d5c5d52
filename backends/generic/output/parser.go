// Package output reads what a custom CLI prints, as JSON, JSON lines or plain text, and finds the answer in it.
package output

import (
	"bytes"
	"errors"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/claude/streamjson"
	"github.com/turnpike/turnpike/turn"
)

const (
	byteOrderMark = "\ufeff"
	longestLine   = 64 << 20
)

// Parser reads one run's stdout. Its answer does not depend on how that is cut into pieces.
type Parser interface {
	// Feed reports whether the turn is over, as it is after the CLI's closing record.
	Feed(piece []byte, stream *backends.Stream) (done bool)
	// Undecided reports whether the parser holds output that it would let go of if no more came soon.
	Undecided() bool
	// Pause says that no more came, and reports what Feed does.
	Pause(stream *backends.Stream) (done bool)
	// Answer is called once, at the end. Unless the CLI ended well, it streams no more text.
	Answer(stream *backends.Stream, endedWell bool) (backends.Result, error)
}

// Options describe the output of one run.
type Options struct {
	Format backends.Output
	// Declared says that the user has named the format, which is otherwise only assumed.
	Declared        bool
	Dialect         backends.Dialect
	SessionIDFields []string
	// Carry is the session's usage before this run.
	Carry turn.Usage
	// Setup tells which MCP tools change nothing.
	Setup backends.Setup
}

// New returns the parser for one run.
func New(options Options) Parser {
	lines := options.Format == backends.OutputJSONL
	switch {
	case options.Format == backends.OutputText:
		return &textParser{carry: options.Carry}
	case lines && options.Dialect == backends.DialectClaude:
		readOnly := options.Setup.ReadOnlyTools(streamjson.ToolName)
		return &lineSplitter{parser: &claudeParser{parser: streamjson.Parser{ReadOnly: readOnly}}}
	}
	readOnly := options.Setup.ReadOnlyTools(func(server, tool string) string { return "mcp_" + server + "_" + tool })
	return &lineSplitter{parser: &jsonParser{
		whole: !lines, declared: options.Declared, idFields: options.SessionIDFields, carry: options.Carry,
		gemini: lines && options.Dialect == backends.DialectGemini, tools: toolReporter{readOnly: readOnly},
	}}
}

// NoAnswerError is output that holds neither an answer nor the reason, which the exit or stderr may yet give.
type NoAnswerError struct {
	Problem string
	// Cut says that the output ended in the middle of the turn.
	Cut bool
	// BeforeTurn says that the output is of a shape that marks the start of the model's turn, and has no such mark.
	BeforeTurn bool
	// Printed is what the CLI printed instead. It may be the model's text, so it is no evidence of anything.
	Printed string
}

func (e *NoAnswerError) Error() string { return e.Problem }

// lineParser is a Parser's part that takes whole lines.
type lineParser interface {
	Feed(line []byte, stream *backends.Stream) (done bool)
	Answer(stream *backends.Stream, endedWell bool) (backends.Result, error)
}

// lineSplitter cuts stdout into lines of JSON for a lineParser.
type lineSplitter struct {
	parser  lineParser
	partial []byte
	// offered says that the partial line has been looked at as it is.
	offered bool
	done    bool
}

func (o *lineSplitter) Feed(piece []byte, stream *backends.Stream) bool {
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

func (o *lineSplitter) endLine(stream *backends.Stream) {
	o.done = o.parser.Feed(o.partial, stream)
	o.partial = nil
}

// Undecided holds for a record without its newline, since a CLI may print its last one so and then linger.
func (o *lineSplitter) Undecided() bool { return !o.offered && bytes.HasSuffix(o.partial, []byte("}")) }

func (o *lineSplitter) Pause(stream *backends.Stream) bool {
	o.offered = true
	if string(o.partial) == "}" || isRecord(o.partial) {
		o.endLine(stream)
	}
	return o.done
}

func (o *lineSplitter) Answer(stream *backends.Stream, endedWell bool) (backends.Result, error) {
	if len(o.partial) > longestLine {
		return backends.Result{}, backends.Killed(turn.ClassFormat, "a line of the CLI's output is longer than %d MiB", longestLine>>20)
	}
	if len(o.partial) > 0 {
		o.endLine(stream)
	}
	return o.parser.Answer(stream, endedWell)
}

// claudeParser is the claude-stream-json dialect.
type claudeParser struct {
	parser streamjson.Parser
	closed bool
	// otherTools says that the CLI, like cursor-agent, reports tool calls in records that Claude does not have.
	otherTools bool
}

func (c *claudeParser) Feed(line []byte, stream *backends.Stream) bool {
	c.otherTools = c.otherTools || bytes.Contains(line, []byte(`"tool_call"`))
	c.closed = c.parser.Feed(shownLine(line), stream)
	return c.closed
}

func (c *claudeParser) Answer(stream *backends.Stream, _ bool) (backends.Result, error) {
	if c.closed && !c.otherTools {
		stream.AllToolsReported()
	}
	result, err := c.parser.Result()
	if failure, failed := errors.AsType[*backends.Error](err); failed && !c.closed {
		return backends.Result{}, &NoAnswerError{Problem: failure.Message, Cut: true}
	}
	return result, err
}
