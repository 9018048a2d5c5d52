// Package output reads what a custom CLI prints, as JSON, JSON lines or plain text, and finds the answer in it.
//
// In JSON output, a record is one object. Each record is asked what it says to the user (speech.go), which tools it
// starts or ends (tools.go), whether it reports a failure (problem.go) and why the model stopped (stop.go). A speaker
// joins the texts into messages, and an ending decides whether they are a whole answer.
package output

import (
	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/claude/streamjson"
	"github.com/turnpike/turnpike/turn"
)

// Parser reads one run's stdout. Its answer does not depend on how that is cut into pieces.
type Parser interface {
	// Feed takes the next piece of stdout. It reports whether the CLI has closed the turn with its last record.
	Feed(piece []byte, stream *backends.Stream) (closed bool)
	// Undecided reports whether the parser is holding output back to see what follows. If nothing follows soon, the
	// caller calls Pause.
	Undecided() bool
	// Pause releases the output that was held back. It reports the same as Feed.
	Pause(stream *backends.Stream) (closed bool)
	// ReportedSuccess reports whether the closing record itself says that the turn succeeded.
	ReportedSuccess() bool
	// Answer is called once, at the end. If the CLI's exit shows a failure, it returns an error and streams no text.
	Answer(stream *backends.Stream, exitedWell bool) (backends.Result, error)
	// ShowsWork reports, after Answer, whether the output holds any sign that the model spoke or called a tool.
	// A banner or an error is no such sign.
	ShowsWork(stream *backends.Stream) bool
}

// Options describe the output of one run.
type Options struct {
	Format backends.Output
	// Declared says that the config names the format. Otherwise JSON is only assumed, and the CLI may print text.
	Declared        bool
	Dialect         backends.Dialect
	SessionIDFields []string
	// TextFields, if set, are the only places of a record that hold the answer.
	TextFields []string
	// Carry is the session's usage before this run.
	Carry turn.Usage
	// Setup tells which MCP tools change nothing.
	Setup backends.Setup
}

// New returns the parser for one run.
func New(options Options) Parser {
	byLine := options.Format == backends.OutputJSONL
	switch {
	case options.Format == backends.OutputText:
		return &textParser{carry: options.Carry}
	case byLine && options.Dialect == backends.DialectClaude:
		readOnly := options.Setup.ReadOnlyTools(streamjson.ToolName)
		return &lineSplitter{parser: &claudeParser{parser: streamjson.Parser{ReadOnly: readOnly}}}
	}
	return &lineSplitter{parser: &jsonParser{
		atEnd:      !byLine,
		declared:   options.Declared,
		gemini:     byLine && options.Dialect == backends.DialectGemini,
		idFields:   options.SessionIDFields,
		textFields: options.TextFields,
		carry:      options.Carry,
		tools:      toolReporter{readOnly: options.Setup.ReadOnlyTools(mcpToolName)},
	}}
}

// NoAnswerError is output that holds neither an answer nor the reason why. The exit status or stderr may give that.
type NoAnswerError struct {
	Problem string
	// Cut says that the output ended in the middle of the turn.
	Cut bool
	// BeforeTurn says that the CLI is known to announce the start of the model's turn, and did not get that far.
	BeforeTurn bool
	// Printed is what the CLI printed instead. It may be the model's text, so it is no evidence of anything.
	Printed string
}

func (e *NoAnswerError) Error() string { return e.Problem }

// unfinished is the Problem of output that would be an answer, had the CLI not exited with a failure.
const unfinished = "it did not finish"
