package bridge

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
	"github.com/turnpike/turnpike/worker/agentcontext"
)

// SkillTool returns read_skill, which reads the files of these skills and no others.
func SkillTool(skills []backends.Skill) Tool {
	return Tool{
		Name:        "read_skill",
		Description: "Read the instructions of a skill in <available_skills>, or another file that they refer to.",
		InputSchema: json.RawMessage(`{"type": "object", "required": ["name"], "properties": {
			"name": {"type": "string", "description": "The skill's name."},
			"file": {"type": "string",
				"description": "A path inside the skill's folder. Leave it out for the instructions."}}}`),
		ReadOnly: true,
		Call: func(_ context.Context, _ Scope, arguments json.RawMessage) (string, error) {
			var asked struct{ Name, File string }
			if err := json.Unmarshal(arguments, &asked); err != nil {
				return "", err
			}
			return agentcontext.ReadSkill(skills, asked.Name, asked.File)
		},
	}
}

// historyPageChars keeps a page well within what the CLIs accept from a tool.
const historyPageChars = 24_000

// HistoryTool returns conversation_history, with which the model pages backwards through the conversation. The function
// read returns all its messages, oldest first.
func HistoryTool(read func(ctx context.Context) ([]turn.Message, error)) Tool {
	return Tool{
		Name: "conversation_history",
		Description: "Read this conversation's latest earlier messages. " +
			"If the result has earlier above 0, pass that as before to read on backwards.",
		InputSchema: json.RawMessage(`{"type": "object", "properties": {
			"before": {"type": "integer", "minimum": 1, "description": "Read only from this many first messages."}}}`),
		ReadOnly: true,
		Call: func(ctx context.Context, _ Scope, arguments json.RawMessage) (string, error) {
			var asked struct{ Before int }
			if err := json.Unmarshal(arguments, &asked); err != nil {
				return "", err
			}
			messages, err := read(ctx)
			if err != nil {
				return "", fmt.Errorf("read the history: %w", err)
			}
			if asked.Before > 0 {
				messages = messages[:min(asked.Before, len(messages))]
			}
			return encode(lastPage(messages))
		},
	}
}

type historyPage struct {
	Earlier  int            `json:"earlier"`
	Messages []turn.Message `json:"messages"`
}

// lastPage returns the newest messages that fit in a page, and always at least one if there is any.
func lastPage(messages []turn.Message) historyPage {
	const envelopeChars = 40 // The JSON around one message.
	page := historyPage{Earlier: len(messages), Messages: []turn.Message{}}
	capacity := historyPageChars
	for _, message := range slices.Backward(messages) {
		length := utf8.RuneCountInString(message.Content)
		capacity -= length + envelopeChars
		if capacity < 0 && len(page.Messages) > 0 {
			break
		}
		if length > historyPageChars {
			message.Content = fmt.Sprintf("%.*s (truncated)", historyPageChars, message.Content)
		}
		page.Messages = append(page.Messages, message)
		page.Earlier--
	}
	slices.Reverse(page.Messages)
	return page
}

// StatusTool returns conversation_status, which shows the running turn without the caller's metadata.
func StatusTool(current func() turn.Turn) Tool {
	return Tool{
		Name:        "conversation_status",
		Description: "Show the current turn: its conversation, model, worker, session and earlier attempts.",
		ReadOnly:    true,
		Call: func(context.Context, Scope, json.RawMessage) (string, error) {
			status := current()
			status.Metadata = nil
			return encode(status)
		},
	}
}

// encode returns JSON for a model to read. It leaves < and > unescaped.
func encode(value any) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return text.String(), err
}
