package turn

import (
	"strconv"
	"strings"
)

// EventType is the kind of an event.
type EventType string

// The event types.
const (
	// EventStatus says in Text what the turn is waiting for, or what it must do without, such as an MCP server. It
	// leaves the answer as it is.
	EventStatus EventType = "status"
	// EventAttempt starts an attempt and voids all text so far.
	EventAttempt EventType = "attempt"
	// EventMessage starts an assistant message.
	EventMessage EventType = "message"
	// EventDelta adds Text to the current message.
	EventDelta EventType = "delta"
	// EventDiscard voids the current message.
	EventDiscard EventType = "discard"
	// EventThinking carries a piece of the model's reasoning in Text. It is not part of the answer.
	EventThinking EventType = "thinking"
	// EventTool reports in Tool that a tool call has started or ended.
	EventTool EventType = "tool"
	// EventApproval reports in Approval that a tool call waits for a person, or what became of that question.
	EventApproval EventType = "approval"
	// EventDone is the last event, and carries the finished turn.
	EventDone EventType = "done"
)

// Event is one step of a turn's progress.
type Event struct {
	Cursor   Cursor    `json:"cursor"`
	Type     EventType `json:"type"`
	Text     string    `json:"text,omitempty"`
	Model    string    `json:"model,omitempty"`
	Worker   string    `json:"worker,omitempty"`
	Tool     *Tool     `json:"tool,omitempty"`
	Approval *Approval `json:"approval,omitempty"`
	Turn     *Turn     `json:"turn,omitempty"`
}

// TextBytes returns the size of the event's text, or of the texts of its tool call or approval.
func (e Event) TextBytes() int {
	switch {
	case e.Tool != nil:
		return len(e.Tool.Input) + len(e.Tool.Output)
	case e.Approval != nil:
		return len(e.Approval.Input) + len(e.Approval.Reason)
	default:
		return len(e.Text)
	}
}

// Cursor is a position among a turn's events, written "fence-index". The zero cursor lies before the first event.
type Cursor struct {
	// Fence identifies the attempt; a later attempt has a higher one.
	Fence uint64
	// Index counts the attempt's events from 0.
	Index uint64
}

// ParseCursor reads a cursor. Empty text is the zero cursor.
func ParseCursor(text string) (Cursor, error) {
	if text == "" {
		return Cursor{}, nil
	}
	fenceText, indexText, _ := strings.Cut(text, "-")
	fence, fenceErr := strconv.ParseUint(fenceText, 10, 64)
	index, indexErr := strconv.ParseUint(indexText, 10, 64)
	if fenceErr != nil || indexErr != nil {
		return Cursor{}, Refuse(CodeInvalid, "%.60q is not a cursor; pass the one of the last event you handled", text)
	}
	return Cursor{Fence: fence, Index: index}, nil
}

// String returns the form that ParseCursor reads.
func (c Cursor) String() string {
	return strconv.FormatUint(c.Fence, 10) + "-" + strconv.FormatUint(c.Index, 10)
}

// MarshalText implements encoding.TextMarshaler.
func (c Cursor) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Cursor) UnmarshalText(text []byte) (err error) {
	*c, err = ParseCursor(string(text))
	return err
}

// After reports whether c lies later than other.
func (c Cursor) After(other Cursor) bool {
	return c.Fence > other.Fence || c.Fence == other.Fence && c.Index > other.Index
}

// Follows reports whether c comes directly after previous, so that a reader has missed nothing. The first event of a
// later attempt follows any cursor, because it voids all that came before.
func (c Cursor) Follows(previous Cursor) bool {
	startsLaterAttempt := c.Fence > previous.Fence && c.Index == 0
	isNextInAttempt := c.Fence == previous.Fence && c.Index == previous.Index+1
	return startsLaterAttempt || isNextInAttempt
}
