package anthropic

import (
	"net/http"

	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/turn"
)

// statusOverloaded is Anthropic's own status for a model that is too busy.
const statusOverloaded = 529

// errorBody is the body of an error response, and the data of an error event.
type errorBody struct {
	Type      string      `json:"type"`
	Error     errorDetail `json:"error"`
	RequestID turn.ID     `json:"request_id,omitempty"`
}

type errorDetail struct {
	Type    string `json:"type"`
	Message string `json:"message"`
	// Code is Turnpike's own, as in its other APIs.
	Code    string `json:"code"`
	Details struct {
		ErrorCode string `json:"error_code"`
	} `json:"details,omitzero"`
}

var typeOfStatus = map[int]string{
	http.StatusUnauthorized: "authentication_error", http.StatusForbidden: "permission_error",
	http.StatusNotFound: "not_found_error", http.StatusRequestEntityTooLarge: "request_too_large",
	http.StatusTooManyRequests: "rate_limit_error", http.StatusGatewayTimeout: "timeout_error",
	statusOverloaded: "overloaded_error",
}

// ErrorShape returns the status and the body that Anthropic's API has for a problem.
func ErrorShape(problem *httpio.Problem) (status int, body any) { return newErrorBody(problem) }

func newErrorBody(problem *httpio.Problem) (status int, body errorBody) {
	status = problem.Status
	if problem.Code == string(turn.ClassOverloaded) {
		status = statusOverloaded
	}
	kind, listed := typeOfStatus[status]
	switch {
	case listed:
	case status >= http.StatusInternalServerError:
		kind = "api_error"
	default:
		kind = "invalid_request_error"
	}
	detail := errorDetail{Type: kind, Message: problem.Message, Code: problem.Code}
	return status, errorBody{Type: "error", Error: detail, RequestID: problem.Turn}
}

func invalid(format string, args ...any) error { return turn.Refuse(turn.CodeInvalid, format, args...) }
