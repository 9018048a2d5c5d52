package httpapi

import (
	"bytes"
	"context"
	"crypto/rand"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// retryWindow is how long after a turn's end a counted retry can be meant for it. A later one belongs to a newer
// request with the same body, whose first try never arrived.
const retryWindow = 10 * time.Minute

// setKey names the turn. A keyed turn also records what was asked, because the same request may be stored either as an
// extension or as a seed, and so cannot be compared by its stored form.
func (c *chat) setKey(given string) {
	c.base.Key = rand.Text()
	if c.keyed {
		c.base.Key = "chat-" + turn.Hash(given)
		c.base.Metadata = []byte(`{"chatRequest":"` + c.whole.String() + `"}`)
	}
}

// earlierTurn returns the turn to relay in place of a new one, if the request repeats another.
func (c *chat) earlierTurn() (earlier turn.Turn, repeats bool, err error) {
	switch {
	case c.keyed:
		earlier, err = c.Service.Find(c.ctx, c.account, c.base.Key)
		if err == nil && !bytes.Equal(earlier.Metadata, c.base.Metadata) {
			err = turn.Refuse(turn.CodeKeyReused, "this Idempotency-Key already names turn %s, which had another body; use a new key", earlier.ID)
		}
		repeats = err == nil
	case c.counted && c.retries > 0:
		// If the lookup fails, so does the request: to go on might run the turn twice.
		var tried hint
		if tried, err = c.hint(c.ctx, c.whole); tried.Turn == "" {
			break
		}
		earlier, err = c.Service.Get(c.ctx, c.account, tried.Turn)
		if repeats = err == nil && joinable(earlier); repeats {
			c.expectRetry(earlier.ID)
		}
	}
	if refusedWith(err, turn.CodeNotFound) {
		err = nil
	}
	return earlier, repeats, err
}

// joinable includes a turn that ended badly after running tools: its retry gets the same error and runs nothing.
func joinable(earlier turn.Turn) bool {
	if !earlier.State.Finished() {
		return true
	}
	return time.Since(earlier.FinishedAt) < retryWindow && (earlier.State == turn.Succeeded || toolsRan(earlier))
}

// expectRetry lets an SDK's next try find the turn that this one waits for.
func (c *chat) expectRetry(id turn.ID) {
	if c.counted {
		c.setHint(c.whole, hint{Turn: id, Retries: c.retries})
	}
}

// retryTookOver reports whether a later try waits for the turn, as when a proxy is slow to drop the first connection.
func (c *chat) retryTookOver(ctx context.Context, id turn.ID) bool {
	if !c.counted {
		return false
	}
	newest, err := c.hint(ctx, c.whole)
	return err == nil && newest.Turn == id && newest.Retries > c.retries
}
