package turn

import (
	"encoding/json"
	"slices"
	"strings"
)

// Request asks for one turn.
type Request struct {
	Message string `json:"message"`
	// Conversation is the caller's name for the conversation. Without one, the turn opens a new conversation that is
	// named after Key.
	Conversation string `json:"conversation,omitempty"`
	// Key makes the request safe to repeat: within a conversation, the same key returns the same turn.
	Key   string `json:"key,omitempty"`
	Model string `json:"model,omitempty"`
	// Fallbacks replace the configured ones unless nil. An empty list means none.
	Fallbacks []string `json:"fallbacks,omitzero"`
	System    string   `json:"system,omitempty"`
	Images    []Image  `json:"images,omitempty"`
	Files     []File   `json:"files,omitempty"`
	Think     Think    `json:"think,omitempty"`
	Agent     string   `json:"agent,omitempty"`
	Channel   string   `json:"channel,omitempty"`
	// History holds earlier messages for a new conversation to start from.
	History []Message `json:"history,omitempty"`
	// Fork, if set, is a successful turn of another conversation. The new conversation starts as a copy of that one, as
	// it was after that turn.
	Fork ID `json:"fork,omitempty"`
	// After, if set, is the turn that this one must directly follow in its conversation.
	After ID `json:"after,omitempty"`
	// Metadata is any JSON value; the turn echoes it.
	Metadata       json.RawMessage `json:"metadata,omitempty"`
	TimeoutSeconds int             `json:"timeoutSeconds,omitempty"`
	// RetrySeconds is how long the turn keeps trying through rate limits and outages. Nil means 600.
	RetrySeconds *int `json:"retrySeconds,omitempty"`
	// Priority says whether the turn yields to the account's other turns.
	Priority Priority `json:"priority,omitempty"`
	// User is the caller's name for the person behind the turn. Usage is counted by it.
	User string `json:"user,omitempty"`
	// Stateless runs the turn without tools and keeps no session, as suits a title or a tag.
	Stateless bool `json:"stateless,omitempty"`
	// Attended says that only the waiting caller will ever read the answer, so a bulk replay skips the turn.
	Attended bool `json:"attended,omitempty"`
	// WholeHistory fails an attempt with ClassContextOverflow rather than leave earlier messages out of its prompt.
	WholeHistory bool `json:"wholeHistory,omitempty"`

	// Tools are the functions that the model may call in this turn. If it does, the turn ends with those calls.
	Tools      []Function `json:"tools,omitempty"`
	ToolChoice ToolChoice `json:"toolChoice,omitzero"`
	// ToolResults answers every call with which the turn before ended. The message may then be empty.
	ToolResults []ToolResult `json:"toolResults,omitempty"`
	// Schema is a JSON Schema. The answer is then JSON that fits it, unless the model calls functions.
	Schema json.RawMessage `json:"schema,omitempty"`
	// Stop ends the answer before the first of these texts.
	Stop      []string `json:"stop,omitempty"`
	MaxTokens int      `json:"maxTokens,omitempty"`
	Sampling  Sampling `json:"sampling,omitzero"`
	// Approvals says that someone is there to decide whether a tool call may run.
	Approvals bool `json:"approvals,omitempty"`
}

// ConversationName returns the conversation that the request joins or opens.
func (r Request) ConversationName() string {
	if r.Conversation != "" {
		return r.Conversation
	}
	return "c-" + Hash(r.Key)[:conversationHashLength]
}

// ID returns the id that the request's turn has in an account.
func (r Request) ID(account string) ID {
	return NewConversationID(account, r.ConversationName()).Turn(r.Key)
}

// UserMessage returns what the request adds to the dialogue, apart from its images.
func (r Request) UserMessage() Message {
	return Message{Role: User, Content: r.Message, ToolResults: r.ToolResults, Files: r.Files}
}

// OnlyText reports whether the message comes without images, files and results.
func (r Request) OnlyText() bool { return len(r.Images)+len(r.Files)+len(r.ToolResults) == 0 }

// MayBeCommand reports whether the message can be a command. One would lose what came with the text, and its answer
// fits no schema and makes no call.
func (r Request) MayBeCommand() bool {
	return r.OnlyText() && !isGiven(r.Schema) && !r.ToolChoice.Forced()
}

// WithoutNulls returns the request without any schema that is JSON's null, which means that there is none.
func (r Request) WithoutNulls() Request {
	if !isGiven(r.Schema) {
		r.Schema = nil
	}
	r.Tools = slices.Clone(r.Tools)
	for index, tool := range r.Tools {
		if !isGiven(tool.Parameters) {
			r.Tools[index].Parameters = nil
		}
	}
	return r
}

// Priority is a turn's rank among those of its own account. The empty one is PriorityNormal.
type Priority string

// The priorities.
const (
	PriorityNormal Priority = "normal"
	PriorityBatch  Priority = "batch"
)

// Image is a picture sent with a message. Data is base64 in JSON.
type Image struct {
	MimeType string `json:"mimeType"`
	Data     []byte `json:"data"`
}

// Role says who spoke a message.
type Role string

// The roles of a conversation.
const (
	User      Role = "user"
	Assistant Role = "assistant"
)

// Message is one earlier message of a conversation.
type Message struct {
	Role    Role   `json:"role"`
	Content string `json:"content"`
	// ToolCalls are those with which an assistant's message ended.
	ToolCalls []ToolCall `json:"toolCalls,omitempty"`
	// ToolResults, in a user's message, answers the calls of the message before. They come ahead of its Content.
	ToolResults []ToolResult `json:"toolResults,omitempty"`
	// Files are those that a user's message came with.
	Files []File `json:"files,omitempty"`
}

// Think is how hard the model should reason. The empty level leaves that to the backend.
type Think string

// The thinking levels, in rising order.
const (
	ThinkOff      Think = "off"
	ThinkMinimal  Think = "minimal"
	ThinkLow      Think = "low"
	ThinkAdaptive Think = "adaptive"
	ThinkMedium   Think = "medium"
	ThinkHigh     Think = "high"
	ThinkXHigh    Think = "xhigh"
	ThinkMax      Think = "max"
)

var thinkLevels = []Think{ThinkOff, ThinkMinimal, ThinkLow, ThinkAdaptive, ThinkMedium, ThinkHigh, ThinkXHigh, ThinkMax}

// ThinkLevels returns the thinking levels, in rising order.
func ThinkLevels() []Think { return slices.Clone(thinkLevels) }

// ParseThink reads a level in any letter case.
func ParseThink(text string) (Think, error) {
	level := Think(strings.ToLower(text))
	if level != "" && !slices.Contains(thinkLevels, level) {
		return "", Refuse(CodeInvalid, "thinking level %.40q is not one of %v", text, thinkLevels)
	}
	return level, nil
}
