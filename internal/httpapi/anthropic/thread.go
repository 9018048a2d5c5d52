package anthropic

import (
	"strings"

	"github.com/turnpike/turnpike/internal/chat"
	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/turn"
)

// thread asks the server to hold the chat, so that later requests bring only their new messages, and neither the system
// text nor the tools. The SDKs' tool runner does so by default.
type thread struct {
	Type              string `json:"type"`
	PreviousMessageID string `json:"previous_message_id"`
}

func (t *thread) addTo(request *chat.Request) error {
	if t == nil {
		return nil
	}
	request.Store = &chat.Stored{}
	if t.Type == "continue" {
		request.Previous = turn.ID(strings.TrimPrefix(t.PreviousMessageID, idPrefix))
	}
	if t.Type != "create" && request.Previous == "" {
		return invalid(`thread has the type %.40q; use "create", or "continue" with a previous_message_id`, t.Type)
	}
	return nil
}

// threadErrorShape is ErrorShape for a request that continues a thread. If the thread is gone, it adds the code at
// which the SDKs send the whole chat again.
func threadErrorShape(problem *httpio.Problem) (int, any) {
	status, body := newErrorBody(problem)
	if problem.Code == string(turn.CodeNotFound) {
		body.Error.Details.ErrorCode = "thread_not_found"
	}
	return status, body
}
