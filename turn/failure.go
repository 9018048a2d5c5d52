package turn

import (
	"fmt"
	"time"
)

// Class is the kind of a failure.
type Class string

// The failure classes.
const (
	ClassAuth            Class = "auth"
	ClassBilling         Class = "billing"
	ClassRateLimit       Class = "rate_limit"
	ClassOverloaded      Class = "overloaded"
	ClassServerError     Class = "server_error"
	ClassTimeout         Class = "timeout"
	ClassModelNotFound   Class = "model_not_found"
	ClassContextOverflow Class = "context_overflow"
	ClassUnavailable     Class = "unavailable"
	ClassFormat          Class = "format"
	ClassInterrupted     Class = "interrupted"
	ClassInvalid         Class = "invalid"
	ClassUnknown         Class = "unknown"
)

// Classes lists every failure class.
func Classes() []Class {
	return []Class{
		ClassAuth, ClassBilling, ClassRateLimit, ClassOverloaded, ClassServerError, ClassTimeout, ClassModelNotFound,
		ClassContextOverflow, ClassUnavailable, ClassFormat, ClassInterrupted, ClassInvalid, ClassUnknown,
	}
}

// Transient reports whether the same request may well succeed a little later.
func (c Class) Transient() bool {
	return c == ClassRateLimit || c == ClassOverloaded || c == ClassServerError
}

// Failure is why an attempt or a turn gave no answer.
type Failure struct {
	Class   Class  `json:"class"`
	Message string `json:"message"`
	// RetryAt is when the provider is expected to take requests again.
	RetryAt time.Time `json:"retryAt,omitzero"`
}

// Fail returns a failure with a formatted message.
func Fail(class Class, format string, args ...any) *Failure {
	return &Failure{Class: class, Message: fmt.Sprintf(format, args...)}
}

func (f *Failure) Error() string { return string(f.Class) + ": " + f.Message }
