package chat

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/turnpike/turnpike/internal/budget"
	"github.com/turnpike/turnpike/internal/logs"
	"github.com/turnpike/turnpike/internal/watch"
	"github.com/turnpike/turnpike/turn"
)

// storeTimeout is the longest that storing a turn or a cancel takes. It outlasts a leader election.
const storeTimeout = 15 * time.Second

// run is the answering of one request.
type run struct {
	service *Service
	request Request
	sink    Sink

	// base is the turn's request without its messages.
	base turn.Request
	// pastDigest covers the messages up to the assistant's last one, and askedDigest all of them.
	pastDigest, askedDigest digest
	// requestDigest also covers the system text and the options, so it is the same only for a repeat of the request.
	requestDigest digest

	// extended is where the turn joined a conversation. It is nil if the turn seeded a new one.
	extended *match
	// resent says that these very messages were asked before, by a turn that may have acted but gave no answer.
	resent bool
	// hasPast says that the request has messages before the fresh ones.
	hasPast bool
	// repeats says that the turn being relayed is that of an earlier request.
	repeats bool
}

func (s *Service) newRun(request Request, sink Sink) *run {
	r := &run{service: s, request: request, sink: sink}
	target := parseTarget(request.Model)
	r.base = turn.Request{
		Model: target.model, Agent: target.agent, Think: request.Think,
		Stateless: target.stateless || request.Stateless, Attended: !r.keyed(),
		RetrySeconds: new(0), // Someone is waiting, so a chat does not wait for a cooldown.
	}
	scope, dialogue := request.Scope, request.Dialogue
	r.base.User = scope.person(s.Limits.IDBytes)
	if request.Batch {
		r.base.Priority = turn.PriorityBatch
	}
	r.hasPast = len(dialogue.past) > 0
	start := digest{}.with(target.agent, scope.User, scope.SafetyID, scope.UserID, scope.ChatID)
	r.pastDigest = start.after(dialogue.past...)
	r.askedDigest = r.pastDigest.after(dialogue.fresh...)
	r.requestDigest = r.askedDigest.with(
		dialogue.system, request.Model, string(request.Think), strconv.FormatBool(r.base.Stateless))
	r.setKey()
	return r
}

// answer relays the turn that this request repeats, or else a new one.
func (r *run) answer(ctx context.Context) (turn.Turn, error) {
	earlier, repeats, err := r.earlierTurn(ctx)
	if err != nil {
		return turn.Turn{}, err
	}
	if repeats {
		watcher, err := r.service.Dispatcher.Watch(ctx, r.request.Account, earlier.ID, turn.Cursor{})
		if err != nil {
			return turn.Turn{}, err
		}
		if !r.counted() {
			r.dropMessages()
		}
		r.repeats = true
		ended, sent, err := r.relay(ctx, earlier, watcher)
		r.repeats = false
		// The try before this one may have hung up, and its cancel may have arrived only now. If that turn did
		// nothing, this try gets a new one.
		cancelledUnused := err == nil && ended.State == turn.Cancelled && sent == "" && !MayHaveActed(ended)
		if !cancelledUnused || !r.counted() {
			return ended, err
		}
	}
	if err := r.service.Dispatcher.CheckWorthWaiting(); err != nil {
		return turn.Turn{}, err
	}
	started, watcher, err := r.start(ctx)
	if err != nil {
		return turn.Turn{}, err
	}
	r.dropMessages()
	ended, _, err := r.relay(ctx, started, watcher)
	return ended, err
}

// dropMessages frees what only starting a turn needs, so that a waiting chat takes little memory.
func (r *run) dropMessages() {
	r.request.Dialogue = Dialogue{}
	r.request.Scope = Scope{}
	if r.request.Release != nil {
		r.request.Release()
	}
}

// relay follows a turn to its end, and returns it with the text that the caller gets for it. It closes the watcher.
func (r *run) relay(
	ctx context.Context, started turn.Turn, watcher *watch.Watcher,
) (ended turn.Turn, sent string, err error) {
	defer watcher.Close()
	r.sink.Started(started)
	if sink, ok := r.sink.(StreamSink); ok {
		stream := &stream{sink: sink, id: started.ID}
		take := func(event turn.Event) error {
			// A stream keeps the text that it has sent, and any number of repeats can stream the same long answer.
			if r.repeats && stream.sent.Len() > budget.FreeBytes {
				if err := budget.CoverReply(ctx, repeatBytes(stream.sent.Len())); err != nil {
					return err
				}
			}
			return stream.take(event)
		}
		ended, err = r.service.Dispatcher.Await(ctx, started.ID, func(ctx context.Context) (turn.Turn, error) {
			return watch.Follow(ctx, watcher, take, stream.keepAlive)
		})
		sent = stream.sent.String()
	} else {
		ended, err = r.service.Dispatcher.Await(ctx, started.ID, watcher.Wait)
		sent = ended.Text
	}
	switch {
	case err == nil:
		// This comes before the response ends, since the chat's next request can follow at once.
		r.remember(ctx, ended, sent)
	case r.service.stopping(ctx):
		// The turn goes on, so that the caller's retry can join it on another dispatcher.
	case ctx.Err() != nil || errors.Is(err, errCallerGone):
		r.cancelAbandoned(ctx, started.ID, sent)
	}
	return ended, sent, err
}

// repeatBytes returns the room for a repeat that has streamed this much. It has two steps, since a call that asks for
// a little more each time would often wait while it holds its text.
func repeatBytes(sent int) int {
	const short, long = 256 << 10, 16 << 20
	if sent <= short {
		return short
	}
	return long
}

// cancelAbandoned cancels a turn whose caller has hung up, unless a repeat of the request may still want its answer.
func (r *run) cancelAbandoned(ctx context.Context, id turn.ID, sent string) {
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer stop()
	if r.keyed() || r.retryTookOver(ctx, id) {
		return
	}
	log := logs.ForTurn(r.service.Log, id)
	ended, err := r.service.Dispatcher.Cancel(ctx, r.request.Account, id)
	if err != nil {
		log.Warn().Err(err).Msg("could not cancel a turn whose caller hung up")
		return
	}
	r.remember(ctx, ended, sent)
	log.Info().Msg("cancelled a turn whose caller hung up")
}
