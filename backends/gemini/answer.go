package gemini

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/turn"
)

// params holds what is read from a session/update or a session/request_permission.
type params struct {
	SessionID string
	Update    update
	ToolCall  update
}

type update struct {
	SessionUpdate, ToolCallID, Status, Kind string
	// Content is a block in a chunk, and a list in a tool call.
	Content json.RawMessage
	Meta    struct{ Retry bool } `json:"_meta"`
}

type promptResult struct {
	StopReason string
	// Usage counts cached tokens as part of the input, and thoughts apart from the output.
	Usage struct{ InputTokens, OutputTokens, CachedReadTokens, ThoughtTokens int64 }
}

// answer follows one prompt's updates.
type answer struct {
	session  string
	policy   backends.Policy
	readOnly []string
	stream   *backends.Stream

	// responding is called before each piece of the model's response is passed on.
	responding func()

	message strings.Builder
	// open says that more text continues the message. ACP marks no start, but a model call ends with its usage.
	open bool
	// calls holds the tool calls that have started and not ended.
	calls map[string]turn.Tool
}

func newAnswer(session string, setup backends.Setup, stream *backends.Stream) *answer {
	return &answer{
		session: session, policy: setup.Policy, readOnly: setup.ReadOnlyTools(mcpToolName), stream: stream, calls: map[string]turn.Tool{},
		responding: func() {},
	}
}

// retryNotice matches the thought in which Gemini announces that it will send a request again.
var retryNotice = regexp.MustCompile(`^\[Retry \d+/\d+\]`)

// feed takes one line, and returns the reply if the line is a request that we serve.
func (a *answer) feed(message jsonrpc.Message) (reply any) {
	var params params
	if json.Unmarshal(message.Params, &params) != nil || params.SessionID != a.session {
		a.stream.Line(len(message.Line))
		return nil
	}
	switch update := params.Update; update.SessionUpdate {
	case "agent_message_chunk":
		a.responding()
		a.say(update.text())
		return nil
	case "agent_thought_chunk":
		if text := update.text(); !update.Meta.Retry && !retryNotice.MatchString(text) {
			a.responding()
			a.stream.Thinking(text)
			return nil
		}
		if update.Meta.Retry && a.message.Len() > 0 {
			a.stream.Discard()
			a.message.Reset()
			a.open = false
		}
	case "usage_update":
		a.responding()
		a.open = false
	case "tool_call", "tool_call_update":
		a.responding()
		a.open = false
		a.reportTool(update)
	}
	a.stream.Line(len(message.Line))
	if message.Method == "session/request_permission" {
		return a.decide(params.ToolCall)
	}
	return nil
}

func (u update) text() string {
	var content struct{ Text string }
	_ = json.Unmarshal(u.Content, &content) // A block of another kind has no text.
	return content.Text
}

func (a *answer) say(text string) {
	if text == "" {
		a.stream.Line(0)
		return
	}
	if !a.open {
		a.open = true
		a.message.Reset()
		a.stream.Message()
	}
	a.message.WriteString(text)
	a.stream.Delta(text)
}

// result returns the answer of a prompt that Gemini responded to. answered says whether it kept the model's reply.
func (a *answer) result(ending promptResult, answered bool) (backends.Result, error) {
	switch {
	case ending.StopReason == "max_tokens":
		return backends.Result{}, backends.Reported(turn.ClassContextOverflow, "the message does not fit into what is left of the model's context window")
	case ending.StopReason == "cancelled":
		return backends.Result{}, backends.Killed(turn.ClassInterrupted, "the CLI's turn was interrupted")
	case ending.StopReason != "end_turn":
		return backends.Result{}, backends.Reported(turn.ClassFormat, "gemini ended the turn with %.80q", ending.StopReason)
	case a.message.Len() == 0:
		return backends.Result{}, backends.Reported(turn.ClassFormat, "the model's answer was empty or blocked")
	case !answered && a.open:
		return backends.Result{}, backends.Reported(turn.ClassServerError, "the model's answer was cut off")
	case !answered:
		return backends.Result{}, backends.Reported(turn.ClassFormat, "the model's answer was blocked or malformed")
	}
	usage := ending.Usage
	return backends.Result{Text: a.message.String(), Usage: turn.Usage{
		Input: max(usage.InputTokens-usage.CachedReadTokens, 0), Output: usage.OutputTokens + usage.ThoughtTokens, CacheRead: usage.CachedReadTokens,
	}}, nil
}
