// Package classify decides what a CLI's or an API's account of a failure means: its class, how long to wait, and how
// much of the login it concerns. Drivers reach it through backends.Classify.
//
// A class such as billing puts a login into a cooldown for every account, and an error message may quote text that one
// caller wrote. So the evidence is ranked: a structured code counts first, then the HTTP status, and the message's
// words only choose among the causes that vendors send under that status. A phrase that points to a class is called a
// sign, and a sign that the caller's text holds too is ignored.
package classify

import (
	"time"

	"github.com/turnpike/turnpike/turn"
)

// Report is what a CLI or an API said about a failure.
type Report struct {
	// Status is the HTTP status, or 0 if none came apart from the message.
	Status int
	// Code is the vendor's structured code, such as "insufficient_quota".
	Code    string
	Message string
	// At is when the failure happened. A wait such as "retry in 5s" counts from there.
	At time.Time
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
	facts := &evidence{status: r.Status, code: fold(r.Code), at: r.At}
	words := readWording(r.Message).without(callerTexts)
	if r.KnownClass != "" {
		return facts.verdictOf(r.KnownClass, words)
	}
	return facts.judge(words)
}

type evidence struct {
	status int
	code   string
	at     time.Time
}
