package turn

import (
	"errors"
	"fmt"
	"time"
)

// Code is the kind of a refusal.
type Code string

// The refusal codes.
const (
	CodeInvalid      Code = "invalid"
	CodeUnknownModel Code = "unknown_model"
	CodeUnauthorized Code = "unauthorized"
	CodeForbidden    Code = "forbidden"
	CodeNotFound     Code = "not_found"
	// CodeKeyReused means that the key already names a turn with another body.
	CodeKeyReused Code = "key_reused"
	// CodeConflict means that the conversation or turn is not in the state that the call needs.
	CodeConflict  Code = "conflict"
	CodeTooLarge  Code = "too_large"
	CodeQueueFull Code = "queue_full"
	CodeStoreFull Code = "store_full"
	// CodeBudgetSpent means that the account has used its tokens for the day.
	CodeBudgetSpent Code = "budget_spent"
	// CodeUnavailable means that the outcome is unknown. Repeating the call, with the same key, is safe.
	CodeUnavailable Code = "unavailable"
)

var statusOfCode = map[Code]int{
	CodeInvalid: 400, CodeUnauthorized: 401, CodeForbidden: 403, CodeNotFound: 404, CodeUnknownModel: 404,
	CodeKeyReused: 409, CodeConflict: 409, CodeTooLarge: 413, CodeQueueFull: 429, CodeUnavailable: 503,
	CodeStoreFull: 507, CodeBudgetSpent: 429,
}

// Status returns the HTTP status of the code, which the NATS API reports too.
func (c Code) Status() int {
	if status, known := statusOfCode[c]; known {
		return status
	}
	return 500
}

// Refusal is the error of a call that was not carried out.
type Refusal struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// RetryAt is when the reason for the refusal ends, if that is known.
	RetryAt time.Time `json:"retryAt,omitzero"`
}

// Refuse returns a refusal with a formatted message.
func Refuse(code Code, format string, args ...any) *Refusal {
	return &Refusal{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (r *Refusal) Error() string { return r.Message }

// AsRefusal returns the refusal inside err. Any other error becomes one with CodeUnavailable.
func AsRefusal(err error) *Refusal {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal
	}
	return Refuse(CodeUnavailable, "%v; check that NATS is running, then try again", err)
}
