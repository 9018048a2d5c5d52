package chat

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/turnpike/turnpike/internal/budget"
	"github.com/turnpike/turnpike/internal/logs"
	"github.com/turnpike/turnpike/turn"
)

// storeTimeout is the longest that storing a turn or a cancel takes. It outlasts a leader election.
const storeTimeout = 15 * time.Second

// run is the answering of one request.
type run struct {
	service *Service
	request Request
	sink    Sink
	stored  *storedReader

	dialogue Dialogue
	// previous is set while the dialogue's past starts with the answer of the request's Previous, and lacks the rest.
	previous *previousTurn
	// previousHint leads to that turn, if the past ends with its answer and its conversation can go on.
	previousHint hint
	// base is the turn's request without its messages.
	base turn.Request
	// pastDigest covers the messages up to the assistant's last one, and askedDigest all of them.
	pastDigest, askedDigest digest
	// scopeDigest covers whose chat it is. chatDigest is what askedDigest would be if the request had the whole chat in
	// place of a Previous, as the next one may.
	scopeDigest, chatDigest digest
	// requestDigest also covers the system text and the options, so it is the same only for a repeat of the request.
	requestDigest digest

	// extended is where the turn joined a conversation, or forked it. It is nil if the turn seeded a new one.
	extended *match
	forked   bool
	// resent says that these very messages were asked before, by a turn that may have acted but gave no answer.
	resent bool
	// hasPast says that the request has messages before the fresh ones.
	hasPast bool
}

func (s *Service) newRun(request Request, sink Sink) *run {
	r := &run{service: s, request: request, sink: sink}
	r.stored = &storedReader{
		service: s, account: request.Account, hold: budget.Hold{Budget: budget.Replies, Account: request.Account},
	}
	target, options := parseTarget(request.Model), request.Options
	r.base = turn.Request{
		Model: target.model, Agent: target.agent, Think: request.Think, User: request.Scope.person(s.Limits.IDBytes),
		Stateless: target.stateless || request.Stateless, Attended: !r.outlivesCaller(),
		Tools: options.Tools, ToolChoice: options.ToolChoice, Schema: options.Schema,
		Stop: options.Stop, MaxTokens: options.MaxTokens, Sampling: options.Sampling,
	}
	if !request.Background() {
		r.base.RetrySeconds = new(0) // Someone is waiting, so a chat does not wait for a cooldown.
	}
	if request.Batch {
		r.base.Priority = turn.PriorityBatch
	}
	return r
}

// outlivesCaller reports whether the turn goes on when its caller hangs up.
func (r *run) outlivesCaller() bool { return r.keyed() || r.request.Background() }

// readMessages makes the dialogue, with what the request takes from stored turns, and its digests.
func (r *run) readMessages(ctx context.Context) (err error) {
	messages := r.request.Messages
	if err := r.stored.resolve(ctx, messages); err != nil {
		return err
	}
	if r.request.Previous != "" {
		if messages, err = r.behindPrevious(ctx, messages); err != nil {
			return err
		}
	}
	if r.dialogue, err = NewDialogue(messages); err != nil {
		return err
	}
	if slices.ContainsFunc(messages, Message.isReset) {
		r.previous = nil
	}
	r.previousHint = r.previous.hintFor(r.dialogue, r.base)
	if instructions := r.request.Instructions; instructions != "" && r.dialogue.system != "" {
		r.dialogue.system = instructions + paragraph + r.dialogue.system
	} else if instructions != "" {
		r.dialogue.system = instructions
	}
	r.takeDigests()
	r.setKey()
	return nil
}

func (r *run) takeDigests() {
	request, scope := r.request, r.request.Scope
	r.hasPast = len(r.dialogue.past) > 0
	start := digest{}.with(r.base.Agent, scope.User, scope.SafetyID, scope.UserID, scope.ChatID)
	r.scopeDigest = start
	before, known := r.previous.chatDigest(r.scopeDigest)
	switch {
	case known && len(r.dialogue.past) > 1:
		// The messages hold answers later than that of Previous, as in a tool loop that names the same one throughout.
		start = before
	case request.Previous != "":
		// The request names its turn, so it must not match another chat that has the same messages.
		start = start.with(string(request.Previous))
	}
	r.pastDigest = start.after(r.dialogue.past...)
	r.askedDigest = r.pastDigest.after(r.dialogue.fresh...)
	r.chatDigest = r.askedDigest
	if known && start != before {
		r.chatDigest = before.after(r.dialogue.past...).after(r.dialogue.fresh...)
	}
	r.requestDigest = r.askedDigest.with(
		r.dialogue.system, request.Model, string(request.Think), strconv.FormatBool(r.base.Stateless))
	if request.Previous != "" {
		r.requestDigest = r.requestDigest.with(string(request.Previous), strconv.FormatBool(request.KeepsTools))
	}
	// Options that are not valid JSON get no turn, so their digest does not matter.
	if options, _ := json.Marshal(request.Options); string(options) != "{}" {
		r.requestDigest = r.requestDigest.with(string(options))
	}
	if request.Store != nil {
		store, _ := json.Marshal(request.Store) // It holds only strings, numbers and booleans.
		r.requestDigest = r.requestDigest.with(string(store))
	}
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
		ended, sent, err := r.relay(ctx, follower{known: earlier, watcher: watcher, repeats: true})
		// The try before this one may have hung up, and its cancel may have arrived only now. If that turn did
		// nothing, this try gets a new one.
		cancelledUnused := err == nil && ended.State == turn.Cancelled && sent == "" && !ended.MayHaveActed()
		if !cancelledUnused || !r.counted() || r.request.Background() {
			return ended, err
		}
	}
	if err := r.checkSchema(ctx); err != nil {
		return turn.Turn{}, err
	}
	if !r.request.Background() {
		if err := r.service.Dispatcher.CheckWorthWaiting(); err != nil {
			return turn.Turn{}, err
		}
	}
	started, watcher, err := r.start(ctx)
	if err != nil {
		return turn.Turn{}, err
	}
	r.dropMessages()
	if r.request.Background() && !r.base.Stateless {
		r.setHint(ctx, r.askedDigest, hint{Turn: started.ID, Unwatched: true})
	}
	ended, _, err := r.relay(ctx, follower{known: started, watcher: watcher})
	return ended, err
}

// dropMessages frees what only starting a turn needs, so that a waiting chat takes little memory.
func (r *run) dropMessages() {
	r.dialogue, r.previous, r.stored.answers = Dialogue{}, nil, nil
	r.request.Messages, r.request.Instructions = nil, ""
	r.request.Scope, r.request.Options = Scope{}, Options{}
	r.base.Tools, r.base.Schema, r.base.Stop = nil, nil, nil
	r.stored.hold.Release()
	if r.request.Release != nil {
		r.request.Release()
	}
}

// relay follows a turn to its end, and returns it with the text that the caller gets for it. It closes the watcher.
func (r *run) relay(ctx context.Context, events follower) (ended turn.Turn, sent string, err error) {
	if _, streams := r.sink.(StreamSink); r.request.Background() && !streams {
		events.watcher.Close()
		r.sink.Started(events.known)
		return events.known, "", nil
	}
	events.dispatcher = r.service.Dispatcher
	ended, sent, err = events.follow(ctx, r.sink)
	switch {
	case err == nil:
		// This comes before the response ends, since the chat's next request can follow at once.
		r.remember(ctx, ended, sent)
	case r.service.stopping(ctx):
		// The turn goes on, so that the caller's retry can join it on another dispatcher.
	case ctx.Err() != nil || errors.Is(err, errCallerGone):
		r.cancelAbandoned(ctx, events.known.ID, sent)
	}
	return ended, sent, err
}

// cancelAbandoned cancels a turn whose caller has hung up, unless a repeat of the request may still want its answer.
func (r *run) cancelAbandoned(ctx context.Context, id turn.ID, sent string) {
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer stop()
	if r.outlivesCaller() || r.retryTookOver(ctx, id) {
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
