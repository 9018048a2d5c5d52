package gemini

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/gemini/restrictions"
	"github.com/turnpike/turnpike/backends/internal/geminiprobe"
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
	SessionUpdate, ToolCallID, Status, Title string
	Locations                                []struct{ Path string }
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
	// guards are the rules to check when Gemini asks whether a call may run.
	guards []restrictions.Rule
	stream *backends.Stream

	// responding is called before each piece of the model's response is passed on.
	responding func()

	// call is the model call whose response is the open message. It is zero while tools run.
	call geminiprobe.Call
	// thought says that the model has thought in this call.
	thought bool
	// cut is the failure of an earlier message that ended badly, though Gemini went on.
	cut error
	// lastTool is the id of the latest tool call.
	lastTool string
}

func newAnswer(session string, setup backends.Setup, guards []restrictions.Rule, stream *backends.Stream) *answer {
	return &answer{
		session:    session,
		policy:     setup.Policy,
		readOnly:   setup.ReadOnlyTools(restrictions.MCPToolName),
		guards:     guards,
		stream:     stream,
		responding: func() {},
	}
}

// retryNotice matches the thought in which Gemini announces that it will send a request again. None of the model's own
// thoughts can match, since Gemini starts each with two stars.
var retryNotice = regexp.MustCompile(`^\[Retry \d+/\d+\]`)

// modeNotice starts what Gemini says, as if it were the model, when a tool changes the approval mode.
const modeNotice = "[MODE_UPDATE] "

// feed takes one line, and returns the reply if the line is a request that we serve.
func (a *answer) feed(message jsonrpc.Message) (reply any) {
	if message.Method == geminiprobe.Method {
		a.noteCall(message.Params)
		return nil
	}
	var params params
	if err := json.Unmarshal(message.Params, &params); err != nil || params.SessionID != a.session {
		a.stream.Line(len(message.Line))
		return nil
	}
	switch update := params.Update; update.SessionUpdate {
	case "agent_message_chunk":
		text := update.text()
		isNotice := a.call.Status == 0 && strings.HasPrefix(text, modeNotice)
		if text != "" && !isNotice {
			a.responding()
			a.stream.Delta(text)
			return nil
		}
	case "agent_thought_chunk":
		text := update.text()
		if !update.Meta.Retry && !retryNotice.MatchString(text) {
			a.responding()
			a.thought = true
			a.stream.Thinking(text)
			return nil
		}
		if update.Meta.Retry {
			a.stream.Discard()
			a.call = geminiprobe.Call{}
		}
	case "tool_call", "tool_call_update":
		a.responding()
		a.endCall()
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

// noteCall takes a report of the probe. One with a status starts a new model call.
func (a *answer) noteCall(report json.RawMessage) {
	a.stream.Alive()
	var news geminiprobe.Call
	if err := json.Unmarshal(report, &news); err != nil {
		return
	}
	if news.Status != 0 {
		if a.call == (geminiprobe.Call{Status: http.StatusOK}) {
			// The call before never ended: Gemini gave up on it, as it does to break a loop, and is asking anew.
			a.stream.Discard()
		}
		a.endCall()
	}
	a.call = a.call.With(news)
}

// endCall ends a message that is not the turn's last.
func (a *answer) endCall() {
	if a.call.FinishReason != "" && a.stream.MessageText() != "" {
		a.cut = cmp.Or(a.cut, a.call.Check())
	}
	a.stream.Message()
	a.call = geminiprobe.Call{}
	a.thought = false
}

// result returns the outcome of a prompt, given Gemini's response or the error that came instead.
func (a *answer) result(ending promptResult, err error) (backends.Result, error) {
	a.stream.Usage(ending.tokens())
	refusal, refused := errors.AsType[*jsonrpc.Error](err)
	if err != nil && !refused {
		return backends.Result{}, err
	}
	// Gemini announces each call before it runs it, and all that it announced came before its response.
	a.stream.AllToolsReported()
	said := a.stream.MessageText() != ""
	answered := said && !a.call.WantsTool
	switch {
	case refused && answered && fileError.MatchString(refusal.Message):
		// Gemini could not save the last message, which is no reason to lose it.
	case refused:
		return backends.Result{}, classify(refusal, a.call.Status)
	case ending.StopReason == "max_tokens":
		return backends.Result{}, backends.Reported(turn.ClassContextOverflow,
			"the message does not fit into what is left of the model's context window")
	case ending.StopReason == "cancelled":
		return backends.Result{}, backends.Killed(turn.ClassInterrupted, "the CLI's turn was interrupted")
	case ending.StopReason == "max_turn_requests":
		return backends.Result{}, backends.Reported(turn.ClassFormat,
			"gemini stopped the model, which was in a loop or had made the calls that model.maxSessionTurns allows")
	case ending.StopReason != "end_turn":
		return backends.Result{}, backends.Reported(turn.ClassFormat,
			"gemini ended the turn with %.80q", ending.StopReason)
	}
	if err := cmp.Or(a.call.Check(), a.cut); err != nil {
		return backends.Result{}, err
	}
	if a.call.WantsTool || a.thought && !said {
		return backends.Result{}, backends.Reported(turn.ClassFormat, "the model stopped before it had answered")
	}
	return backends.Result{Usage: ending.tokens()}, nil
}

func (r promptResult) tokens() turn.Usage {
	return turn.Usage{
		Input: max(r.Usage.InputTokens-r.Usage.CachedReadTokens, 0), CacheRead: r.Usage.CachedReadTokens,
		Output: r.Usage.OutputTokens + r.Usage.ThoughtTokens,
	}
}
