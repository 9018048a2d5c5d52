package gemini

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/acp"
	"github.com/turnpike/turnpike/backends/gemini/restrictions"
	"github.com/turnpike/turnpike/backends/internal/geminiprobe"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/internal/lazyregexp"
	"github.com/turnpike/turnpike/turn"
)

// answer follows one run. It adds to an acp.Answer what the probe reports of each model call.
type answer struct {
	*acp.Answer
	*progress
	setup      backends.Setup
	readOnly   []string
	restricted *restrictions.Set
	stream     *backends.Stream

	// responding is called before each piece of the model's response is passed on.
	responding func() error
	// readFile brings recorded up to date.
	readFile func()

	// results holds the results that are given in place, by Gemini's id for the call, and serve gives one.
	results map[string]string
	serve   func(question acp.Question, result string)
	// paused is set if the run has ended at calls of functions.
	paused *pause

	// call is the model call whose response is the open message. It is zero while tools run.
	call geminiprobe.Call
	// calling is the model call that asked for the latest tools.
	calling geminiprobe.Call
	// thought says that the model has thought in this call.
	thought bool
	// cut is the failure of an earlier message that ended badly, though Gemini went on.
	cut error
	// lastTool is the id of the latest tool call, and asked that of the latest one to go to Stream.Permit.
	lastTool, asked string
}

func newAnswer(session string, setup backends.Setup, restricted *restrictions.Set, stream *backends.Stream) *answer {
	a := &answer{
		setup:      setup,
		readOnly:   setup.ReadOnlyTools(restrictions.MCPToolName),
		progress:   &progress{},
		restricted: restricted,
		stream:     stream,
		responding: func() error { return nil },
		readFile:   func() {},
	}
	a.Answer = acp.NewAnswer(session, setup, stream, acp.Dialect{
		Intercept: a.intercept, Describe: a.describe, Judge: a.judge,
		Denied: func(call acp.ToolCall) bool { return denial().Match(call.Content) },
		IsOff:  func(name string) bool { return !restricted.Permits(setup.Policy, name) },
	})
	return a
}

// retryNotice matches the thought in which Gemini announces that it will send a request again. None of the model's own
// thoughts can match, since Gemini starts each with two stars.
var retryNotice = lazyregexp.New(`^\[Retry \d+/\d+\]`)

// modeNotice starts what Gemini says, as if it were the model, when a tool changes the approval mode.
const modeNotice = "[MODE_UPDATE] "

// intercept takes the lines that are not what they seem, and notes of the others where a model call ends.
func (a *answer) intercept(event acp.Event) (taken bool, err error) {
	if event.Message.Method == geminiprobe.Method {
		a.noteCall(event.Message.Params)
		return true, nil
	}
	switch event.Update {
	case acp.UpdateMessage:
		if a.call.Status == 0 && strings.HasPrefix(event.Text, modeNotice) {
			return true, nil
		}
		return false, a.responding()
	case acp.UpdateThought:
		if event.Meta.Retry {
			a.stream.Discard()
			a.call = geminiprobe.Call{}
		}
		if event.Meta.Retry || retryNotice().MatchString(event.Text) {
			return true, nil
		}
		a.thought = true
		return false, a.responding()
	case acp.UpdateTool, acp.UpdateToolChange:
		a.endCall()
		a.lastTool = event.Call.ID
		a.readFile()
		if err := a.responding(); err != nil {
			return true, err
		}
	}
	if event.Call.ID == "" {
		return false, nil
	}
	name, _ := a.lookUp(event.Call)
	if _, isFunction := functionOf(a.setup, name); isFunction {
		return a.interceptFunction(event)
	}
	// Gemini also announces some calls unasked that it then refuses to run, so only one that has run proves anything.
	if event.Call.Status == acp.StatusCompleted && a.restricted.NeedsApproval(name) && a.asked != event.Call.ID {
		a.stream.ToolIsOn(name)
	}
	return false, nil
}

// noteCall takes a report of the probe. One with a status starts a new model call.
func (a *answer) noteCall(report json.RawMessage) {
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
	a.calling = cmp.Or(a.call, a.calling)
	a.call = geminiprobe.Call{}
	a.thought = false
}

// result returns the outcome of a prompt, given Gemini's response or the error that came instead.
func (a *answer) result(ending acp.Ending, err error) (backends.Result, error) {
	refusal, refused := errors.AsType[*jsonrpc.Error](err)
	a.End(acp.Ending{}, err == nil || refused || a.paused != nil)
	if a.paused != nil {
		return a.resultAtCalls()
	}
	usage := acp.Since(a.reported, cmp.Or(tokens(ending.Usage), a.recorded.usage))
	a.stream.Usage(usage)
	if err != nil && !refused {
		return backends.Result{}, err
	}
	said := a.stream.MessageText() != ""
	answered := said && !a.call.WantsTool
	switch {
	case refused && answered && fileError().MatchString(refusal.Message):
		// Gemini could not save the last message, which is no reason to lose it.
	case refused:
		return backends.Result{}, classify(refusal, a.call.Status)
	case ending.StopReason == "max_tokens":
		return backends.Result{}, backends.Reported(turn.ClassContextOverflow,
			"the message does not fit into what is left of the model's context window")
	case ending.StopReason == "max_turn_requests":
		return backends.Result{}, backends.Reported(turn.ClassFormat,
			"gemini stopped the model, which was in a loop or had made the calls that model.maxSessionTurns allows")
	case ending.StopReason != "end_turn":
		return backends.Result{}, ending.Check("gemini")
	}
	if err := cmp.Or(a.call.Check(), a.cut); err != nil {
		return backends.Result{}, err
	}
	if a.call.WantsTool || a.thought && !said {
		return backends.Result{}, backends.Reported(turn.ClassFormat, "the model stopped before it had answered")
	}
	return backends.Result{Usage: usage}, nil
}

// resultAtCalls is result for a run that has ended at calls of functions.
func (a *answer) resultAtCalls() (backends.Result, error) {
	if err := cmp.Or(a.calling.Check(), a.cut); err != nil {
		return backends.Result{}, err
	}
	if len(a.paused.rest) == 0 {
		return backends.Result{}, backends.Reported(turn.ClassUnavailable,
			"gemini did not save the model's calls; check the space and permissions of the data folder")
	}
	return backends.Result{Calls: a.paused.calls(a.setup), Usage: acp.Since(a.reported, a.recorded.usage)}, nil
}

// tokens converts Gemini's usage, which counts cached tokens as part of the input, and thoughts apart from the output.
func tokens(usage acp.Usage) turn.Usage {
	return turn.Usage{
		Input: max(usage.InputTokens-usage.CachedReadTokens, 0), CacheRead: usage.CachedReadTokens,
		Output: usage.OutputTokens + usage.ThoughtTokens,
	}
}
