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
	query.State, query.Brief, query.Limit = turn.Failed, true, turn.MaxPageTurns
	var failures []turn.Turn
	for failure, err := range c.All(ctx, query) {
		if err != nil {
			return nil, err
		}
		failures = append(failures, failure)
	}
	return failures, nil
}

// ReplayAll replays turns in the order in which their originals were accepted, as replay says apart from its ID.
func (c *Client) ReplayAll(ctx context.Context, turns []turn.Turn, replay turn.Replay) iter.Seq[ReplayStep] {
	ordered := slices.SortedFunc(slices.Values(turns), func(a, b turn.Turn) int { return cmp.Compare(a.Order, b.Order) })
	return func(yield func(ReplayStep) bool) {
		for _, original := range ordered {
			replay.ID = original.ID
			replayed, err := c.Replay(ctx, replay)
			if !yield(ReplayStep{Original: original, Replayed: replayed, Err: err}) || ctx.Err() != nil {
				return
			}
		}
	}
}
