package backends

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/turnpike/turnpike/backends/internal/classify"
	"github.com/turnpike/turnpike/turn"
)

// maxFailureBytes bounds a failure's message, which is stored with the turn.
const maxFailureBytes = 2000

// classification records how an Error was classified, so that this can be done again with more knowledge.
type classification struct {
	report classify.Report
	result classify.Result
}

// Classify turns a CLI's or an API's own account of a failure into an Error. The status is HTTP's, or 0 if unknown.
// The codes are the vendor's structured names for the failure, such as "insufficient_quota", the most specific first.
// They count for more than the status, and the status for more than the message.
//
// It sets Class, SessionLost, Rejected, WholeLogin and, where the message gives a time, RetryAt. A long message is cut.
//
// A message may quote the caller, so the worker classifies the failure again, with WithoutQuotes. A field that the
// driver has changed in the meantime keeps its value. Change one only from structured data, never from the message.
func Classify(status int, message string, codes ...string) *Error {
	message = storedMessage(message, cmp.Or(codes...))
	report := classify.Report{Status: status, Codes: codes, Message: message, At: time.Now()}
	result := report.Classify()
	return &Error{
		Failure: turn.Failure{
			Class:   result.Class,
			Message: cmp.Or(message, http.StatusText(status), "no reason was given"),
			RetryAt: result.RetryAt,
		},
		SessionLost: result.SessionLost, Rejected: result.Rejected, WholeLogin: result.WholeLogin,
		classified: &classification{report: report, result: result},
	}
}

// storedMessage adds the code to a message that lacks it, and cuts the middle out of a long one.
func storedMessage(message, code string) string {
	message = strings.TrimSpace(message)
	if !strings.Contains(message, code) {
		message = strings.TrimSpace(message + " (" + code + ")")
	}
	if len(message) > maxFailureBytes {
		message = message[:maxFailureBytes/2] + " … " + message[len(message)-maxFailureBytes/2:]
	}
	return strings.ToValidUTF8(message, "")
}

// WithoutQuotes returns a copy of the failure, classified again without whatever its message may be quoting of the
// given texts. The worker calls it with the model's name, the system prompt, the prompt and the answer so far.
// A field that the driver changed after Classify keeps its value. A failure that Classify did not make is returned
// as it is.
func (e *Error) WithoutQuotes(callerTexts ...string) *Error {
	if e.classified == nil {
		return e
	}
	report, before := e.classified.report, e.classified.result
	if e.Class != before.Class {
		report.KnownClass = e.Class
	}
	after := report.Classify(callerTexts...)

	failure := *e
	failure.classified = &classification{report: report, result: after}
	failure.Class = after.Class
	// A time that the driver took from a header is void too, if the failure turns out to be one that no wait cures.
	waitIsVoid := after.Class != e.Class && !classify.MayWait(after.Class)
	if e.RetryAt.Equal(before.RetryAt) || waitIsVoid {
		failure.RetryAt = after.RetryAt
	}
	if e.Rejected == before.Rejected {
		failure.Rejected = after.Rejected
	}
	if e.WholeLogin == before.WholeLogin {
		failure.WholeLogin = after.WholeLogin
	}
	// SessionLost is never turned on here. A driver may have ruled it out, which looks the same as leaving it alone.
	if before.SessionLost && !after.SessionLost {
		failure.SessionLost = false
	}
	return &failure
}

// InResumedSession returns a copy of the failure for which WithoutQuotes allows for quotes of earlier turns too.
// Their text is in the CLI's session and not at hand, so words that stand where a quote could then start no cooldown
// of the whole login. The worker calls it; a driver need not.
func (e *Error) InResumedSession() *Error {
	if e.classified == nil {
		return e
	}
	classified := *e.classified
	classified.report.Resumed = true
	failure := *e
	failure.classified = &classified
	return &failure
}

// PlausibleRetry returns a vendor's reset time, or the zero time if it is past or too far off to be believed.
func PlausibleRetry(at, now time.Time) time.Time { return classify.PlausibleRetry(at, now) }
