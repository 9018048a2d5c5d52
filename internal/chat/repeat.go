package chat

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// joinWindow is how long after a turn's end a retry may still join it. A later retry is taken to belong to a newer
// request with the same body, whose first try never arrived.
const joinWindow = 10 * time.Minute

// keyed reports whether a repeat of the request is recognised by its idempotency key.
func (r *run) keyed() bool { return r.request.Key != "" }

// counted reports whether a repeat of the request is recognised by its body and its retry count.
func (r *run) counted() bool { return r.request.Retries != nil && !r.keyed() }

// setKey gives the turn its key and its Record. A keyed turn records a digest of the request. Its stored form
// cannot be compared with a repeat, because the same request may be stored as an extension, a fork or a seed.
func (r *run) setKey() {
	var record Record
	if r.keyed() {
		r.base.Key = "chat-" + turn.Hash(r.request.Key)
		record.Request = r.requestDigest.String()
	} else {
		r.base.Key = rand.Text()
	}
	if r.request.Store != nil {
		record.Stored = new(*r.request.Store)
		record.Stored.Previous, record.Stored.InstructionBytes = r.request.Previous, len(r.request.Instructions)
		record.Scope, record.Chat = r.scopeDigest, r.chatDigest
		record.Extent = r.pastExtent().plus(r.dialogue.fresh...)
	}
	if record != (Record{}) {
		r.base.Metadata, _ = json.Marshal(record) // It holds only strings, numbers and booleans.
	}
}

// earlierTurn returns the turn to relay in place of a new one, if the request repeats another. If the lookup fails, so
// does the request, since going on might run the turn twice.
func (r *run) earlierTurn(ctx context.Context) (earlier turn.Turn, repeats bool, err error) {
	switch {
	case r.keyed():
		earlier, repeats, err = r.turnWithKey(ctx)
	case r.counted() && *r.request.Retries > 0:
		earlier, repeats, err = r.turnOfLastTry(ctx)
	}
	if refusedWith(err, turn.CodeNotFound) {
		return turn.Turn{}, false, nil
	}
	return earlier, repeats, err
}

func (r *run) turnWithKey(ctx context.Context) (turn.Turn, bool, error) {
	earlier, err := r.service.Dispatcher.Find(ctx, r.request.Account, r.base.Key)
	if err != nil {
		return turn.Turn{}, false, err
	}
	if RecordOf(earlier).Request != r.requestDigest.String() {
		return turn.Turn{}, false, turn.Refuse(turn.CodeKeyReused,
			"this Idempotency-Key already names turn %s, which had another body; use a new key", earlier.ID)
	}
	return earlier, true, nil
}

func (r *run) turnOfLastTry(ctx context.Context) (turn.Turn, bool, error) {
	tried, err := r.hint(ctx, r.requestDigest)
	if err != nil || tried.Turn == "" {
		return turn.Turn{}, false, err
	}
	earlier, err := r.service.Dispatcher.Get(ctx, r.request.Account, tried.Turn)
	if err != nil || !joinable(earlier) {
		return turn.Turn{}, false, err
	}
	r.expectRetry(ctx, earlier.ID)
	return earlier, true, nil
}

// joinable reports whether a retry should get this turn rather than a new one. That includes a turn that ended badly
// but may have acted: its retry gets the same error, and runs nothing.
func joinable(earlier turn.Turn) bool {
	if !earlier.State.Finished() {
		return true
	}
	recent := time.Since(earlier.FinishedAt) < joinWindow
	return recent && (earlier.State == turn.Succeeded || earlier.MayHaveActed())
}

// expectRetry lets an SDK's next try find the turn that this one waits for.
func (r *run) expectRetry(ctx context.Context, id turn.ID) {
	if r.counted() {
		r.setHint(ctx, r.requestDigest, hint{Turn: id, Retries: *r.request.Retries})
	}
}

// retryTookOver reports whether a later try waits for the turn, as when a proxy is slow to drop the first connection.
func (r *run) retryTookOver(ctx context.Context, id turn.ID) bool {
	if !r.counted() {
		return false
	}
	newest, err := r.hint(ctx, r.requestDigest)
	return err == nil && newest.Turn == id && newest.Retries > *r.request.Retries
}
