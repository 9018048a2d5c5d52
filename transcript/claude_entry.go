package transcript

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

// toolResultChars is how much of a tool's result a prelude shows.
const toolResultChars = 300

// claudeFunctionPrefix starts the name under which Claude is offered a caller's function.
const claudeFunctionPrefix = "mcp__caller__"

// claudeOwnPrefixes start the texts that Claude Code writes itself, but records as the user's.
var claudeOwnPrefixes = []string{"<command-name>", "<command-message>", "<local-command-", "[Request interrupted"}

// claudeEntry is one line of a Claude Code session file.
type claudeEntry struct {
	Type           string `json:"type"`
	Subtype        string `json:"subtype"`
	UUID           string `json:"uuid"`
	Sidechain      bool   `json:"isSidechain"`
	Meta           bool   `json:"isMeta"`
	APIError       bool   `json:"isApiErrorMessage"`
	CompactSummary bool   `json:"isCompactSummary"`
	// PromptSource is set on what a user sent.
	PromptSource string        `json:"promptSource"`
	Summary      string        `json:"summary"`
	Content      claudeContent `json:"content"`
	Message      struct {
		Model   string        `json:"model"`
		Content claudeContent `json:"content"`
	} `json:"message"`
	CompactMetadata struct {
		PreservedMessages struct {
			UUIDs []string `json:"uuids"`
		} `json:"preservedMessages"`
	} `json:"compactMetadata"`
}

// message returns what the entry adds to the dialogue. For most entries, that is an empty message. open holds the ids
// of the calls of a caller's functions that have no result yet, and is kept up to date.
func (e *claudeEntry) message(open map[string]bool) turn.Message {
	role := turn.Role(e.Type)
	isMessage := role == turn.User || role == turn.Assistant
	isGenerated := e.Meta || e.APIError || e.Message.Model == "<synthetic>"
	if !isMessage || isGenerated {
		return turn.Message{}
	}
	message, rest := e.Message.Content.cutFunctions(open)
	text := rest.text()
	isClaudesOwn := slices.ContainsFunc(claudeOwnPrefixes, func(prefix string) bool {
		return strings.HasPrefix(text, prefix)
	})
	if role == turn.User && e.PromptSource == "" && isClaudesOwn {
		return turn.Message{}
	}
	// The result of one of Claude's own tools is recorded as the user's, but must not read as something that the user
	// said.
	if message.ToolResults == nil && slices.ContainsFunc(rest, claudeBlock.isResult) {
		role = turn.Assistant
	}
	message.Role, message.Content = role, text
	return message
}

// cutFunctions returns a message with the calls and results of a caller's functions, and the other blocks.
func (c claudeContent) cutFunctions(open map[string]bool) (message turn.Message, rest claudeContent) {
	for _, block := range c {
		name, isFunction := strings.CutPrefix(block.Name, claudeFunctionPrefix)
		switch {
		case block.Type == "tool_use" && isFunction:
			open[block.ID] = true
			message.ToolCalls = append(message.ToolCalls,
				turn.ToolCall{ID: block.ID, Name: name, Arguments: block.Input})
		case block.isResult() && open[block.CallID]:
			delete(open, block.CallID)
			result := turn.ToolResult{ID: block.CallID, Content: block.wholeResult(), IsError: block.IsError}
			message.ToolResults = append(message.ToolResults, result)
		default:
			rest = append(rest, block)
		}
	}
	return message, rest
}

// claudeContent is written as a list of blocks, or as a string.
type claudeContent []claudeBlock

type claudeBlock struct {
	Type    string          `json:"type"`
	Text    string          `json:"text"`
	Name    string          `json:"name"`
	ID      string          `json:"id"`
	Input   json.RawMessage `json:"input"`
	CallID  string          `json:"tool_use_id"`
	IsError bool            `json:"is_error"`
	// Content is decoded on demand, and one level deep, so that nesting cannot make reading quadratic.
	Content json.RawMessage `json:"content"`
}

func (c *claudeContent) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '"':
		*c = claudeContent{{Type: "text"}}
		return turn.Unmarshal(data, &(*c)[0].Text)
	case '[':
		return turn.Unmarshal(data, (*[]claudeBlock)(c))
	default:
		return nil
	}
}

func (c claudeContent) text() string {
	var parts []string
	for _, block := range c {
		switch block.Type {
		case "text":
			parts = append(parts, block.Text)
		case "image", "document":
			parts = append(parts, "("+block.Type+")")
		case "tool_use", "server_tool_use":
			parts = append(parts, "(tool call: "+block.Name+")")
		case "tool_result":
			parts = append(parts, "(tool result: "+block.result()+")")
		}
	}
	return strings.Join(parts, "\n")
}

func (b claudeBlock) isResult() bool { return b.Type == "tool_result" }

func (b claudeBlock) wholeResult() string {
	var content claudeContent
	if err := turn.Unmarshal(b.Content, &content); err != nil {
		return "…"
	}
	return slices.DeleteFunc(content, claudeBlock.isResult).text()
}

func (b claudeBlock) result() string {
	text := b.wholeResult()
	short := head(text, toolResultChars)
	if len(short) < len(text) {
		return short + "…"
	}
	return text
}
