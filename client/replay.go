package client

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/turnpike/turnpike/turn"
)

// ReplayStep is what became of one turn in a bulk replay.
type ReplayStep struct {
	Original turn.Turn
	turn.Replayed
	// Err is why this turn could not be replayed. The others still are.
	Err error
}

// Failures returns the failed turns that match query, without their text.
func (c *Client) Failures(ctx context.Context, query turn.Query) ([]turn.Turn, error) {
	query.State = turn.Failed
	query.OmitText = true
	query.Limit = turn.MaxPageTurns
	var failures []turn.Turn
	for failure, err := range c.All(ctx, query) {
		if err != nil {
			return nil, err
		}
		failures = append(failures, failure)
	}
	return failures, nil
}

// ReplayAll replays turns in the order in which they were first accepted, and yields what became of each. replay holds
// the options for all of them; its ID is ignored.
func (c *Client) ReplayAll(ctx context.Context, turns []turn.Turn, replay turn.Replay) iter.Seq[ReplayStep] {
	byOrder := func(a, b turn.Turn) int { return cmp.Compare(a.Order, b.Order) }
	ordered := slices.SortedFunc(slices.Values(turns), byOrder)
	return func(yield func(ReplayStep) bool) {
		for _, original := range ordered {
			replay.ID = original.ID
			replayed, err := c.Replay(ctx, replay)
			step := ReplayStep{Original: original, Replayed: replayed, Err: err}
			if !yield(step) || ctx.Err() != nil {
				return
			}
		}
	}
}
