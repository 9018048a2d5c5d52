package turn

import (
	"encoding/json"
	"slices"
	"time"
)

// State is where a turn is in its life.
type State string

// A turn is queued or running until it reaches one of the other three states, which are final.
const (
	Queued    State = "queued"
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
)

// Finished reports whether the state is final.
func (s State) Finished() bool { return s == Succeeded || s == Failed || s == Cancelled }

// Turn is one message and what became of it.
type Turn struct {
	ID           ID     `json:"id"`
	Account      string `json:"account"`
	Conversation string `json:"conversation"`
	State        State  `json:"state"`
	// Text is all that the model said to the user in the attempt that succeeded, with a blank line between messages.
	Text string `json:"text"`
	// LastMessage is the last of those messages, if there were several.
	LastMessage string `json:"lastMessage,omitempty"`
	// StopReason says why the answer of a successful turn ended. With StopSequence, StopText is the request's stop text
	// that ended it.
	StopReason StopReason `json:"stopReason,omitempty"`
	StopText   string     `json:"stopText,omitempty"`
	// ToolCalls are the calls of the request's tools with which the answer ended.
	ToolCalls []ToolCall `json:"toolCalls,omitempty"`
	// Ignored lists what the request asked for and Model cannot honour.
	Ignored []Option `json:"ignored,omitempty"`
	// Approvals lists the tool calls that were put to a person, oldest first.
	Approvals []Approval `json:"approvals,omitempty"`
	// Preview is the start of the user's message.
	Preview string `json:"preview,omitempty"`
	// Model is the model that answered, that is running, or that will be tried next.
	Model    string          `json:"model,omitempty"`
	Agent    string          `json:"agent,omitempty"`
	Worker   string          `json:"worker,omitempty"`
	Metadata json.RawMessage `json:"metadata,omitempty"`
	Session  *Session        `json:"session,omitempty"`
	Usage    Usage           `json:"usage,omitzero"`
	Attempts []Attempt       `json:"attempts"`
	Error    *Failure        `json:"error,omitempty"`
	ReplayOf ID              `json:"replayOf,omitempty"`
	// ReplayedBy is the turn that replays this one, if there is one.
	ReplayedBy ID `json:"replayedBy,omitempty"`
	// Priority and User are the request's.
	Priority Priority `json:"priority,omitempty"`
	User     string   `json:"user,omitempty"`
	// Waiting says, in words, what a queued turn waits for, or that a running one waits for an approval.
	Waiting string `json:"waiting,omitempty"`
	// Order sorts turns by when they were accepted. A replay has the order of its original.
	Order      uint64    `json:"order,omitempty"`
	CreatedAt  time.Time `json:"createdAt"`
	StartedAt  time.Time `json:"startedAt,omitzero"`
	FinishedAt time.Time `json:"finishedAt,omitzero"`
}

// StopReason is why an answer ended.
type StopReason string

// The stop reasons.
const (
	// StopEnd says that the model had no more to say.
	StopEnd StopReason = "end"
	// StopToolCalls says that the model waits for the results of Turn.ToolCalls.
	StopToolCalls StopReason = "tool_calls"
	// StopSequence says that the answer reached one of the request's stop texts, and StopLength its MaxTokens.
	StopSequence StopReason = "stop"
	StopLength   StopReason = "length"
)

// IsCut reports whether the caller's own bound ended the answer.
func (r StopReason) IsCut() bool { return r == StopSequence || r == StopLength }

// Session is the CLI session in which a turn ran.
type Session struct {
	ID      string `json:"id"`
	Resumed bool   `json:"resumed"`
	// Warm says that the session's process was still running from the turn before.
	Warm bool `json:"warm,omitempty"`
	// Portable says that the session is stored up to this turn, so that another host or a fork can resume it.
	Portable bool `json:"portable,omitempty"`
	// Reason says why an earlier session of the conversation was not resumed.
	Reason SessionReason `json:"reason,omitempty"`
}

// SessionReason is why a turn got a new session.
type SessionReason string

// The reasons for a new session.
const (
	// ReasonReset is the only reason after which the new session is not told the conversation so far.
	ReasonReset             SessionReason = "reset"
	ReasonTranscriptMissing SessionReason = "transcript-missing"
	ReasonAuthChanged       SessionReason = "auth-changed"
	ReasonAgentChanged      SessionReason = "agent-changed"
	ReasonProviderChanged   SessionReason = "provider-changed"
	ReasonForked            SessionReason = "forked"
	ReasonHostChanged       SessionReason = "host-changed"
	ReasonExpired           SessionReason = "session-expired"
	ReasonOverflow          SessionReason = "context-overflow"
	ReasonRejected          SessionReason = "history-rejected"
	ReasonCut               SessionReason = "answer-cut"
	ReasonNoSession         SessionReason = "no-session"
)

// Usage counts one turn's tokens. Input leaves out the cached ones.
type Usage struct {
	Input      int64 `json:"input"`
	Output     int64 `json:"output"`
	CacheRead  int64 `json:"cacheRead"`
	CacheWrite int64 `json:"cacheWrite"`
}

// Attempt is one try of a turn on one model. One with no Worker was skipped, and Error says why.
type Attempt struct {
	Model      string   `json:"model"`
	Worker     string   `json:"worker,omitempty"`
	CLIVersion string   `json:"cliVersion,omitempty"`
	Error      *Failure `json:"error,omitempty"`
	// Tools holds the attempt's first 16 tool calls, and up to 16 later ones that were denied or have side effects.
	Tools []Tool `json:"tools,omitempty"`
	// SideEffects says that the attempt did change, or may have changed, something outside the conversation.
	SideEffects bool      `json:"sideEffects,omitempty"`
	StartedAt   time.Time `json:"startedAt,omitzero"`
	FinishedAt  time.Time `json:"finishedAt,omitzero"`
}

// MayHaveActed reports whether any attempt of the turn may have had side effects, which makes it unsafe to run again.
func (t Turn) MayHaveActed() bool {
	return slices.ContainsFunc(t.Attempts, func(attempt Attempt) bool { return attempt.SideEffects })
}
