package backends

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// claudeReaders are the tools of Claude Code that change nothing.
var claudeReaders = []string{"Read", "Glob", "Grep", "Skill", "ToolSearch", "TodoWrite", "WebFetch", "WebSearch"}

// ClaudeToolName returns the name that Claude Code gives an MCP server's tool.
func ClaudeToolName(server, tool string) string { return "mcp__" + server + "__" + tool }

// ClaudeStream parses one turn of Claude Code's stream-json. Its zero value is ready.
type ClaudeStream struct {
	// PromptID, if set, is the uuid of the prompt. The result of any other turn is passed over.
	PromptID string
	// ReadOnly names the MCP tools that have no side effects, as Claude calls them.
	ReadOnly []string
	// Patience, if set, ends the turn as failed when Claude announces a longer wait before a retry.
	Patience time.Duration

	sessionID string
	// text is the latest text block, which is what Claude means by the result; block is its index.
	text      strings.Builder
	block     int
	streaming bool
	// harmless says that no tool on offer can change anything, whichever the model asks for.
	harmless  bool
	running   map[string]turn.Tool
	compacted bool
	// commandError is why a slash command or a compaction failed, and errorCode why the latest request did.
	commandError, errorCode string
	retryAt                 time.Time
	result                  *claudeLine
}

// Feed takes one line of stdout and reports whether the turn has ended.
// Lines that it cannot read, and those after the end, only count as output.
func (c *ClaudeStream) Feed(line []byte, stream *Stream) (done bool) {
	var parsed claudeLine
	// A field of an unexpected type, such as a string for event, leaves the others usable.
	err := json.Unmarshal(bytes.TrimPrefix(line, []byte("\ufeff")), &parsed)
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !mistyped {
		stream.Line(len(line))
		return false
	}
	if c.result != nil {
		stream.Line(len(line))
		return true
	}
	c.sessionID = cmp.Or(parsed.SessionID, c.sessionID)
	if parsed.Type == "stream_event" && parsed.Event.Type == "content_block_delta" {
		c.delta(&parsed, stream)
		return false
	}

	stream.Line(len(line))
	switch parsed.Type {
	case "stream_event":
		c.event(&parsed, stream)
	case "assistant":
		c.assistant(&parsed, stream)
	case "user":
		c.toolResults(&parsed, stream)
	case "system":
		c.system(&parsed, stream)
		return c.result != nil
	case "rate_limit_event":
		if parsed.RateLimit.Status == "rejected" && parsed.RateLimit.ResetsAt > 0 {
			c.retryAt = time.Unix(parsed.RateLimit.ResetsAt, 0)
		}
	case "result":
		return c.finish(&parsed, stream)
	}
	return false
}

func (c *ClaudeStream) delta(line *claudeLine, stream *Stream) {
	delta := line.Event.Delta
	switch {
	case line.Parent == "" && delta.Text != "":
		if !c.streaming {
			c.begin(line.Event.Index, stream)
			c.streaming = true
		}
		c.say(delta.Text, stream)
	case line.Parent == "" && delta.Thinking != "":
		stream.Thinking(delta.Thinking)
	default:
		stream.Alive()
	}
}

func (c *ClaudeStream) begin(block int, stream *Stream) {
	stream.Message()
	c.text.Reset()
	c.block = block
}

func (c *ClaudeStream) say(text string, stream *Stream) {
	c.text.WriteString(text)
	stream.Delta(text)
}

func (c *ClaudeStream) event(line *claudeLine, stream *Stream) {
	switch {
	case line.Parent != "":
	case line.Event.Type == "message_start":
		c.streaming, c.block = false, -1
		c.errorCode, c.retryAt = "", time.Time{}
	case line.Event.Type == "content_block_start":
		c.streaming = false
	case line.Abandoned != nil && c.text.Len() > 0 && c.block >= line.Abandoned.FromBlock:
		stream.Discard()
		c.text.Reset()
		c.streaming = false
	}
}

func (c *ClaudeStream) assistant(line *claudeLine, stream *Stream) {
	if line.APIError || line.Error != "" {
		c.errorCode = line.Error
		return
	}
	for _, block := range line.Message.Content {
		switch {
		case block.Type == "tool_use":
			tool := turn.Tool{ID: block.ID, Name: block.Name, Status: turn.ToolStarted}
			tool.SideEffects = !c.harmless && c.mayChange(block.Name)
			if c.running == nil {
				c.running = map[string]turn.Tool{}
			}
			c.running[tool.ID] = tool
			stream.Tool(tool)
		case block.Type != "text" || block.Text == "" || line.Parent != "":
		case line.Message.Model == "<synthetic>":
			if strings.HasPrefix(block.Text, "Error") {
				c.commandError = block.Text
			}
		case c.streaming:
			c.streaming = false
		default: // Claude fell back to a request that does not stream, or was not asked for deltas.
			c.begin(-1, stream)
			c.say(block.Text, stream)
		}
	}
}

func (c *ClaudeStream) mayChange(tool string) bool {
	return !slices.Contains(claudeReaders, tool) && !slices.Contains(c.ReadOnly, tool)
}

func (c *ClaudeStream) toolResults(line *claudeLine, stream *Stream) {
	for _, block := range line.Message.Content {
		switch {
		case block.Type != "tool_result":
		case !block.IsError:
			c.endTool(block.ToolUseID, turn.ToolCompleted, stream)
		case bytes.HasPrefix(block.Content, []byte(`"<tool_use_error>Error: No such tool available`)):
			c.endTool(block.ToolUseID, turn.ToolDenied, stream)
		default:
			c.endTool(block.ToolUseID, turn.ToolFailed, stream)
		}
	}
}

func (c *ClaudeStream) endTool(id string, status turn.ToolStatus, stream *Stream) {
	if tool, running := c.running[id]; running {
		delete(c.running, id)
		tool.Status = status
		tool.SideEffects = tool.SideEffects && status != turn.ToolDenied
		stream.Tool(tool)
	}
}

func (c *ClaudeStream) system(line *claudeLine, stream *Stream) {
	switch line.Subtype {
	case "init":
		c.harmless = line.Tools != nil && !slices.ContainsFunc(line.Tools, c.mayChange)
		for _, server := range line.Servers {
			if server.Status == "failed" {
				stream.LackServer(server.Name, "it did not connect")
			}
		}
	case "permission_denied":
		c.endTool(line.ToolUseID, turn.ToolDenied, stream)
	case "api_retry":
		c.retry(line)
	case "compact_boundary":
		c.compacted = true
	case "status":
		stream.Compacting(line.Status == "compacting")
		if line.CompactResult == "failed" {
			c.commandError = "compaction failed: " + line.CompactError
		}
	}
}

func (c *ClaudeStream) retry(line *claudeLine) {
	wait := time.Duration(line.RetryDelayMs) * time.Millisecond
	c.retryAt = time.Now().Add(wait)
	if c.Patience > 0 && wait > c.Patience {
		c.errorCode = line.Error
		reason := fmt.Sprintf("the API refused the request (%s); try again in %s", line.Error, wait.Round(time.Second))
		c.result = &claudeLine{IsError: true, APIStatus: line.RetryStatus, Result: reason}
	}
}

func (c *ClaudeStream) finish(line *claudeLine, stream *Stream) bool {
	// A background task's turn has an origin and no prompt.
	unasked := line.PromptID == "" && line.Origin.Kind == "task-notification"
	if unasked || c.PromptID != "" && line.PromptID != "" && line.PromptID != c.PromptID {
		stream.Discard()
		*c = ClaudeStream{PromptID: c.PromptID, ReadOnly: c.ReadOnly, Patience: c.Patience, running: c.running}
		return false
	}
	c.result = line
	if result, err := c.Result(); err == nil && c.text.Len() == 0 {
		c.begin(-1, stream)
		c.say(result.Text, stream)
	}
	return true
}
