// Package anthropic is the wire format of Anthropic's Messages API: it parses the requests and writes the replies.
// Package chat does everything in between.
package anthropic

import (
	"net/http"
	"strings"

	"github.com/turnpike/turnpike/internal/chat"
	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/turn"
)

// API serves the paths that an Anthropic client calls. A handler's error becomes the response, if it has written none.
type API struct {
	Chat *chat.Service
}

// IsFor reports whether a request expects its reply in Anthropic's shape.
func IsFor(request *http.Request) bool {
	return request.Header.Get("Anthropic-Version") != "" || strings.HasPrefix(request.URL.Path, "/v1/messages")
}

// Create serves POST /v1/messages.
func (a API) Create(x *httpio.Exchange) error {
	return httpio.ServeChat(x, a.Chat, func(body []byte) (httpio.ParsedChat, httpio.ChatReplies[answer], error) {
		given, err := parse(body)
		if err == nil && given.Request.Previous != "" {
			x.ErrorShape = threadErrorShape
		}
		hides := given.hidesThinking
		return given.ParsedChat, httpio.ChatReplies[answer]{
			Streamed: func(headers httpio.ChatHeaders) httpio.ChatStream {
				return &streamedReply{ChatHeaders: headers, stream: httpio.NewEventStream(x), hidesThinking: hides}
			},
			Whole: func(ended turn.Turn, thinking string) (answer, error) { return wholeAnswer(ended, thinking), nil },
		}, err
	})
}

// Bodies returns an empty value of each JSON body, by its schema's name in openapi.yaml, which a test compares them to.
func Bodies() map[string]any {
	return map[string]any{
		"AnthropicRequest": request{}, "AnthropicMessage": answer{}, "AnthropicEvent": event{},
		"AnthropicError": errorBody{}, "AnthropicModelList": Models{},
	}
}
