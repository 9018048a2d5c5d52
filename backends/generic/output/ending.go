package output

import (
	"cmp"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// ending follows the records of a turn, to judge at its end whether the answer is whole.
type ending struct {
	// awaitsClose says that this CLI is known to print a closing record, and closed that one has come.
	awaitsClose, closed bool
	// succeeded says that the closing record itself reported a success.
	succeeded bool
	// exitCode is the status that the closing record says the CLI will exit with.
	exitCode int64
	// spoken says that the model has said something.
	spoken bool
	// midMessage says that a message has begun whose stop reason is still to come.
	midMessage bool

	// The remaining fields describe what has happened since the model last spoke.

	// stop is the latest stop reason, and status the latest status of the answer or the turn.
	stop, status string
	// atTool says that the model has called a tool.
	atTool bool
	// summedUp says that a record has presented the answer as final.
	summedUp bool
	failure  *backends.Error
}

// noteText notes new text from the model. It shows that whatever came before, even an error, was not the end.
func (e *ending) noteText() {
	*e = ending{awaitsClose: e.awaitsClose, midMessage: e.midMessage, spoken: true}
}

// concernsEnding reports whether the record can tell how the turn ended. A log line can, if its type says so.
func (r record) concernsEnding() bool {
	return !r.isFromOthers() && (!r.isLog() || r.kind != "" && r.isAboutTurn())
}

func (e *ending) read(r record, said speech) {
	if !r.concernsEnding() {
		return
	}
	if !r.isLog() {
		e.readProgress(r)
	}
	// Only more text can mend a message that was cut short. A later record that reports a good ending does not.
	if stop := r.stopReason(); stop != "" {
		e.midMessage = false
		if !isCutShort(e.stop) {
			e.stop = stop
		}
	}
	if found, ok := r.problem(); ok {
		e.failure = found.Failure()
	}
	if r.isLog() {
		return
	}
	endsTurn := r.isAboutTurn() && endWords.hasAny(r.words)
	if (r.hasAnswerType() || endsTurn || said.text != "") && !r.isPiece() {
		e.status = cmp.Or(r.status(), e.status)
	}
	e.closed = e.isClosedBy(r)
	if e.closed || endsTurn || r.hasAnswerType() && summaryWords.hasAny(r.words) {
		e.readSummary(r)
	}
	e.summedUp = e.summedUp || e.closed || r.has("result") || r.named("final")
}

// readProgress notes the records that start a turn or a message, and those that show an error to have passed.
func (e *ending) readProgress(r record) {
	switch {
	case r.kind == "turn.started" || r.kind == "agent_start" || r.kind == "system" && r.first("subtype") == "init":
		e.awaitsClose = true
	case r.kind == "step_start":
		e.midMessage = true
		e.atTool = false
	case r.kind == "message_start" || r.isFalse("done") || r.first("choices.0.delta.content") != "":
		e.midMessage = true
	case r.kind == "turn.completed" || r.kind == "result" && r.first("result") != "":
		e.failure = nil // These records would themselves report an error that lasted.
	}
}

// readSummary takes a record that ends a message or the turn.
func (e *ending) readSummary(r record) {
	if e.closed || r.hasAnswerType() {
		e.midMessage = false
	}
	if r.status() == "" && pendingWords.has(plainName(e.status)) {
		e.status = ""
	}
	if e.closed {
		e.status = cmp.Or(r.status(), r.first("subtype"), e.status)
		e.exitCode = r.get("exitCode").Int()
		e.succeeded = r.reportsSuccess()
	}
}

// isClosedBy reports whether the record is the last of its turn.
func (e *ending) isClosedBy(r record) bool {
	switch r.kind {
	case "result":
		return !r.has("tool_use_id", "tool_call_id") && r.first("origin.kind") != "task-notification"
	case "turn.completed", "turn.failed":
		return true
	case "complete", "done": // Before any text, this may be the end of a step of the CLI's start.
		return e.spoken || e.failure != nil
	case "completion": // Droid
		return r.has("finalText")
	case "step_finish": // opencode takes another step after a tool, whatever reason the vendor gave.
		return e.stop != "" && e.stop != "unknown" && !backends.EndsAtTool(e.stop) && !e.atTool
	case "agent_end":
		return !e.piMayRetry(r)
	case "auto_retry_end": // pi
		return r.isFalse("success")
	case "": // Ollama's last record has done.
		return r.isTrue("done") || r.isGeminiResult()
	}
	return false
}

// piMayRetry reports whether pi may start again after its agent_end record. It does after a transient failure, and
// after compacting a context that overflowed.
func (e *ending) piMayRetry(r record) bool {
	switch {
	case e.failure != nil && e.failure.Class == turn.ClassContextOverflow:
		return true
	case r.has("willRetry"):
		return r.isTrue("willRetry")
	}
	return e.failure != nil && (e.failure.Class.Transient() || e.failure.Class == turn.ClassUnknown)
}

// check returns an error unless the ending is known to be good.
func (e *ending) check() error {
	cut := !e.closed && (e.midMessage || e.awaitsClose && !e.summedUp)
	switch {
	case e.failure != nil:
		e.failure.Killed = cut && e.stop == ""
		return e.failure
	case cut:
		return &NoAnswerError{Problem: "its output ended in the middle of the turn", Cut: true}
	case e.exitCode != 0:
		return &NoAnswerError{Problem: "its closing record reports a failure"}
	case backends.EndsAtTool(e.stop) || e.atTool && !e.summedUp:
		return backends.Reported(turn.ClassFormat,
			"the model stopped to call a tool, and the CLI ended without its answer")
	}
	return cmp.Or(checkReason(e.stop), checkReason(e.status))
}
