// Package openai is the wire format of OpenAI's Chat Completions API: it parses the requests and writes the replies.
// Package chat does everything in between.
package openai

import (
	"github.com/turnpike/turnpike/internal/chat"
	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/turn"
)

// API serves the paths that an OpenAI client calls. A handler's error becomes the response, if it has written none.
type API struct {
	Chat *chat.Service
}

// Complete serves POST /v1/chat/completions.
func (a API) Complete(x *httpio.Exchange) error {
	return httpio.ServeChat(x, a.Chat, func(body []byte) (httpio.ParsedChat, httpio.ChatReplies[completion], error) {
		given, err := parse(body)
		includeUsage := given.includeUsage
		return given.ParsedChat, httpio.ChatReplies[completion]{
			Streamed: func(headers httpio.ChatHeaders) httpio.ChatStream {
				stream := httpio.NewEventStream(x)
				return &streamedReply{ChatHeaders: headers, stream: stream, includeUsage: includeUsage}
			},
			Whole: func(ended turn.Turn, _ string) (completion, error) { return wholeCompletion(ended), nil },
		}, err
	})
}

// Bodies returns an empty value of each JSON body, by its schema's name in openapi.yaml, which a test compares them to.
func Bodies() map[string]any {
	return map[string]any{"ChatRequest": request{}, "Completion": completion{}, "ModelList": Models{}}
}
