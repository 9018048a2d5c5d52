package output

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

var (
	goodStatuses = strings.Fields("success succeeded successful ok done complete completed finished")
	stopFields   = strings.Fields("stop_reason stopReason finish_reason finishReason done_reason")
	stopHolders  = strings.Fields("message delta event.delta choices.0 candidates.0 response result data metadata")
)

func isGoodStatus(status string) bool { return slices.Contains(goodStatuses, strings.ToLower(status)) }

// stopReason returns the vendor's reason for ending a message, wherever the record has it.
func (r record) stopReason() string {
	if r.kind == "message_start" || r.kind == "message_update" { // pi fills in "stop" before it knows.
		return ""
	}
	reason := cmp.Or(r.first(stopFields...), r.first("incomplete_details.reason", "response.incomplete_details.reason"))
	for _, path := range stopHolders {
		if holder := r.get(path); reason == "" && holder.IsObject() {
			reason = record{fields: holder.Map()}.first(stopFields...)
		}
	}
	if reason == "" && r.named("finish", "done") && !r.named("compaction") {
		return r.first("part.reason", "reason")
	}
	return reason
}

// Problem is a CLI's own account of a failure.
type Problem struct {
	status        int
	code, Message string
}

func (p Problem) Failure() *backends.Error { return backends.ClassifyCode(p.status, p.code, p.Message) }

// stopsGemini reports whether a warning is one of those with which Gemini cuts a turn short and still reports success.
func stopsGemini(warning string) bool {
	return strings.HasPrefix(warning, "Loop detected") || strings.HasPrefix(warning, "Maximum session turns")
}

// problem returns the failure that the record reports.
func (r record) problem() (found Problem, reported bool) {
	detail, state, subtype := r.get("error"), r.first("status"), r.first("subtype")
	hasDetail := detail.Str != "" || detail.Type == gjson.True || detail.IsObject() && len(detail.Map()) > 0
	message := r.first("error", "error.message", "error.data.message", "errors.0", "errors.0.message", "finalError",
		"message.errorMessage", "data.message")
	failed := hasDetail || r.kind == "error" || r.kind == "session.error" || r.kind == "turn.failed" ||
		r.kind == "response.failed" || r.first("message.stopReason") == "error" || r.kind == "auto_retry_end" && message != ""
	if namesAnswer(r.words) {
		failed = failed || state == "error" || state == "failed" || strings.HasPrefix(subtype, "error") ||
			r.get("is_error").Bool() || r.get("success").Type == gjson.False
	}
	for _, warning := range r.get("warnings").Array() {
		if !failed && stopsGemini(warning.Str) {
			return Problem{Message: warning.Str}, true
		}
	}
	if !failed || r.first("severity") == "warning" && !stopsGemini(r.first("message")) {
		return Problem{}, false
	}

	for _, path := range []string{
		"status", "code", "data.statusCode", "error.data.statusCode", "error.code", "error.status", "api_error_status",
	} {
		if status := r.get(path).Int(); status >= 400 && status < 600 {
			found.status = int(status)
		}
	}
	found.code = r.first("error.code", "error.status", "error.type", "code", "data.errorType")
	// Where the record names what stopped the model, or is the model's message, its text is what the model had said.
	switch {
	case message != "":
	case strings.HasPrefix(subtype, "error_max"):
		message = subtype
	case r.role() == "":
		message = r.first("message", "result", "text", "content")
	}
	found.Message = cmp.Or(message, found.code, detail.Raw, subtype, "the CLI reported an error without a reason")
	return found, true
}

// ending follows how a turn's records end, to judge whether its answer is whole.
type ending struct {
	// awaitsClose says that the output is of a shape that has a closing record, and closed that one has come.
	awaitsClose, closed bool
	// vouched says that a record since the last text has said that the turn is over.
	vouched bool
	// midMessage says that a message has begun whose stop reason is still to come.
	midMessage bool
	// stop is the latest stop reason, and status the latest that a record gave of itself.
	stop, status string
	// atTool says that the latest thing that the model did was to call a tool.
	atTool bool
	// failure is the latest error, which was only a notice if an answer follows it.
	failure *backends.Error
	// exitCode is what the closing record says that the CLI will exit with.
	exitCode int64
}

// spoke notes new text from the model, which shows that whatever came before was not the end.
func (e *ending) spoke() {
	e.stop, e.status, e.atTool, e.failure, e.vouched = "", "", false, nil, false
}

func (e *ending) read(r record) {
	if r.isAside() {
		return
	}
	switch {
	case r.kind == "turn.started" || r.kind == "agent_start" || r.kind == "system" && r.first("subtype") == "init":
		e.awaitsClose = true
	case r.kind == "step_start":
		e.midMessage, e.atTool = true, false
	case r.kind == "message_start" || r.get("done").Type == gjson.False || r.first("choices.0.delta.content") != "":
		e.midMessage = true
	case r.kind == "turn.completed" || r.kind == "result" && r.first("result") != "":
		e.failure = nil // These would themselves report an error that lasted.
	}
	if stop := r.stopReason(); stop != "" {
		e.stop, e.midMessage = stop, false
	}
	if namesAnswer(r.words) && !r.isPiece() {
		e.status = cmp.Or(r.first("status"), e.status)
	}
	if found, reported := r.problem(); reported {
		e.failure = found.Failure()
	}
	if e.closed = e.closes(r); e.closed {
		e.status, e.exitCode = cmp.Or(r.first("status", "subtype"), e.status), r.get("exitCode").Int()
	}
	if e.closed || r.named(summaryWords...) && namesAnswer(r.words) {
		e.midMessage = false
	}
	e.vouched = e.vouched || e.closed || r.has("result") || r.named("final")
}

// closes reports whether the record is the last of its turn.
func (e *ending) closes(r record) bool {
	switch r.kind {
	case "result":
		return !r.has("tool_use_id") && !r.has("tool_call_id") && r.first("origin.kind") != "task-notification"
	case "turn.completed", "turn.failed", "complete", "done":
		return true
	case "completion":
		return r.has("finalText")
	case "step_finish": // opencode takes another step after a tool, whatever reason the vendor gave.
		return e.stop != "" && !backends.EndsAtTool(e.stop) && !e.atTool && e.stop != "unknown"
	case "agent_end": // pi starts again after a failure that may pass.
		mayRetry := e.failure != nil && (e.failure.Class.Transient() || e.failure.Class == turn.ClassUnknown)
		if r.has("willRetry") {
			mayRetry = r.get("willRetry").Bool()
		}
		return !mayRetry && (e.failure == nil || e.failure.Class != turn.ClassContextOverflow)
	case "auto_retry_end":
		return r.get("success").Type == gjson.False
	case "": // Ollama's last record, and Gemini's only one.
		return r.get("done").Type == gjson.True || r.has("response") && r.has("stats.models")
	}
	return false
}

// check returns an error unless the ending is known to be good.
func (e *ending) check() error {
	cut := !e.closed && (e.midMessage || e.awaitsClose && !e.vouched)
	switch {
	case e.failure != nil:
		e.failure.Killed = cut && e.stop == ""
		return e.failure
	case cut:
		return &NoAnswerError{Problem: "its output ended in the middle of the turn", Cut: true}
	case e.exitCode != 0:
		return &NoAnswerError{Problem: "its closing record reports a failure"}
	case backends.EndsAtTool(e.stop) || e.atTool && !e.vouched:
		return backends.Reported(turn.ClassFormat, "the model stopped to call a tool, and the CLI ended without its answer")
	}
	for _, reason := range []string{e.stop, e.status} {
		if reason == "" || isGoodStatus(reason) {
			continue
		}
		if err := backends.CheckEnding(reason); err != nil {
			return err
		}
	}
	return nil
}
