package backends

import (
	"cmp"
	"net/http"
	"strings"
	"time"
	"unsafe"

	"github.com/turnpike/turnpike/turn"
)

// maxFailureBytes bounds a failure's message, which is stored with the turn.
const maxFailureBytes = 2000

// Classify turns a CLI's or an API's own account of a failure into an Error. The status is HTTP's, or 0 if unknown.
// It sets the class, SessionLost, Rejected, WholeLogin and, where the text gives one, RetryAt. A long message is cut.
//
// The pool classifies the failure again without whatever the message quotes of the caller's text. A field that the
// driver has set in the meantime stays, so set one only from structured data, and never from the message.
func Classify(status int, message string) *Error { return ClassifyCode(status, "", message) }

// ClassifyCode is Classify for a failure that also has a structured code, such as "insufficient_quota".
// The code and the status count for more than the message's words.
func ClassifyCode(status int, code, message string) *Error {
	message = strings.TrimSpace(message)
	if !strings.Contains(message, code) {
		message = strings.TrimSpace(message + " (" + code + ")")
	}
	if len(message) > maxFailureBytes {
		message = message[:maxFailureBytes/2] + " … " + message[len(message)-maxFailureBytes/2:]
	}
	message = strings.ToValidUTF8(message, "")
	facts := &evidence{status: status, code: fold(code), message: message, at: time.Now()}
	facts.verdict = facts.judge(readWording(message))
	// A copy of its own lets isSame tell this class from an equal one that a driver assigns.
	facts.verdict.class = turn.Class(strings.Clone(string(facts.verdict.class)))

	failure := Reported(facts.verdict.class, "%s", cmp.Or(message, http.StatusText(status), "no reason was given"))
	failure.RetryAt, failure.SessionLost = facts.verdict.retryAt, facts.verdict.sessionLost
	failure.Rejected, failure.WholeLogin = facts.verdict.rejected, facts.verdict.wholeLogin
	failure.evidence = facts
	return failure
}

// evidence is what a failure was classified from.
type evidence struct {
	status int
	// code is folded.
	code, message string
	at            time.Time
	// verdict is what all of the message, quotes included, led to.
	verdict verdict
}

// verdict holds the fields of an Error that follow from its evidence.
type verdict struct {
	class                             turn.Class
	retryAt                           time.Time
	sessionLost, rejected, wholeLogin bool
}

// WithoutQuotes returns the failure as it would be classified without whatever its message quotes of the given texts.
// What a driver changed after Classify stays.
func (e *Error) WithoutQuotes(chosen ...string) *Error {
	if e.evidence == nil {
		return e
	}
	words := readWording(e.evidence.message).without(chosen)
	before, after := e.evidence.verdict, e.evidence.judge(words)
	if !isSame(e.Class, before.class) && e.Class != after.class {
		after = e.evidence.verdictOf(e.Class, words)
	}
	failure := *e
	failure.Class = after.class
	if e.RetryAt.Equal(before.retryAt) || after.class != e.Class && !hasWait(after.class) {
		failure.RetryAt = after.retryAt
	}
	if e.Rejected == before.rejected {
		failure.Rejected = after.rejected
	}
	if e.WholeLogin == before.wholeLogin {
		failure.WholeLogin = after.wholeLogin
	}
	// A driver may have ruled a lost session out, which looks the same as leaving the field alone.
	failure.SessionLost = e.SessionLost && (after.sessionLost || !before.sessionLost)
	return &failure
}

// isSame reports whether two classes are one string in memory, and not merely equal. A driver often assigns the class
// that the words had already given, and its structured reason must outlast the discounting of those words.
func isSame(a, b turn.Class) bool {
	return unsafe.StringData(string(a)) == unsafe.StringData(string(b))
}
