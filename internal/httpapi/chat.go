package httpapi

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/turnpike/turnpike/internal/logs"
	"github.com/turnpike/turnpike/internal/watch"
	"github.com/turnpike/turnpike/turn"
)

// storeTimeout is the longest that storing a turn or a cancel takes. It outlasts a leader election.
const storeTimeout = 15 * time.Second

// chat is one request to /v1/chat/completions.
type chat struct {
	*server
	*exchange
	ctx   context.Context
	reply chatReply

	dialogue dialogue
	// base is the turn's request without its messages.
	base turn.Request
	// before stands for the chat up to its last answer, asked for all its messages, and whole for the entire request.
	before, asked, whole digest
	// extended is the conversation that the turn went onto, unless it seeded a new one.
	extended *match
	// resent says that these very messages were asked before, by a turn that may have acted.
	resent bool

	// keyed callers sent an Idempotency-Key. Counted ones sent none, but say how many retries came before.
	keyed, counted bool
	retries        int
}

func (s *server) complete(x *exchange) error {
	c, err := s.newChat(x)
	if err != nil {
		return err
	}
	ended, err := c.answer()
	if err == nil && ended.State != turn.Succeeded {
		err = unanswered(ended)
	}
	if err == nil {
		return c.reply.finish(ended)
	}
	if errors.Is(context.Cause(c.ctx), http.ErrServerClosed) {
		err = turn.Refuse(turn.CodeUnavailable, "this dispatcher is stopping; repeat the request")
	}
	if failure, ok := errors.AsType[*problem](err); ok && c.keyed {
		failure.final = true // The same key would only return the same turn.
	}
	return c.reply.abort(err)
}

func (s *server) newChat(x *exchange) (*chat, error) {
	body, err := x.body(s.Limits.RequestBytes())
	if err != nil {
		return nil, err
	}
	request, err := parseChatRequest(body)
	if err != nil {
		return nil, err
	}
	c := &chat{server: s, exchange: x, ctx: x.request.Context(), reply: wholeReply{x.response}}
	if request.Stream {
		c.reply = &streamedReply{stream: eventStream{response: x.response}, includeUsage: request.StreamOptions.IncludeUsage}
	}
	if c.dialogue, err = newDialogue(request.Messages); err != nil {
		return nil, err
	}
	think, err := request.think()
	if err != nil {
		return nil, err
	}

	header, target := x.request.Header, parseTarget(request.Model)
	key := header.Get(keyHeader)
	c.keyed = key != ""
	c.retries, err = strconv.Atoi(header.Get("X-Stainless-Retry-Count"))
	c.counted = err == nil && !c.keyed
	c.base = turn.Request{
		Model: target.model, Agent: target.agent, Think: think, RetrySeconds: new(0), Attended: !c.keyed,
		Stateless: target.stateless || isBackgroundTask(header),
	}
	c.before = digest{}.with(
		target.agent, request.User, request.SafetyIdentifier,
		cmp.Or(header.Get("X-OpenWebUI-User-Id"), header.Get("X-User-Id")),
		cmp.Or(header.Get("X-OpenWebUI-Chat-Id"), header.Get("X-Conversation-Id"), header.Get("X-Chat-Id")),
	).after(c.dialogue.past...)
	c.asked = c.before.after(c.dialogue.fresh...)
	c.whole = c.asked.with(c.dialogue.system, request.Model, string(think), strconv.FormatBool(c.base.Stateless))
	c.setKey(key)
	return c, nil
}

// isBackgroundTask recognises Open WebUI's requests for titles, tags and the like. Versions that don't know the
// placeholder send it unfilled with every request.
func isBackgroundTask(header http.Header) bool {
	task := header.Get("X-OpenWebUI-Task")
	return task != "" && task != "{{TASK}}"
}

// answer relays the turn that this request repeats, or else a new one.
func (c *chat) answer() (turn.Turn, error) {
	earlier, repeats, err := c.earlierTurn()
	if err != nil {
		return turn.Turn{}, err
	}
	if repeats {
		watcher, err := c.Service.Watch(c.ctx, c.account, earlier.ID, turn.Cursor{})
		if err != nil {
			return turn.Turn{}, err
		}
		ended, text, err := c.relay(earlier, watcher)
		// The try before this one may have hung up, with its cancel still on the way.
		if overtaken := err == nil && c.counted && ended.State == turn.Cancelled && text == "" && !toolsRan(ended); !overtaken {
			return ended, err
		}
	}
	started, watcher, err := c.start()
	if err != nil {
		return turn.Turn{}, err
	}
	ended, _, err := c.relay(started, watcher)
	return ended, err
}

func (c *chat) relay(started turn.Turn, watcher *watch.Watcher) (turn.Turn, string, error) {
	defer watcher.Close()
	c.writer.Header().Set("X-Request-Id", string(started.ID))
	ended, text, err := c.reply.relay(c.ctx, started, watcher)
	switch {
	case err == nil:
		// This comes before the response ends, since the chat's next request can follow at once.
		c.remember(ended, text)
	case errors.Is(context.Cause(c.ctx), http.ErrServerClosed):
		// It is this dispatcher that leaves, and the caller's retry can join the turn on another.
	case c.ctx.Err() != nil || errors.Is(err, errReaderGone):
		c.hungUp(started, text)
	}
	return ended, text, err
}

// hungUp cancels a turn that no one is left to read.
func (c *chat) hungUp(started turn.Turn, sent string) {
	ctx, stop := context.WithTimeout(context.WithoutCancel(c.ctx), storeTimeout)
	defer stop()
	if c.keyed || c.retryTookOver(ctx, started.ID) {
		return
	}
	log := logs.ForTurn(c.Log, started.ID)
	ended, err := c.Service.Cancel(ctx, c.account, started.ID)
	if err != nil {
		log.Warn().Err(err).Msg("could not cancel a turn whose caller hung up")
		return
	}
	c.remember(ended, sent)
	log.Info().Msg("cancelled a turn whose caller hung up")
}
