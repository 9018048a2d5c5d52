package httpio

import (
	"errors"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// Problem is an error with its HTTP status. Its JSON has the shape that OpenAI's clients read, which the native API
// uses too.
type Problem struct {
	Message string  `json:"message"`
	Type    string  `json:"type"`
	Code    string  `json:"code"`
	Turn    turn.ID `json:"turn,omitempty"`

	Status  int `json:"-"`
	retryAt time.Time
	// final says that repeating the request would be useless or unsafe.
	final bool
}

// ProblemBody is the body of an error response, and the data of an error event.
type ProblemBody struct {
	Error *Problem `json:"error"`
}

func (p *Problem) Error() string { return p.Message }

func newProblem(status int, code, message string) *Problem {
	p := &Problem{Message: message, Type: "invalid_request_error", Code: code, Status: status}
	switch {
	case status >= http.StatusInternalServerError:
		p.Type = "server_error"
	case status == http.StatusTooManyRequests:
		p.Type = "rate_limit_error"
	default:
		p.final = true
	}
	return p
}

// AsProblem returns the Problem inside err, or makes one from its refusal.
func AsProblem(err error) *Problem {
	if known, ok := errors.AsType[*Problem](err); ok {
		return known
	}
	refusal := turn.AsRefusal(err)
	p := newProblem(refusal.Code.Status(), string(refusal.Code), refusal.Message)
	p.retryAt = refusal.RetryAt
	// OpenAI's SDKs ignore a Retry-After of more than a minute, and would try again at once.
	p.final = p.final || refusal.Code == turn.CodeBudgetSpent
	return p
}

// Fail sends an error response, with the headers that tell an SDK whether and when to retry.
func (x *Exchange) Fail(p *Problem) {
	header := x.Writer.Header()
	if p.Status == http.StatusUnauthorized {
		header.Set("WWW-Authenticate", "Bearer")
	}
	if p.final {
		header.Set("X-Should-Retry", "false")
	}
	if !p.retryAt.IsZero() || p.Status == http.StatusTooManyRequests {
		seconds := max(1, math.Ceil(time.Until(p.retryAt).Seconds()))
		header.Set("Retry-After", strconv.Itoa(int(seconds)))
	}
	status, body := p.Status, any(ProblemBody{p})
	if x.ErrorShape != nil {
		status, body = x.ErrorShape(p)
	}
	_ = x.Reply(status, body, nil) // A struct of strings always encodes.
}
