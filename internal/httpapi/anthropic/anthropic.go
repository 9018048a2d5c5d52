// Package anthropic is the wire format of Anthropic's Messages API: it parses the requests and writes the replies.
// Package chat does everything in between.
package anthropic

import (
	"net/http"
	"strings"

	"github.com/turnpike/turnpike/internal/chat"
	"github.com/turnpike/turnpike/internal/httpapi/httpio"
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
	defer x.ReleaseBody()
	body, err := x.ChatBody(a.Chat)
	if err != nil {
		return err
	}
	given, err := parse(body)
	if err != nil {
		return err
	}
	if given.request.Previous != "" {
		x.ErrorShape = threadErrorShape
	}
	headers := x.ChatHeaders(given.ignored)
	if given.stream {
		reply := &streamedReply{
			ChatHeaders: headers, stream: httpio.NewEventStream(x), hidesThinking: given.hidesThinking,
		}
		ended, err := x.RunChat(a.Chat, given.request, reply)
		if err != nil {
			return reply.abort(err)
		}
		reply.finish(ended)
		return nil
	}
	reply := &httpio.WholeReply{ChatHeaders: headers}
	ended, err := x.RunChat(a.Chat, given.request, reply.Sink(given.request.Think != "" && !given.hidesThinking))
	if err != nil {
		return err
	}
	headers.NameIgnored(ended)
	return x.Reply(http.StatusOK, wholeAnswer(ended, reply.Thinking), nil)
}

// Bodies returns an empty value of each JSON body, by its schema's name in openapi.yaml, which a test compares them to.
func Bodies() map[string]any {
	return map[string]any{
		"AnthropicRequest": request{}, "AnthropicMessage": answer{}, "AnthropicEvent": event{},
		"AnthropicError": errorBody{}, "AnthropicModelList": Models{},
	}
}
