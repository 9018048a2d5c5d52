package output

import (
	"bytes"
	"errors"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/claude/streamjson"
	"github.com/turnpike/turnpike/turn"
)

// claudeParser reads the claude-stream-json dialect, with the parser of the Claude driver.
type claudeParser struct {
	parser streamjson.Parser
	// closed says that the closing record has come, and succeeded that it reported a success.
	closed, succeeded bool
	sawTool           bool
	// otherTools says that the CLI, like cursor-agent, reports tool calls in records that Claude does not have.
	otherTools bool
}

func (p *claudeParser) Feed(raw []byte, stream *backends.Stream) bool {
	line := shownLine(raw)
	p.otherTools = p.otherTools || bytes.Contains(line, []byte(`"tool_call"`))
	p.sawTool = p.sawTool || p.otherTools || bytes.Contains(line, []byte(`"tool_use"`))
	p.closed = p.parser.Feed(line, stream)
	p.succeeded = p.closed && newRecord(gjson.Parse(turn.Outline(line))).reportsSuccess()
	return p.closed
}

func (p *claudeParser) Answer(stream *backends.Stream, exitedWell bool) (backends.Result, error) {
	if p.closed && !p.otherTools {
		stream.AllToolsReported()
	}
	result, err := p.parser.Result()
	if failure, ok := errors.AsType[*backends.Error](err); ok && !p.closed {
		return backends.Result{}, &NoAnswerError{Problem: failure.Message, Cut: true}
	}
	if err == nil && !exitedWell {
		return backends.Result{}, &NoAnswerError{Problem: unfinished, Printed: result.Text}
	}
	return result, err
}

func (p *claudeParser) ReportedSuccess() bool { return p.succeeded }

func (p *claudeParser) ShowsWork(stream *backends.Stream) bool { return p.sawTool || stream.HasText() }
