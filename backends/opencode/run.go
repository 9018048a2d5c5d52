package opencode

import (
	"cmp"
	"encoding/json"
	"net/http"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/acp"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/internal/hosted"
	"github.com/turnpike/turnpike/turn"
)

// noticeMethod is the method of the plugin's notifications.
const noticeMethod = "turnpike/notice"

// notice is what the plugin tells of a run. Its Type says which other fields are set.
type notice struct {
	Type string
	// Name is that of an MCP server, or the id of a message.
	Name string
	// Text is a reason, or the body of a response that has Status and Headers.
	Text    string
	Status  int
	Headers map[string]string
	// Tokens are those of one request.
	Tokens struct {
		Input, Output, Reasoning int64
		Cache                    struct{ Read, Write int64 }
	}
}

// run follows one turn.
type run struct {
	setup  backends.Setup
	stream *backends.Stream
	calls  map[string]*toolCall
	// summary is the id of the message in which OpenCode compacts the session, which is no part of the answer.
	summary string
	// mayCompact says that the session holds more than the prompt, so that an overlong request can be shortened.
	// OpenCode would otherwise sum up the prompt itself, and answer the summary.
	mayCompact bool

	usage turn.Usage
	// ending is why the model's last message ended, and saved says that the journal holds the turn.
	ending  string
	saved   bool
	failure *backends.Error
}

func newRun(setup backends.Setup, stream *backends.Stream) *run {
	return &run{setup: setup, stream: stream, calls: map[string]*toolCall{}}
}

func (r *run) dialect() acp.Dialect {
	return acp.Dialect{
		Intercept: r.intercept, Describe: r.describe, Judge: r.judge,
		// The plugin asks before each call, so one that fails unasked is of a tool that the model does not have.
		Denied: func(acp.ToolCall) bool { return true },
	}
}

func (r *run) intercept(event acp.Event) (taken bool, err error) {
	switch {
	case event.Message.Method == noticeMethod:
		var told notice
		if err := json.Unmarshal(event.Message.Params, &told); err != nil {
			return true, backends.Killed(turn.ClassFormat, "opencode's plugin sent a malformed notice: %v", err)
		}
		if r.failure = r.take(told); r.failure != nil {
			r.stream.AllToolsReported() // No tool runs without our answer.
			return true, r.failure
		}
		return true, nil
	case event.Question != nil:
		r.noteQuestion(event)
	case event.Update == acp.UpdateMessage:
		return r.summary != "" && event.MessageID == r.summary, nil
	}
	// OpenCode says that a call is running before it has asked.
	return event.Update == acp.UpdateToolChange && event.Call.Status == acp.StatusRunning, nil
}

// take returns a failure if the run should end here. OpenCode would go on retrying for a minute or more.
func (r *run) take(told notice) *backends.Error {
	switch told.Type {
	case "step":
		tokens := told.Tokens
		r.usage = acp.Sum(r.usage, turn.Usage{
			Input: tokens.Input, Output: tokens.Output + tokens.Reasoning,
			CacheRead: tokens.Cache.Read, CacheWrite: tokens.Cache.Write,
		})
		r.stream.Compacting(false)
		if told.Name != r.summary {
			r.ending, r.mayCompact = told.Text, true
		}
	case "summary":
		r.summary = told.Name
		r.stream.Compacting(true)
	case "saved":
		r.saved = true
	case "server":
		r.stream.LackServer(told.Name, told.Text)
	case "lost":
		return clihome.Lost("opencode cannot load the session: %.300s", told.Text)
	case "blind":
		return backends.Reported(turn.ClassInvalid,
			"opencode holds that %.80s takes no images; add \"image\" to its modalities.input in OpenCode's config, "+
				"or send them to another model", r.setup.Model)
	case "overflow":
		if !r.mayCompact {
			return backends.Reported(turn.ClassContextOverflow, "%.600s", told.Text)
		}
		r.mayCompact = false
	case "failure":
		if told.Status == 0 {
			return hosted.Failure(0, told.Text)
		}
		header := http.Header{}
		for name, value := range told.Headers {
			header.Set(name, value)
		}
		return hosted.ResponseFailure(told.Status, header, told.Text)
	}
	return nil
}

// check fails a turn that OpenCode calls a success unless the model's last message was whole.
func (r *run) check() error { return backends.CheckEnding(cmp.Or(r.ending, "none")) }
