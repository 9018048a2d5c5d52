package chat

import (
	"context"
	"slices"
	"time"

	"github.com/turnpike/turnpike/internal/watch"
	"github.com/turnpike/turnpike/turn"
)

// maxUnanswered bounds the lookups for a request that ends in many user messages.
const maxUnanswered = 8

// A match is a point in the request's messages at which a stored conversation may end.
type match struct {
	key digest
	// fresh is how many of the fresh messages lie before the point.
	fresh int
	hint  hint
}

// candidates returns the points to look up, best first:
//
//  1. After each fresh message but the last, newest first. A turn may have acted on it and given no answer.
//  2. After the assistant's last message. This is the usual match, and the first for a request with one new message.
//  3. After the last message, in case the very same messages were asked before and got no answer.
func (r *run) candidates() []match {
	var points []match
	if len(r.request.Dialogue.past) > 0 {
		points = append(points, match{key: r.pastDigest})
	}
	key := r.pastDigest
	count := len(r.request.Dialogue.fresh)
	for index, next := range r.request.Dialogue.fresh[:count-1] {
		key = key.after(next)
		if count-index-1 <= maxUnanswered {
			points = append(points, match{key: key, fresh: index + 1})
		}
	}
	slices.Reverse(points)
	return append(points, match{key: r.askedDigest, fresh: count})
}

// start extends the conversation that the messages lead to. If there is none, or it has gone on since, as after an
// edit or a regenerate, it seeds a new one. A seed carries a warning at each point where a turn was left unfinished.
func (r *run) start(ctx context.Context) (turn.Turn, *watch.Watcher, error) {
	seed := r.request.Dialogue
	if r.base.Stateless {
		return r.seed(ctx, seed)
	}
	for _, point := range r.candidates() {
		var err error
		if point.hint, err = r.hint(ctx, point.key); err != nil {
			r.service.Log.Warn().Err(err).Msg("could not look up a chat, so it gets a new conversation")
			break
		}
		if point.hint.Unfinished {
			seed = seed.withWarning(point.fresh)
			r.resent = point.key == r.askedDigest
		}
		extension := r.request.Dialogue
		if point.fresh < len(extension.fresh) {
			extension.told = point.fresh
		}
		if point.hint.Conversation == "" || r.wouldBeCut(point.hint) || r.tooLongToRetell(extension) {
			continue
		}
		request, err := extension.extend(r.base)
		if err != nil {
			return turn.Turn{}, nil, err
		}
		request.Conversation = point.hint.Conversation
		request.After = point.hint.Turn
		started, watcher, err := r.store(ctx, request)
		if !refusedWith(err, turn.CodeConflict, turn.CodeNotFound) {
			r.extended = &point
			return started, watcher, err
		}
	}
	return r.seed(ctx, seed)
}

func (r *run) seed(ctx context.Context, whole Dialogue) (turn.Turn, *watch.Watcher, error) {
	request, omitted, err := whole.seed(r.base, r.service.Limits)
	if err != nil {
		return turn.Turn{}, nil, err
	}
	if omitted > 0 {
		r.sink.OmittedImages(omitted)
	}
	return r.store(ctx, request)
}

// tooLongToRetell reports whether the worker might cut the messages that the extension leaves for it to repeat.
func (r *run) tooLongToRetell(extension Dialogue) bool {
	return r.overflowsPrelude(extension.fresh[:extension.told])
}

func (r *run) overflowsPrelude(messages []Message) bool {
	// Half the prelude is left for its own wording, beyond the tags around each message.
	const tagChars = 40
	size := 0
	for _, next := range messages {
		size += tagChars + len(next.Text)
	}
	return size > r.service.Limits.PreludeChars/2
}

// wouldBeCut reports whether extending a conversation would leave the model knowing less than the messages say. That
// is so if a reset policy falls due. It can also be so if the model has no session, since it then gets a prelude,
// which has no images and a size limit.
func (r *run) wouldBeCut(last hint) bool {
	if r.service.Dispatcher.Config().Reset.Expired(r.base.Channel, last.At, time.Now().Add(storeTimeout)) {
		return true
	}
	if last.Session && last.Model == r.base.Model {
		return false
	}
	return r.overflowsPrelude(r.request.Dialogue.past) || len(r.request.Dialogue.pastImages()) > 0
}

// store submits the turn, having first recorded what lets a repeat of the request find it.
func (r *run) store(ctx context.Context, request turn.Request) (turn.Turn, *watch.Watcher, error) {
	account := r.request.Account
	if r.keyed() {
		// A turn's id holds its conversation, which a repeat cannot work out from its messages. A hint would not do
		// for this record, since a lost one would run the turn twice.
		if err := r.service.Dispatcher.NoteKey(ctx, account, request); err != nil {
			return turn.Turn{}, nil, err
		}
	}
	r.expectRetry(ctx, request.ID(account))
	return r.service.Dispatcher.Stream(ctx, account, request)
}

func refusedWith(err error, codes ...turn.Code) bool {
	return err != nil && slices.Contains(codes, turn.AsRefusal(err).Code)
}
