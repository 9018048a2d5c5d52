package client

import (
	"context"

	"github.com/turnpike/turnpike/turn"
)

// Decide answers a pending approval, and returns its turn. The operator may call it, and so may the turn's own account
// if the config gives it approve. If another answer came first, or the approval has expired, the call is refused with
// turn.CodeConflict.
func (c *Client) Decide(ctx context.Context, decision turn.Decision) (turn.Turn, error) {
	return call[turn.Turn](ctx, c, turn.CallDecide, decision)
}

// Approve lets the tool call of a pending approval run, once. See Decide.
func (c *Client) Approve(ctx context.Context, id turn.ID, approval string) (turn.Turn, error) {
	return c.Decide(ctx, turn.Decision{ID: id, Approval: approval, Allow: new(true)})
}

// Deny refuses the tool call of a pending approval. The reason, which may be empty, is for the model. See Decide.
func (c *Client) Deny(ctx context.Context, id turn.ID, approval, reason string) (turn.Turn, error) {
	return c.Decide(ctx, turn.Decision{ID: id, Approval: approval, Allow: new(false), Reason: reason})
}
