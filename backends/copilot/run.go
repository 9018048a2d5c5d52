package copilot

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/acp"
	"github.com/turnpike/turnpike/backends/internal/acpcli"
	"github.com/turnpike/turnpike/backends/internal/hosted"
	"github.com/turnpike/turnpike/turn"
)

const (
	eventMethod  = "github.com/copilot/sessionEvent"
	eventStepEnd = "assistant.turn_end"
)

// subscription asks for the events that run.take reads.
var subscription = json.RawMessage(`{"github.com/copilot": {"events": [
	"session.info", "session.warning", "session.error", "session.mcp_servers_loaded", "model.call_failure",
	"session.compaction_start", "session.compaction_complete", "tool.execution_start", "assistant.usage",
	"assistant.turn_end"
]}}`)

// run follows one turn.
type run struct {
	setup  backends.Setup
	stream *backends.Stream
	calls  map[string]acpcli.Call
	// deniedHosts is as in restrictions.
	deniedHosts []string
	// notices holds the texts that Copilot is about to send as if the model had said them.
	notices []string
	// refusal is the API's answer to the last request, if that failed.
	refusal *backends.Error
	// ending is why the model's last message ended, and endedAt the time of the last eventStepEnd.
	ending, endedAt string
}

func newRun(setup backends.Setup, stream *backends.Stream, deniedHosts []string) *run {
	return &run{setup: setup, stream: stream, calls: map[string]acpcli.Call{}, deniedHosts: deniedHosts}
}

func (r *run) dialect() acp.Dialect {
	return acp.Dialect{Intercept: r.intercept, Describe: r.describe, Judge: r.judge, Denied: denied, AsksInParts: true}
}

func (r *run) intercept(event acp.Event) (taken bool, err error) {
	if event.Message.Method == eventMethod {
		if failure := r.take(gjson.ParseBytes(event.Message.Params)); failure != nil {
			r.stream.AllToolsReported() // Nothing that makes a change runs without our answer.
			return true, failure
		}
		return true, nil
	}
	at := slices.Index(r.notices, event.Text)
	if event.Update != acp.UpdateMessage || at < 0 {
		return false, nil
	}
	r.notices = slices.Delete(r.notices, at, at+1)
	return true, nil
}

// take returns a failure if the run should end here.
func (r *run) take(event gjson.Result) *backends.Error {
	data := event.Get("data")
	message := data.Get("message").Str
	switch event.Get("type").Str {
	case "session.info":
		r.notices = append(r.notices, "Info: "+message)
	case "session.warning":
		r.notices = append(r.notices, "Warning: "+message)
	case "session.error":
		status := int(data.Get("statusCode").Int())
		failure := backends.Classify(status, message, data.Get("errorCode").Str, data.Get("errorType").Str)
		return cmp.Or(r.refusal, failure)
	case "model.call_failure":
		if isOfAnswer(data) {
			return r.takeRefusal(data)
		}
	case "assistant.usage":
		if isOfAnswer(data) {
			r.refusal, r.ending = nil, data.Get("finishReason").Str
			if data.Get("contentFilterTriggered").Bool() {
				r.ending = "content_filter"
			}
		}
	case eventStepEnd:
		r.endedAt = event.Get("timestamp").Str
	case "session.compaction_start", "session.compaction_complete":
		r.stream.Compacting(event.Get("type").Str == "session.compaction_start")
	case "session.mcp_servers_loaded":
		r.reportServers(data.Get("servers").Array())
	case "tool.execution_start":
		r.calls[data.Get("toolCallId").Str] = readCall(data)
	}
	return nil
}

// isOfAnswer tells a request for the answer from one that Copilot makes for itself, as when it compacts the session.
func isOfAnswer(request gjson.Result) bool {
	return slices.Contains([]string{"", "conversation-agent", "conversation-user"}, request.Get("interactionType").Str)
}

// takeRefusal ends the run at a failed request, which Copilot would retry for a minute. It gets one more try only where
// it can repair something: by compacting, by renewing a token, or by leaving a WebSocket for HTTP.
func (r *run) takeRefusal(data gjson.Result) *backends.Error {
	status, isFirst := int(data.Get("statusCode").Int()), r.refusal == nil
	r.refusal = hosted.Failure(status, data.Get("errorMessage").Str)
	repairable := r.refusal.Class == turn.ClassContextOverflow || status == http.StatusBadRequest ||
		status == http.StatusUnauthorized && !data.Get("isByok").Bool() || data.Get("transport").Str == "websocket"
	if repairable && isFirst {
		r.stream.Discard()
		return nil
	}
	return r.refusal
}

func (r *run) reportServers(loaded []gjson.Result) {
	for _, server := range r.setup.MCP {
		reason := "Copilot's settings disable it"
		at := slices.IndexFunc(loaded, func(entry gjson.Result) bool { return entry.Get("name").Str == server.Name })
		if at >= 0 {
			reason = cmp.Or(loaded[at].Get("error").Str, loaded[at].Get("status").Str)
		}
		if reason != "connected" {
			r.stream.LackServer(server.Name, reason)
		}
	}
}

// check fails a turn that Copilot calls a success unless the model's last message was whole.
func (r *run) check() error {
	if r.refusal != nil {
		return r.refusal
	}
	return backends.CheckEnding(cmp.Or(r.ending, "none"))
}
