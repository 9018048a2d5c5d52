// Package classify decides what a CLI's or an API's account of a failure means: its class, how long to wait, and how
// much of the login it concerns. Drivers reach it through backends.Classify.
//
// A class such as billing puts a login into a cooldown for every account, and an error message may quote text that one
// caller wrote. So the evidence is ranked: a structured code counts first, then the HTTP status, and the message's
// words only choose among the causes that vendors send under that status.
//
// A phrase that points to a class is called a sign. Two defences keep a quoted sign from counting. A sign is ignored if
// the caller's text holds it too (wording.go). And since a resumed session holds earlier text that the worker does not
// have, the signs that can start a cooldown must stand at the opening of the message, before any quote (opening.go).
package classify

import (
	"net/http"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// Report is what a CLI or an API said about a failure.
type Report struct {
	// Status is the HTTP status, or 0 if none came apart from the message.
	Status int
	// Codes are the vendor's structured names for the failure, such as "insufficient_quota", the most specific first.
	Codes   []string
	Message string
	// At is when the failure happened. A wait such as "retry in 5s" counts from there.
	At time.Time
	// Resumed says that the message may quote earlier turns of a session, which are not among the caller's texts.
	Resumed bool
	// KnownClass, if set, is the class that the driver knows from other data. The rest of the result is made to fit it.
	KnownClass turn.Class
}

// Result is what a Report means. Its fields are those of the same names in backends.Error.
type Result struct {
	Class                             turn.Class
	RetryAt                           time.Time
	SessionLost, Rejected, WholeLogin bool
}

// Classify reads the report, and ignores whatever its message may be quoting of the caller's texts.
func (r Report) Classify(callerTexts ...string) Result {
	facts := newEvidence(r, readWording(r.Message).without(callerTexts))
	if r.KnownClass != "" {
		return facts.resultFor(r.KnownClass)
	}
	class := facts.class()
	// An API that rejects a request has been reached, so the CLI did find its session.
	rejected := r.Status >= http.StatusBadRequest && r.Status != http.StatusNotFound
	if !rejected && facts.showsLostSession(class) {
		return Result{Class: turn.ClassUnknown, SessionLost: true}
	}
	if r.Resumed && facts.mayComeFromQuote(class) {
		class = turn.ClassUnknown
	}
	return facts.resultFor(class)
}

// MayWait reports whether a failure of this class may say when to try again.
func MayWait(class turn.Class) bool { return class.Transient() || class == turn.ClassBilling }
