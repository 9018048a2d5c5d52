package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/turnpike/turnpike/client"
	"github.com/turnpike/turnpike/internal/app"
	"github.com/turnpike/turnpike/turn"
)

type conversationArg struct {
	Conversation string `arg:"" help:"The conversation's id."`
}

type resetCommand struct{ conversationArg }

func (c resetCommand) Run(in *invocation) error {
	return c.change(in, (*client.Client).Reset, "Reset %q; its next turn starts blank.")
}

type forgetCommand struct{ conversationArg }

func (c forgetCommand) Run(in *invocation) error {
	return c.change(in, (*client.Client).Forget, "Forgot %q.")
}

// change queues a reset or a forget, and waits for it behind the conversation's earlier turns.
func (c conversationArg) change(in *invocation, queue func(*client.Client, context.Context, string) (turn.Turn, error), done string) error {
	// Turns may wait ahead of it, and a worker's disk may hold its sessions.
	ctx, err := in.open(app.LinkOptions{Worker: true})
	if err != nil {
		return err
	}
	queued, err := queue(in.link.Client, ctx, c.Conversation)
	if err != nil {
		return err
	}
	finished, err := in.await(ctx, queued)
	if err != nil {
		return err
	}
	if in.JSON {
		in.printJSON(finished)
	} else if finished.State == turn.Succeeded {
		in.printf(done, c.Conversation)
	}
	if finished.State != turn.Succeeded {
		return fmt.Errorf("%q is unchanged: %s; run this again", c.Conversation, cmp.Or(describeFailure(finished.Error), string(finished.State)))
	}
	return nil
}
