package streamjson

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/turnpike/turnpike/backends"
)

// Parser parses one turn of Claude Code's stream-json, or of a CLI that imitates it. Its zero value is ready.
type Parser struct {
	// PromptID, if set, is the uuid of the prompt. The result of any other turn is passed over.
	PromptID string
	// AwaitsStart says that the CLI announces the start of PromptID's turn, so that any text before it is another's.
	AwaitsStart bool
	// ReadOnly names the MCP tools that have no side effects, as Claude calls them.
	ReadOnly []string
	// TurnedOff, if set, tells the tools that the CLI must not have.
	TurnedOff func(tool string) bool
	// Patience, if set, ends the turn as failed when Claude announces a longer wait before a retry.
	Patience time.Duration

	sessionID string
	started   bool
	resumed   bool
	// genuine says that the CLI is Claude Code, which prints every tool call.
	genuine bool
	// untrusted says that a call may have gone unseen: a line was unreadable, or the CLI ignores the policy.
	untrusted bool
	// harmless says that no tool on offer can change anything, whichever the model asks for.
	harmless, hasShell bool
	// calls holds the ids of the tool calls since the model's latest message began.
	calls []string

	text claudeText
	// notice is the latest text that Claude Code itself said in the model's name.
	notice string
	// entries and lastReply are the uuids that Entries returns.
	entries   []string
	lastReply string
	compacted bool
	// commandError is why a slash command or a compaction failed, and errorCode why the latest request did.
	commandError, errorCode string
	retryAt                 time.Time
	limit                   claudeLimit

	result *claudeLine
	// over says that the CLI has ended the turn, and answered that the model had said something by then.
	over, answered bool
}

// Started reports whether the CLI announced the start of PromptID's turn.
func (c *Parser) Started() bool { return c.started }

// Over reports whether the CLI has ended the turn. It has not when Feed only ran out of Patience.
func (c *Parser) Over() bool { return c.over }

// Entries returns the uuids of the turn's tool results, summaries and last reply, which its session file must hold.
func (c *Parser) Entries() []string {
	if c.lastReply == "" {
		return c.entries
	}
	return append([]string{c.lastReply}, c.entries...)
}

// Feed takes one line of stdout and reports whether the turn has ended.
// Lines that it cannot read, and those after the end, only count as output.
func (c *Parser) Feed(line []byte, stream *backends.Stream) (done bool) {
	if c.result != nil {
		stream.Line(len(line))
		return true
	}
	parsed := c.parse(line)
	c.sessionID = cmp.Or(parsed.SessionID, c.sessionID)
	ours := parsed.Parent == "" && !c.waiting()
	// Only the text of a delta counts against the limits.
	switch delta := parsed.Event.Delta; {
	case parsed.Type == "assistant" && parsed.TimestampMs != 0 && parsed.ModelCallID == "" && ours:
		c.text.delta(0, parsed.text(), stream) // This is cursor-agent's partial output.
	case parsed.Type != "stream_event" || parsed.Event.Type != "content_block_delta":
		stream.Line(len(line))
		if ours {
			c.follow(parsed, stream)
		}
		c.trackTools(parsed, stream)
		c.trackTurn(parsed, stream)
	case ours && delta.Text != "":
		c.text.delta(parsed.Event.Index, delta.Text, stream)
	case ours && delta.Thinking != "":
		stream.Thinking(delta.Thinking)
	default:
		stream.Alive()
	}
	return c.result != nil
}

// Drain is Feed for a turn that is being interrupted: it takes only the tool calls, and the CLI's end of the turn.
func (c *Parser) Drain(line []byte, stream *backends.Stream) {
	parsed := c.parse(line)
	c.trackTools(parsed, stream)
	if parsed.Type == "result" && c.ownsResult(parsed) {
		c.end(stream)
	}
}

func (c *Parser) parse(line []byte) *claudeLine {
	var parsed claudeLine
	// A field of an unexpected type, such as a string for event, leaves the others usable.
	err := json.Unmarshal(bytes.TrimPrefix(line, []byte("\ufeff")), &parsed)
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !mistyped {
		c.untrusted = c.untrusted || bytes.Contains(line, []byte(`{"`))
	}
	return &parsed
}

func (c *Parser) waiting() bool { return c.AwaitsStart && !c.started }

// follow takes a line of the turn's own dialogue, which a sub-agent's and a background task's are not.
func (c *Parser) follow(line *claudeLine, stream *backends.Stream) {
	c.text.retract(line.Retracted, stream)
	switch line.Type {
	case "stream_event":
		c.event(line, stream)
	case "assistant":
		c.assistant(line, stream)
	case "user":
		c.user(line)
	case "system":
		c.system(line, stream)
	case "tool_call":
		c.text.begin("", stream)
	}
}

func (c *Parser) event(line *claudeLine, stream *backends.Stream) {
	switch {
	case line.Event.Type == "message_start":
		c.beginMessage(line.Event.Message.ID, stream)
	case line.Event.Type == "message_delta":
		c.text.stop(line.Event.Delta.StopReason)
	case line.Abandoned != nil:
		c.text.abandon(line.Abandoned.FromBlock, stream)
	}
}

func (c *Parser) beginMessage(id string, stream *backends.Stream) {
	c.errorCode, c.retryAt = "", time.Time{}
	c.endOpenTools(stream)
	c.text.begin(id, stream)
}

func (c *Parser) assistant(line *claudeLine, stream *backends.Stream) {
	message := line.Message
	switch {
	case line.IsAPIError || line.Error != "":
		c.errorCode, c.notice = line.Error, line.text()
	case message.Model == "<synthetic>":
		c.notice = line.text()
		if strings.HasPrefix(c.notice, "Error") {
			c.commandError = c.notice
		}
	default:
		if c.text.startsAnother(message.ID) {
			c.beginMessage(message.ID, stream)
		}
		c.lastReply = line.UUID
		c.text.whole(line, stream)
	}
}

func (c *Parser) user(line *claudeLine) {
	isResult := len(line.Message.Content) > 0 && line.Message.Content[0].Type == "tool_result"
	isSummary := c.compacted && line.Synthetic && c.lastReply == ""
	if line.UUID != "" && (isResult || isSummary) {
		c.entries = append(c.entries, line.UUID)
	}
	if isResult {
		c.text.toolAnswered = true
	}
	// Without deltas no stop reason is printed, so only Claude's request to go on shows that a message was cut.
	if line.Synthetic && strings.Contains(line.text(), "Resume directly") {
		c.text.cut(droppedStream)
	}
}

func (c *Parser) system(line *claudeLine, stream *backends.Stream) {
	switch line.Subtype {
	case "api_retry":
		c.text.dropUnconfirmed(stream)
		c.retry(line)
	case "compact_boundary":
		c.compacted = true
		stream.Compacting(false)
	case "status":
		stream.Compacting(line.Status == "compacting")
		if line.CompactResult == "failed" {
			c.commandError = "compaction failed: " + line.CompactError
		}
	}
}

func (c *Parser) retry(line *claudeLine) {
	wait := time.Duration(line.RetryDelayMs) * time.Millisecond
	c.retryAt = time.Now().Add(wait)
	if c.Patience > 0 && wait > c.Patience {
		c.errorCode = line.Error
		reason := fmt.Sprintf("the API refused the request (%s); try again in %s", line.Error, wait.Round(time.Second))
		c.result = &claudeLine{IsError: true, APIStatus: line.RetryStatus, Result: reason}
	}
}

// trackTurn takes the lines that tell where a turn starts and ends, and the state of the login.
func (c *Parser) trackTurn(line *claudeLine, stream *backends.Stream) {
	switch {
	case line.Type == "command_lifecycle":
		c.started = c.started || line.CommandID == c.PromptID && line.State == "started"
	case line.Type == "rate_limit_event":
		c.limit = line.RateLimit
	case line.Type != "result" || line.Parent != "":
	case c.ownsResult(line):
		c.result = line
		c.answered = stream.HasText()
		c.resumed = stream.Resumed()
		c.end(stream)
	case c.started:
		// Our turn is under way, so the text is not that of the turn which this line ends.
	default:
		stream.Discard()
		c.text, c.entries, c.lastReply = claudeText{}, nil, ""
		c.compacted, c.commandError, c.errorCode = false, "", ""
	}
}

func (c *Parser) ownsResult(line *claudeLine) bool {
	if line.PromptID == "" {
		// A background task's turn has an origin and no prompt.
		return line.Origin.Kind != "task-notification"
	}
	return c.PromptID == "" || line.PromptID == c.PromptID
}

func (c *Parser) end(stream *backends.Stream) {
	c.over = true
	c.endOpenTools(stream)
	if (c.genuine || c.PromptID != "") && !c.untrusted {
		stream.AllToolsReported()
	}
}
