package output

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/clip"
)

// Problem is a CLI's own account of a failure.
type Problem struct {
	// Message is the account in words.
	Message string
	// httpStatus and code are its structured parts, if it has any.
	httpStatus int
	code       string
	// quoted is text beside the account that may be the model's. It is shown to the user, but decides nothing.
	quoted string
}

// Failure classifies the problem.
func (p Problem) Failure() *backends.Error {
	const mostQuoted = 500
	failure := backends.Classify(p.httpStatus, p.Message, p.code)
	if p.quoted != "" {
		failure.Message += ": " + clip.Text(p.quoted, mostQuoted)
	}
	return failure
}

var (
	errorMessagePaths = []string{
		"error", "error.message", "error.data.message", "errors.0", "errors.0.message", "finalError",
		"message.errorMessage", "data.message", "response.error.message",
	}
	errorCodePaths  = []string{"error.code", "error.status", "error.type", "code", "data.errorType"}
	httpStatusPaths = []string{
		"status", "code", "data.statusCode", "error.data.statusCode", "error.code", "error.status", "api_error_status",
	}
)

// problem returns the failure that the record reports.
func (r record) problem() (found Problem, reported bool) {
	if !r.reportsFailure() {
		for _, warning := range r.get("warnings").Array() {
			if stopsGemini(warning.Str) {
				return Problem{Message: warning.Str}, true
			}
		}
		return Problem{}, false
	}
	for _, path := range httpStatusPaths {
		if status := r.get(path).Int(); status >= 400 && status < 600 {
			found.httpStatus = int(status)
		}
	}
	found.code = r.first(errorCodePaths...)
	message := r.errorMessage()
	if message == "" {
		found.quoted = r.first("result", "response", "text", "content")
	}
	found.Message = cmp.Or(message, found.code, r.get("error").Raw, r.first("subtype"),
		"the CLI reported an error without a reason")
	return found, true
}

func (r record) reportsFailure() bool {
	if strings.HasPrefix(r.first("severity", "level"), "warn") && !stopsGemini(r.first("message")) {
		return false
	}
	detail := r.get("error")
	hasDetail := detail.Str != "" || detail.Type == gjson.True || detail.IsObject() && len(detail.Map()) > 0
	piFailed := r.first("message.stopReason") == "error" || r.kind == "auto_retry_end" && r.has(errorMessagePaths...)
	if hasDetail || piFailed || r.hasFailureType() {
		return true
	}
	// Any other record's status may be that of a hook or a server, whose failure is not the turn's.
	mayHoldAnswer := r.has("result", "response") && !asideWords.hasAny(r.words)
	if !r.isAboutTurn() && !mayHoldAnswer {
		return false
	}
	flagged := r.isTrue("is_error", "isError") || r.isFalse("success")
	return flagged || failureWords.has(r.status()) || strings.HasPrefix(r.first("subtype"), "error")
}

func (r record) hasFailureType() bool { return r.isAboutTurn() && failureWords.hasAny(r.words) }

// errorMessage returns the CLI's own words for a failure. It leaves out the fields of the answer wherever they may
// hold what the model had said before it failed.
func (r record) errorMessage() string {
	if message := r.first(errorMessagePaths...); message != "" || r.role() != "" {
		return message
	}
	switch {
	case strings.HasPrefix(r.first("subtype"), "error_"):
		return r.first("message")
	case r.kind == "error":
		return r.first("message", "result", "text", "content")
	case r.isTrue("is_error"): // Claude Code, and those that imitate it, put the API's error in place of the result.
		return r.first("message", "result")
	}
	return r.first("message")
}

// stopsGemini reports whether a warning is one of those with which Gemini cuts a turn short and still reports success.
func stopsGemini(warning string) bool {
	return strings.HasPrefix(warning, "Loop detected") || strings.HasPrefix(warning, "Maximum session turns")
}
