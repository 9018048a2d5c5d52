// Package openai is the wire format of OpenAI's Chat Completions API: it parses the requests and writes the replies.
// Package chat does everything in between.
package openai

import (
	"net/http"

	"github.com/turnpike/turnpike/internal/chat"
	"github.com/turnpike/turnpike/internal/httpapi/httpio"
)

// API serves the paths that an OpenAI client calls. A handler's error becomes the response, if it has written none.
type API struct {
	Chat *chat.Service
}

// Complete serves POST /v1/chat/completions.
func (a API) Complete(x *httpio.Exchange) error {
	defer x.ReleaseBody()
	body, err := x.ChatBody(a.Chat)
	if err != nil {
		return err
	}
	given, err := parse(body)
	if err != nil {
		return err
	}
	headers := x.ChatHeaders(given.ignored)
	if given.stream {
		reply := &streamedReply{
			ChatHeaders: headers, stream: httpio.NewEventStream(x), includeUsage: given.includeUsage,
		}
		ended, err := x.RunChat(a.Chat, given.request, reply)
		if err != nil {
			return reply.abort(err)
		}
		reply.finish(ended)
		return nil
	}
	ended, err := x.RunChat(a.Chat, given.request, headers)
	if err != nil {
		return err
	}
	headers.NameIgnored(ended)
	return x.Reply(http.StatusOK, wholeCompletion(ended), nil)
}

// Bodies returns an empty value of each JSON body, by its schema's name in openapi.yaml, which a test compares them to.
func Bodies() map[string]any {
	return map[string]any{"ChatRequest": request{}, "Completion": completion{}, "ModelList": Models{}}
}
