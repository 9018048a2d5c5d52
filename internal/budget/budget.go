// Package budget bounds the memory that calls take for large bodies and replies. A call waits for room before it reads
// one, and no account can take all the room.
package budget

import (
	"context"
	"sync"
	"time"

	"github.com/turnpike/turnpike/turn"
)

const (
	// FreeBytes is the size up to which nothing is counted. The caps on connections and calls bound those.
	FreeBytes = 32 << 10
	// Sizes up to mediumBytes have a pool of their own, so that they never wait behind the large ones.
	mediumBytes = 4 << 20
	// mostBytes is the most that one call counts as. It leaves room for another account's request full of images.
	mostBytes   = 100 << 20
	longestWait = 2 * time.Minute
)

// Budget is room for one kind of data. It counts bytes as they travel; decoding them takes a few times as much.
type Budget struct{ medium, large *pool }

// The budgets belong to the process, as its memory does. A call that needs several takes them in this order.
var (
	// Bodies is for requests, from their first byte until they are stored.
	Bodies = New()
	// Arrays is for the decoded items of a request's arrays, which can be far larger than their JSON.
	Arrays = New()
	// Copies is for what a fork copies, until it is stored.
	Copies = New()
	// Replies is for what is read from the store, until it has been sent.
	Replies = New()
	// Reads is for watchers' reads of the store, so that their answers cannot flood the connection to NATS.
	Reads = New()
)

// New returns a budget of which nothing is held.
func New() *Budget { return &Budget{medium: newPool(48<<20, 16<<20), large: newPool(128<<20, 48<<20)} }

// Hold is the room that one call has in a budget. It starts with none.
type Hold struct {
	Budget  *Budget
	Account string
	// BeforeWait, if set, is told how many of the account's calls wait already, and may refuse to let this one.
	BeforeWait func(waiting int) error

	mutex    sync.Mutex
	pool     *pool
	bytes    int64
	released bool
}

// Cover waits until the hold has at least this many bytes.
func (h *Hold) Cover(ctx context.Context, bytes int64) error {
	bytes = min(bytes, mostBytes)
	if bytes <= FreeBytes {
		return nil
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if bytes <= h.bytes || h.released {
		return nil
	}
	from := h.Budget.large
	if bytes <= mediumBytes {
		from = h.Budget.medium
	}
	if from == h.pool {
		h.giveBack() // Calls that kept their bytes while they waited for more could wait for each other.
	}
	ctx, cancel := context.WithTimeout(ctx, longestWait)
	defer cancel()
	if err := from.take(ctx, h.Account, bytes, h.BeforeWait); err != nil {
		return turn.Refuse(turn.CodeUnavailable,
			"this dispatcher has no memory free for another large body or reply; send fewer at once, and try again")
	}
	h.giveBack()
	h.pool = from
	h.bytes = bytes
	ExpectBody(bytes)
	return nil
}

// CoverGrowing is Cover for data that will grow, to a limit, and that the call keeps while it waits. It asks for the
// most that a pool allows at once, since Cover gives back what it has in a pool before it waits there for more.
func (h *Hold) CoverGrowing(ctx context.Context, bytes, limit int64) error {
	if bytes <= mediumBytes {
		return h.Cover(ctx, min(mediumBytes, limit))
	}
	return h.Cover(ctx, limit)
}

// Release gives the room back for good. It may be called again.
func (h *Hold) Release() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.released = true
	h.giveBack()
}

func (h *Hold) giveBack() {
	if h.pool != nil {
		h.pool.give(h.Account, h.bytes)
	}
	h.pool = nil
	h.bytes = 0
}

type replyKey struct{}

// CoverFunc waits for room for this many bytes.
type CoverFunc func(ctx context.Context, bytes int64) error

// WithReply returns a context in which CoverReply calls cover.
func WithReply(ctx context.Context, cover CoverFunc) context.Context {
	return context.WithValue(ctx, replyKey{}, cover)
}

// CoverReply waits until the call of ctx has room for a reply of this size. Outside a call it does nothing.
func CoverReply(ctx context.Context, bytes int) error {
	if bytes <= FreeBytes {
		return nil
	}
	if cover, ok := ctx.Value(replyKey{}).(CoverFunc); ok {
		return cover(ctx, int64(bytes))
	}
	return nil
}

// PageBytes is what a page of a listing counts as.
const PageBytes = 2 << 20
