// Package streamjson parses Claude Code's stream-json output, which has one JSON record on each line. Both the Claude
// driver and the generic runner use it, since other CLIs, such as cursor-agent, imitate the format.
package streamjson

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// Parser parses one turn of Claude Code's stream-json, or of a CLI that imitates it. Its zero value is ready.
type Parser struct {
	// PromptID, if set, is the uuid of the prompt. The result of any other turn is passed over.
	PromptID string
	// AwaitsStart says that the CLI announces the start of PromptID's turn, so that any text before that belongs
	// to another turn, such as one that a background task began.
	AwaitsStart bool
	// ReadOnly names the MCP tools that have no side effects, as Claude calls them.
	ReadOnly []string
	// Functions names the caller's tools, as Claude calls them. A call that the driver is asked to answer is not
	// reported as a tool call.
	Functions []string
	// TurnedOff, if set, reports whether the policy forbids the CLI to have a tool.
	TurnedOff func(tool string) bool
	// LongestRetryWait, if set, ends the turn as failed when Claude announces a longer wait before a retry.
	LongestRetryWait time.Duration

	usage     runningUsage
	sessionID string
	started   bool
	// resumed says that the turn continues a session.
	resumed bool
	// isClaudeCode says that the CLI is Claude Code, which prints every tool call.
	isClaudeCode bool
	// mayHaveMissedCall says that a tool call may have gone unseen, because a line was unreadable or the CLI ignores
	// the policy.
	mayHaveMissedCall bool
	// harmless says that no tool on offer can change anything, whichever the model asks for.
	harmless bool
	hasShell bool
	// calls holds the ids of the tool calls since the model's latest message began.
	calls []string
	// denied holds those of them that Claude has refused. It says so before their result, which has the reason.
	denied   []string
	batch    batch
	dialogue []Entry
	// missing is a function that Claude does not list among its tools.
	missing string

	text textTracker
	// syntheticText is the latest text that Claude Code itself said in the model's name.
	syntheticText string
	// entries and lastReply are the uuids that Entries returns.
	entries   []string
	lastReply string
	compacted bool
	// commandError is why a slash command or a compaction failed, and errorCode why the latest request did.
	commandError, errorCode string
	retryAt                 time.Time
	limit                   usageLimit

	// result is the line that ended the turn, or one made up for a retry that is not worth waiting for.
	result *outputLine
	// over says that the CLI has ended the turn, and answered that the model had said something by then.
	over, answered bool
}

// Started reports whether the CLI announced the start of PromptID's turn.
func (p *Parser) Started() bool { return p.started }

// Over reports whether the CLI has ended the turn. It is false if Feed ended the turn itself, rather
// than wait for a retry.
func (p *Parser) Over() bool { return p.over }

// Missing returns a function that Claude does not offer the model, or "" if it offers all.
func (p *Parser) Missing() string { return p.missing }

// Entries returns the uuids of the turn's tool results, summaries and last reply, which its session file must hold.
func (p *Parser) Entries() []string {
	if p.lastReply == "" {
		return p.entries
	}
	return append([]string{p.lastReply}, p.entries...)
}

// Feed takes one line of stdout and reports whether the turn has ended.
// Lines that it cannot read, and those after the end, only count as output.
func (p *Parser) Feed(line []byte, stream *backends.Stream) (done bool) {
	if p.result != nil {
		stream.Line(len(line))
		return true
	}
	parsed := p.parse(line)
	p.sessionID = cmp.Or(parsed.SessionID, p.sessionID)
	ours := parsed.Parent == "" && !p.waiting()
	delta := parsed.Event.Delta
	isCursorDelta := parsed.Type == "assistant" && parsed.TimestampMs != 0 && parsed.ModelCallID == ""
	isDelta := parsed.Type == "stream_event" && parsed.Event.Type == "content_block_delta"
	if isDelta {
		defer spareLines.Put(parsed)
	}
	// A delta counts against the output limits with its text alone, and any other line with all of its bytes.
	switch {
	case ours && isCursorDelta:
		p.text.delta(0, parsed.text(), stream)
	case !isDelta:
		stream.Line(len(line))
		if ours {
			p.follow(parsed, stream)
		}
		if ours && len(p.Functions) > 0 {
			p.trackBatch(parsed)
			p.trackDialogue(parsed, line)
		}
		p.trackTools(parsed, stream)
		p.trackUsage(parsed, stream)
		p.trackTurn(parsed, stream)
	case ours && delta.Text != "":
		p.text.delta(parsed.Event.Index, delta.Text, stream)
	case ours && delta.Thinking != "":
		stream.Thinking(delta.Thinking)
	case ours && len(p.Functions) > 0:
		p.batch.arguments = append(p.batch.arguments, delta.Arguments...)
		stream.Alive()
	default:
		stream.Alive()
	}
	return p.result != nil
}

// Drain is Feed for a turn that is being interrupted: it takes only the tool calls, and the CLI's end of the turn.
func (p *Parser) Drain(line []byte, stream *backends.Stream) {
	parsed := p.parse(line)
	p.trackTools(parsed, stream)
	p.trackUsage(parsed, stream)
	if parsed.Type == "result" && p.ownsResult(parsed) {
		p.end(stream)
	}
}

// spareLines holds the lines of past deltas, which nothing refers to. A line is many times as large as a delta's text.
var spareLines = sync.Pool{New: func() any { return new(outputLine) }}

func (p *Parser) parse(line []byte) *outputLine {
	parsed := spareLines.Get().(*outputLine)
	*parsed = outputLine{}
	// A field of an unexpected type, such as a string for event, leaves the others usable.
	err := turn.UnmarshalLoosely(bytes.TrimPrefix(line, []byte("\ufeff")), parsed)
	if err != nil {
		p.mayHaveMissedCall = p.mayHaveMissedCall || bytes.Contains(line, []byte(`{"`))
	}
	return parsed
}

func (p *Parser) waiting() bool { return p.AwaitsStart && !p.started }

// follow takes a line of the turn's own dialogue. It is not called for the lines of a sub-agent or a background task.
func (p *Parser) follow(line *outputLine, stream *backends.Stream) {
	p.text.retract(line.Retracted, stream)
	switch line.Type {
	case "stream_event":
		p.event(line, stream)
	case "assistant":
		p.assistant(line, stream)
	case "user":
		p.user(line)
	case "system":
		p.system(line, stream)
	case "tool_call":
		p.text.begin("", stream)
	}
}

func (p *Parser) event(line *outputLine, stream *backends.Stream) {
	switch {
	case line.Event.Type == "message_start":
		p.beginMessage(line.Event.Message.ID, stream)
	case line.Event.Type == "message_delta":
		p.text.stop(line.Event.Delta.StopReason)
	case line.Abandoned != nil:
		p.text.abandon(line.Abandoned.FromBlock, stream)
	}
}

func (p *Parser) beginMessage(id string, stream *backends.Stream) {
	p.errorCode = ""
	p.retryAt = time.Time{}
	p.endOpenTools(stream)
	p.batch = batch{}
	p.text.begin(id, stream)
}

func (p *Parser) assistant(line *outputLine, stream *backends.Stream) {
	message := line.Message
	switch {
	case line.IsAPIError || line.Error != "":
		p.errorCode = line.Error
		p.syntheticText = line.text()
	case message.Model == "<synthetic>":
		p.syntheticText = line.text()
		if strings.HasPrefix(p.syntheticText, "Error") {
			p.commandError = p.syntheticText
		}
	default:
		if p.text.startsAnother(message.ID) {
			p.beginMessage(message.ID, stream)
			p.usage.begin(turn.Usage(message.Usage))
		}
		p.lastReply = line.UUID
		p.text.whole(line, stream)
	}
}

func (p *Parser) user(line *outputLine) {
	isResult := len(line.Message.Content) > 0 && line.Message.Content[0].Type == "tool_result"
	isSummary := p.compacted && line.Synthetic && p.lastReply == ""
	if line.UUID != "" && (isResult || isSummary) {
		p.entries = append(p.entries, line.UUID)
	}
	if isResult {
		p.text.toolAnswered = true
	}
	// Without deltas no stop reason is printed, so only Claude's request to go on shows that a message was cut.
	if line.Synthetic && strings.Contains(line.text(), "Resume directly") {
		p.text.cut(droppedStream)
	}
}

func (p *Parser) system(line *outputLine, stream *backends.Stream) {
	switch line.Subtype {
	case "api_retry":
		p.text.dropUnconfirmed(stream)
		p.retry(line)
	case "compact_boundary":
		p.compacted = true
		stream.Compacting(false)
	case "status":
		stream.Compacting(line.Status == "compacting")
		if line.CompactResult == "failed" {
			p.commandError = "compaction failed: " + line.CompactError
		}
	}
}

func (p *Parser) retry(line *outputLine) {
	wait := time.Duration(line.RetryDelayMs) * time.Millisecond
	p.retryAt = time.Now().Add(wait)
	if p.LongestRetryWait > 0 && wait > p.LongestRetryWait {
		p.errorCode = line.Error
		reason := fmt.Sprintf("the API refused the request (%s); try again in %s", line.Error, wait.Round(time.Second))
		p.result = &outputLine{IsError: true, APIStatus: line.RetryStatus, Result: reason}
	}
}

// trackTurn takes the lines that tell where a turn starts and ends, and the state of the login.
func (p *Parser) trackTurn(line *outputLine, stream *backends.Stream) {
	switch {
	case line.Type == "command_lifecycle":
		p.started = p.started || line.CommandID == p.PromptID && line.State == "started"
	case line.Type == "rate_limit_event":
		p.limit = line.RateLimit
	case line.Type != "result" || line.Parent != "":
	case p.ownsResult(line):
		p.result = line
		p.answered = stream.HasText()
		p.resumed = stream.Resumed()
		p.end(stream)
	case p.started:
		// This line ends some other turn. Ours has started since, so the text so far is ours and stays.
	default:
		p.forgetOtherTurn(stream)
	}
}

// forgetOtherTurn drops all that was read so far, once a result line has shown that it belonged to another turn.
func (p *Parser) forgetOtherTurn(stream *backends.Stream) {
	stream.Discard()
	p.text = textTracker{}
	p.entries = nil
	p.lastReply = ""
	p.compacted = false
	p.commandError = ""
	p.errorCode = ""
}

func (p *Parser) ownsResult(line *outputLine) bool {
	if line.PromptID == "" {
		// A background task's turn has an origin and no prompt.
		return line.Origin.Kind != "task-notification"
	}
	return p.PromptID == "" || line.PromptID == p.PromptID
}

func (p *Parser) end(stream *backends.Stream) {
	p.over = true
	p.endOpenTools(stream)
	// Only the Claude driver sets PromptID. A CLI that imitates the format may leave tool calls out.
	printsEveryCall := p.isClaudeCode || p.PromptID != ""
	if printsEveryCall && !p.mayHaveMissedCall {
		stream.AllToolsReported()
	}
}
