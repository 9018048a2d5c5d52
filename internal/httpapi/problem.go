package httpapi

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// problem is an error response. Both APIs use the shape that OpenAI's clients read.
type problem struct {
	Message string  `json:"message"`
	Type    string  `json:"type"`
	Code    string  `json:"code"`
	Turn    turn.ID `json:"turn,omitempty"`

	status  int
	retryAt time.Time
	// final says that repeating the request would be useless or unsafe.
	final bool
}

type problemBody struct {
	Error *problem `json:"error"`
}

func (p *problem) Error() string { return p.Message }

func newProblem(status int, code, message string) *problem {
	p := &problem{Message: message, Type: "invalid_request_error", Code: code, status: status}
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

func asProblem(err error) *problem {
	if known, ok := errors.AsType[*problem](err); ok {
		return known
	}
	refusal := turn.AsRefusal(err)
	return newProblem(refusal.Code.Status(), string(refusal.Code), refusal.Message)
}

// statusOfClass lists the classes that are not a 502. ClassAuth is one: a 401 would blame the caller's own token.
var statusOfClass = map[turn.Class]int{
	turn.ClassRateLimit:       http.StatusTooManyRequests,
	turn.ClassBilling:         http.StatusTooManyRequests,
	turn.ClassOverloaded:      http.StatusServiceUnavailable,
	turn.ClassUnavailable:     http.StatusServiceUnavailable,
	turn.ClassTimeout:         http.StatusGatewayTimeout,
	turn.ClassModelNotFound:   http.StatusNotFound,
	turn.ClassContextOverflow: http.StatusBadRequest,
	turn.ClassInvalid:         http.StatusBadRequest,
}

// unanswered describes a turn that failed or was cancelled.
func unanswered(ended turn.Turn) *problem {
	p := newProblem(http.StatusConflict, string(turn.Cancelled), fmt.Sprintf("turn %s was cancelled", ended.ID))
	if failure := ended.Error; ended.State == turn.Failed && failure != nil {
		status := cmp.Or(statusOfClass[failure.Class], http.StatusBadGateway)
		p = newProblem(status, string(failure.Class), fmt.Sprintf("%s (turn %s)", failure.Message, ended.ID))
		p.retryAt = failure.RetryAt
	}
	p.Turn = ended.ID
	p.final = p.final || toolsRan(ended)
	return p
}

func toolsRan(ended turn.Turn) bool {
	return slices.ContainsFunc(ended.Attempts, func(attempt turn.Attempt) bool { return attempt.SideEffects })
}

func (r response) fail(p *problem) {
	header := r.writer.Header()
	if p.status == http.StatusUnauthorized {
		header.Set("WWW-Authenticate", "Bearer")
	}
	if p.final {
		header.Set("X-Should-Retry", "false")
	}
	if !p.retryAt.IsZero() || p.status == http.StatusTooManyRequests {
		header.Set("Retry-After", strconv.Itoa(int(max(1, math.Ceil(time.Until(p.retryAt).Seconds())))))
	}
	_ = r.reply(p.status, problemBody{p}, nil) // A struct of strings always encodes.
}
