package httpio

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/turnpike/turnpike/internal/chat"
	"github.com/turnpike/turnpike/turn"
)

const priorityHeader = "X-Turnpike-Priority"

// ParsedChat is a chat request in the form that all wire formats share, with what its reply has to know.
type ParsedChat struct {
	Request chat.Request
	Ignored Ignored
	Streams bool
	// ShowsThinking says that a reply which is not streamed has the model's thinking.
	ShowsThinking bool
}

// ChatReplies writes the reply to one request in its wire format. Its functions outlive the request's messages, so they
// must not refer to those.
type ChatReplies[Body any] struct {
	Streamed func(headers ChatHeaders) ChatStream
	Whole    func(ended turn.Turn, thinking string) (Body, error)
}

// ChatStream writes a streamed reply.
type ChatStream interface {
	chat.StreamSink
	// End closes the stream. If nothing has been sent yet, it returns any error instead, to become the response.
	End(ended turn.Turn, err error) error
}

// ServeChat answers a chat request in the wire format that read parses.
func ServeChat[Body any](
	x *Exchange, service *chat.Service, read func(body []byte) (ParsedChat, ChatReplies[Body], error),
) error {
	defer x.ReleaseBody()
	body, err := x.Body(service.Limits.RequestBytes())
	if err != nil {
		return err
	}
	if err := x.CoverArrays(body); err != nil {
		return err
	}
	given, replies, err := read(body)
	if err != nil {
		return err
	}
	headers := x.ChatHeaders(given.Ignored)
	if given.Streams {
		stream := replies.Streamed(headers)
		return stream.End(x.runChat(service, given.Request, stream))
	}
	reply := &wholeReply{ChatHeaders: headers}
	ended, err := x.runChat(service, given.Request, reply.sink(given.ShowsThinking))
	if err != nil {
		return err
	}
	headers.NameIgnored(ended)
	whole, err := replies.Whole(ended, reply.thinking)
	return x.Reply(http.StatusOK, whole, err)
}

// runChat completes a parsed request with the caller's account and headers, and returns its turn once that has
// succeeded. Any other ending is an error, which AsProblem gives its status. The turn of a background request may come
// back unfinished.
func (x *Exchange) runChat(service *chat.Service, request chat.Request, sink chat.Sink) (turn.Turn, error) {
	request.Account = x.Account
	request.Release = x.ReleaseBody
	if err := readChatHeaders(x.Request.Header, &request); err != nil {
		return turn.Turn{}, err
	}
	keyed := request.Key != "" // Using the request after Run would keep its messages in memory.
	_, streams := sink.(chat.StreamSink)
	detached := request.Background() && !streams
	ended, err := service.Run(x.Request.Context(), request, sink)
	if detached && err == nil {
		return ended, x.CoverTurn(ended)
	}
	return ended, x.ChatOutcome(ended, err, keyed)
}

// ChatOutcome returns nil for a turn that succeeded, once there is room to send it, and otherwise the error to report.
// isFixed says that repeating the request would only lead to the same turn.
func (x *Exchange) ChatOutcome(ended turn.Turn, err error, isFixed bool) error {
	var problem *Problem
	voided, isVoided := errors.AsType[*chat.VoidedError](err)
	switch {
	case isVoided:
		message := fmt.Sprintf("%v; regenerate, or read the new answer at /v1/turns/%s", voided, voided.Turn)
		problem = newProblem(http.StatusBadGateway, "attempt_changed", message)
		problem.Turn = voided.Turn
	case err == nil && ended.State != turn.Succeeded:
		problem = unanswered(ended)
	case err == nil:
		return x.CoverTurn(ended)
	default:
		return err
	}
	problem.final = problem.final || isFixed
	return problem
}

// readChatHeaders reads the headers that frontends and SDKs send, whichever format the body has.
func readChatHeaders(header http.Header, request *chat.Request) error {
	request.Key = header.Get(KeyHeader)
	if retries, err := strconv.Atoi(header.Get("X-Stainless-Retry-Count")); err == nil {
		request.Retries = &retries
	}
	request.Scope.UserID = cmp.Or(header.Get("X-OpenWebUI-User-Id"), header.Get("X-User-Id"))
	request.Scope.ChatID = cmp.Or(
		header.Get("X-OpenWebUI-Chat-Id"), header.Get("X-Conversation-Id"), header.Get("X-Chat-Id"))
	// Open WebUI marks its requests for titles, tags and the like. Versions that do not know the placeholder send it
	// unfilled with every request.
	task := header.Get("X-OpenWebUI-Task")
	if task != "" && task != "{{TASK}}" {
		request.Stateless = true
	}
	switch priority := turn.Priority(strings.ToLower(header.Get(priorityHeader))); priority {
	case "":
	case turn.PriorityNormal, turn.PriorityBatch:
		request.Batch = priority == turn.PriorityBatch
	default:
		return turn.Refuse(turn.CodeInvalid, "the header %s is %.40q; use %q or %q",
			priorityHeader, priority, turn.PriorityNormal, turn.PriorityBatch)
	}
	return nil
}

// statusOfClass holds the status of a failed turn, where that is not 502. ClassAuth gets a 502 on purpose: it is the
// CLI's login that failed, and a 401 would blame the caller's own token.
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
func unanswered(ended turn.Turn) *Problem {
	p := newProblem(http.StatusConflict, string(turn.Cancelled), fmt.Sprintf("turn %s was cancelled", ended.ID))
	failure := ended.Error
	if ended.State == turn.Failed && failure != nil {
		status := cmp.Or(statusOfClass[failure.Class], http.StatusBadGateway)
		p = newProblem(status, string(failure.Class), fmt.Sprintf("%s (turn %s)", failure.Message, ended.ID))
		p.retryAt = failure.RetryAt
	}
	p.Turn = ended.ID
	p.final = p.final || ended.MayHaveActed()
	return p
}
