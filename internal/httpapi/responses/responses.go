// Package responses is the wire format of OpenAI's Responses API: it parses the requests and writes the replies.
// A response is a turn by another name, and package chat does everything in between.
package responses

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/turnpike/turnpike/internal/chat"
	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/turn"
)

// API serves the paths under /v1/responses. A handler's error becomes the response, if it has written none.
type API struct {
	Chat *chat.Service
}

// Create serves POST /v1/responses.
func (a API) Create(x *httpio.Exchange) error {
	return httpio.ServeChat(x, a.Chat, func(body []byte) (httpio.ParsedChat, httpio.ChatReplies[response], error) {
		given, err := parse(body)
		if err == nil {
			err = checkEchoed(given.stored, a.Chat.Limits.MetadataBytes)
		}
		describer := a.describerOfRequest(x, given)
		return given.ParsedChat, httpio.ChatReplies[response]{
			Streamed: func(headers httpio.ChatHeaders) httpio.ChatStream {
				reply := newStreamedReply(x, headers, describer, fromStart)
				reply.opensAtOnce = describer.stored.Background
				return reply
			},
			Whole: describer.whole,
		}, err
	})
}

// Retrieve serves GET /v1/responses/{id}.
func (a API) Retrieve(x *httpio.Exchange) error {
	query := x.Request.URL.Query()
	streams, after := strings.EqualFold(query.Get("stream"), "true"), fromStart
	if query.Has("starting_after") {
		var err error
		after, err = strconv.Atoi(query.Get("starting_after"))
		if err != nil || after < fromStart || after > maxNumber {
			return invalid("starting_after must be an event's sequence_number, not %.40q", query.Get("starting_after"))
		}
	}
	found, err := a.lookUp(x)
	if err != nil {
		return err
	}
	ignored := httpio.Ignored{Names: optionNames}
	ignored.Add("include", query.Has("include") || query.Has("include[]"))
	ignored.Add("starting_after", query.Has("starting_after") && !streams)
	headers, describer := x.ChatHeaders(ignored), a.describerOfTurn(x, found)
	if !streams {
		headers.Started(found)
		whole, err := describer.whole(found, "")
		return x.Reply(http.StatusOK, whole, err)
	}
	if err := x.Admit(); err != nil {
		return err
	}
	reply := newStreamedReply(x, headers, describer, after)
	reply.opensAtOnce = true
	ended, err := a.Chat.Follow(x.Request.Context(), found, reply)
	return reply.End(ended, x.ChatOutcome(ended, err, true))
}

// Cancel serves POST /v1/responses/{id}/cancel. A response that has ended stays as it is.
func (a API) Cancel(x *httpio.Exchange) error {
	found, err := a.lookUp(x)
	if err == nil && !found.State.Finished() {
		found, err = a.Chat.Dispatcher.Cancel(x.Request.Context(), x.Account, found.ID)
	}
	if err != nil {
		return err
	}
	whole, err := a.describerOfTurn(x, found).whole(found, "")
	return x.Reply(http.StatusOK, whole, err)
}

func (a API) lookUp(x *httpio.Exchange) (turn.Turn, error) {
	return a.Chat.Lookup(x.Request.Context(), x.Account, turnOf(x.Request.PathValue("id")))
}

// Bodies returns an empty value of each JSON body, by its schema's name in openapi.yaml, which a test compares them to.
func Bodies() map[string]any {
	return map[string]any{"ResponseRequest": request{}, "Response": response{}, "ResponseEvent": event{}}
}

func invalid(format string, args ...any) error { return turn.Refuse(turn.CodeInvalid, format, args...) }
