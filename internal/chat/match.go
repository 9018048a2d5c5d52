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
	if len(r.dialogue.past) > 0 {
		points = append(points, match{key: r.pastDigest})
	}
	key := r.pastDigest
	count := len(r.dialogue.fresh)
	for index, next := range r.dialogue.fresh[:count-1] {
		key = key.after(next)
		if count-index-1 <= maxUnanswered {
			points = append(points, match{key: key, fresh: index + 1})
		}
	}
	slices.Reverse(points)
	return append(points, match{key: r.askedDigest, fresh: count})
}

// start extends the conversation that the messages lead to. If that has gone on since, as after an edit or a
// regenerate, it forks the conversation at that point. Failing both, it seeds a new one. A fork and a seed carry a
// warning at each point where a turn was left unfinished.
func (r *run) start(ctx context.Context) (turn.Turn, *watch.Watcher, error) {
	if r.base.Stateless {
		return r.seed(ctx, nil)
	}
	var unfinished []int
	var forkAt *match
	for _, point := range r.candidates() {
		var err error
		if point.hint, err = r.hintAt(ctx, point); err != nil {
			r.service.Log.Warn().Err(err).Msg("could not look up a chat, so it gets a new conversation")
			break
		}
		if point.hint.Unfinished {
			unfinished = append(unfinished, point.fresh)
			r.resent = point.key == r.askedDigest
		}
		extension := r.dialogue
		if point.fresh < len(extension.fresh) {
			extension.told = point.fresh
		}
		if point.hint.Conversation == "" || r.wouldBeCut(point.hint) || r.tooLongToRetell(extension) {
			continue
		}
		if point.fresh == 0 && point.hint.Answer != "" && !point.hint.Unfinished {
			forkAt = &point
		}
		request, err := extension.extend(r.base)
		if err != nil {
			return turn.Turn{}, nil, err
		}
		request.Conversation = point.hint.Conversation
		request.After = point.hint.Turn
		request.WholeHistory = r.outgrowsPrelude(point.hint)
		started, watcher, err := r.store(ctx, request)
		// The results fit the calls in the messages, so if they are refused, the conversation holds something else.
		callsDiffer := len(request.ToolResults) > 0 && refusedWith(err, turn.CodeInvalid)
		if !callsDiffer && !refusedWith(err, turn.CodeConflict, turn.CodeNotFound) {
			r.extended = &point
			return started, watcher, err
		}
	}
	if forkAt != nil {
		return r.fork(ctx, *forkAt, unfinished)
	}
	return r.seed(ctx, unfinished)
}

// hintAt returns the hint of a point. The answer of the request's Previous needs none to be found, but may have one
// that leads to a later turn which failed.
func (r *run) hintAt(ctx context.Context, point match) (hint, error) {
	found, err := r.hint(ctx, point.key)
	if found.Conversation == "" && point.fresh == 0 && r.previousHint.Turn != "" {
		return r.previousHint, nil
	}
	return found, err
}

// fork falls back on a seed if the fork is refused, or would know less than the messages say.
func (r *run) fork(ctx context.Context, at match, unfinished []int) (turn.Turn, *watch.Watcher, error) {
	at.hint.Session = at.hint.Session && at.hint.Portable
	// For a model that takes the whole history, a seed tells as much as a fork, and is quicker to make.
	if r.outgrowsPrelude(at.hint) {
		return r.seed(ctx, unfinished)
	}
	request, err := r.dialogue.withWarnings(unfinished).extend(r.base)
	if err != nil {
		return turn.Turn{}, nil, err
	}
	request.Fork = at.hint.Answer
	started, watcher, err := r.store(ctx, request)
	if refusedWith(err, turn.CodeConflict, turn.CodeNotFound, turn.CodeTooLarge, turn.CodeInvalid) {
		return r.seed(ctx, unfinished)
	}
	r.extended, r.forked = &at, true
	return started, watcher, err
}

func (r *run) seed(ctx context.Context, unfinished []int) (turn.Turn, *watch.Watcher, error) {
	if err := r.recall(ctx); err != nil {
		return turn.Turn{}, nil, err
	}
	request, omitted, err := r.dialogue.withWarnings(unfinished).seed(r.base, r.service.Limits)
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
	var retold extent
	for _, next := range extension.fresh[:extension.told] {
		next.Files = nil // The extension brings these again.
		retold = retold.plus(next)
	}
	return retold.overflows(r.service.Limits.PreludeChars)
}

// wouldBeCut reports whether extending a conversation would leave the model knowing less than the messages say. That
// is so if a reset policy falls due. It can also be so if the model has no session, since the worker then tells it
// the past, up to a size limit and without images.
func (r *run) wouldBeCut(last hint) bool {
	// No policy resets a conversation between a call and its result.
	bringsResults := len(r.dialogue.fresh) > 0 && len(r.dialogue.fresh[0].Results) > 0
	resets := r.service.Dispatcher.Config().Reset
	if !bringsResults && resets.Expired(r.base.Channel, last.At, time.Now().Add(storeTimeout)) {
		return true
	}
	return r.outgrowsPrelude(last) && !r.fitsHistory()
}

// outgrowsPrelude reports whether the model has no session with the past, and a prelude could not hold that.
func (r *run) outgrowsPrelude(last hint) bool {
	hasSession := last.Session && last.Model == r.base.Model
	return !hasSession && !r.fitsPrelude()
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
