package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"sync"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/turn"
)

// The kinds of Update that an Answer reads.
const (
	UpdateMessage    = "agent_message_chunk"
	UpdateThought    = "agent_thought_chunk"
	UpdateTool       = "tool_call"
	UpdateToolChange = "tool_call_update"
)

// Meta holds the extensions that some agents put into _meta.
type Meta struct {
	Usage Usage
	// Retry says that the agent is asking the model again.
	Retry bool
}

// Event is one line from the agent. Only Message is set unless the line is about the Answer's session.
type Event struct {
	Message jsonrpc.Message
	// Update is the kind of a session/update. Text, MessageID and Meta are those of a chunk.
	Update, Text, MessageID string
	Meta                    Meta
	// Call is what an update or a question says of a tool call.
	Call ToolCall
	// Question is set for a session/request_permission.
	Question *Question
}

// Dialect holds the ways of one agent. Each function may be nil, and none is called concurrently with another.
type Dialect struct {
	// Intercept sees each line first, and the Answer ignores one that it takes. A question that it takes is left open.
	// An error ends Client.Follow.
	Intercept func(Event) (taken bool, err error)
	// Describe replaces DescribeCall.
	Describe func(ToolCall) Description
	// Judge replaces JudgeCall.
	Judge func(ToolCall) Verdict
	// Denied reports whether a call that failed before it started was turned down by the agent's own rules.
	Denied func(ToolCall) bool
	// IsOff reports whether the policy has turned a tool off. If such a tool starts, the backend is withdrawn.
	IsOff func(name string) bool
	// AsksInParts says that the agent may ask several questions about one call, such as one for its paths and one for
	// its command, and that Describe shows the whole call each time. One approval then answers them all.
	AsksInParts bool
}

// Replier answers a request of the agent's. A *jsonrpc.Conn is one.
type Replier interface {
	Reply(ctx context.Context, id json.RawMessage, result any)
}

// Answer turns what an agent says in one run into calls of a Stream.
type Answer struct {
	session string
	stream  *backends.Stream
	dialect Dialect
	// asking counts the calls of Stream.Permit.
	asking sync.WaitGroup

	// mu guards the rest against the goroutines that wait for Stream.Permit.
	mu        sync.Mutex
	messageID string
	calls     map[string]*trackedCall
	// order holds the calls as they were announced.
	order []*trackedCall
	// unanswered holds the questions whose wait was cut short.
	unanswered []Question
	// denials holds the reason for each call that we have denied since the model last said anything.
	denials []string
	// used is the usage of the prompts that have ended, and streamed what the chunks of the open one have reported.
	used, streamed turn.Usage
}

// NewAnswer returns the Answer of a run in a session.
func NewAnswer(session string, setup backends.Setup, stream *backends.Stream, dialect Dialect) *Answer {
	if dialect.Describe == nil {
		dialect.Describe = func(call ToolCall) Description { return DescribeCall(setup, call) }
	}
	if dialect.Judge == nil {
		dialect.Judge = func(call ToolCall) Verdict { return JudgeCall(setup, call) }
	}
	return &Answer{session: session, stream: stream, dialect: dialect, calls: map[string]*trackedCall{}}
}

// Feed takes one line, and returns what a jsonrpc.Handler does. The replier gets the answers that must wait for
// Stream.Permit, which ends with ctx.
func (a *Answer) Feed(ctx context.Context, message jsonrpc.Message, replier Replier) (reply any, err error) {
	event := a.parse(message)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.dialect.Intercept != nil {
		if taken, err := a.dialect.Intercept(event); taken || err != nil {
			a.stream.Alive()
			if event.Question != nil {
				reply = jsonrpc.Later{}
			}
			return reply, err
		}
	}
	if event.Meta.Usage != (Usage{}) {
		a.streamed = Sum(a.streamed, event.Meta.Usage.tokens())
		a.stream.Usage(Sum(a.used, a.streamed))
	}
	switch {
	case event.Update == UpdateMessage && event.Text != "":
		a.say(event)
		return nil, nil
	case event.Update == UpdateThought && event.Text != "":
		a.stream.Thinking(event.Text)
		return nil, nil
	case event.Update == UpdateTool || event.Update == UpdateToolChange:
		a.report(a.track(event.Call))
	case event.Question != nil:
		reply = a.decide(ctx, *event.Question, a.track(event.Call), replier)
	case message.Method == methodPermission:
		reply = cancelled // It is malformed, or about another session.
	}
	a.stream.Line(len(message.Line))
	return reply, nil
}

func (a *Answer) parse(message jsonrpc.Message) Event {
	var params struct {
		SessionID string
		Update    struct {
			SessionUpdate, MessageID string
			Meta                     Meta `json:"_meta"`
			ToolCall
		}
		ToolCall ToolCall
		Options  []option
	}
	err := json.Unmarshal(message.Params, &params)
	// A field of an unexpected type stays empty, and is no reason to miss the others.
	_, mistyped := errors.AsType[*json.UnmarshalTypeError](err)
	event := Event{Message: message}
	switch update := params.Update; {
	case err != nil && !mistyped || params.SessionID != a.session:
	case message.Method == methodPermission && message.IsRequest():
		event.Call, event.Question = params.ToolCall, &Question{id: message.ID, options: params.Options}
	case message.Method != "session/update":
	case update.SessionUpdate == UpdateMessage || update.SessionUpdate == UpdateThought:
		var block struct{ Text string }
		_ = json.Unmarshal(update.Content, &block) // A block of another kind has no text.
		event.Update, event.Text, event.MessageID = update.SessionUpdate, block.Text, update.MessageID
		event.Meta = update.Meta
	default:
		event.Update, event.Call = update.SessionUpdate, update.ToolCall
	}
	return event
}

func (a *Answer) say(chunk Event) {
	if chunk.MessageID != "" && chunk.MessageID != a.messageID {
		a.messageID = chunk.MessageID
		a.stream.Message()
	}
	a.denials = nil
	a.stream.Delta(chunk.Text)
}

// End closes the account of a prompt, and returns the usage of all the run's prompts. responded says that the agent
// ended the prompt itself, even if with an error. It announces each call before it runs it, so all are then known.
func (a *Answer) End(ending Ending, responded bool) turn.Usage {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.used = Sum(a.used, cmp.Or(ending.Usage.tokens(), ending.Meta.Usage.tokens(), a.streamed))
	a.streamed = turn.Usage{}
	a.stream.Usage(a.used)
	for _, call := range a.order {
		// Some agents leave a call pending while it runs.
		if call.phase == announced {
			a.start(call)
		}
	}
	if responded {
		a.stream.AllToolsReported()
	}
	return a.used
}
