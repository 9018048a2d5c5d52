package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"

	"github.com/turnpike/turnpike/client"
	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/internal/link"
	"github.com/turnpike/turnpike/turn"
)

type conversationArg struct {
	Conversation string `arg:"" help:"The conversation's id."`
	Key          string `placeholder:"K" help:"Makes the command safe to repeat: the same key acts only once."`
}

// controlCall is the client's call for a reset or a forget.
type controlCall func(api *client.Client, ctx context.Context, conversation, key string) (turn.Turn, error)

type resetCommand struct{ conversationArg }

func (c resetCommand) Run(in *invocation) error {
	return c.change(in, (*client.Client).ResetWithKey, "Reset %q; its next turn starts blank.")
}

type forgetCommand struct{ conversationArg }

func (c forgetCommand) Run(in *invocation) error {
	return c.change(in, (*client.Client).ForgetWithKey, "Forgot %q.")
}

// checkAccount refuses a conversation that only another account has. `turnpike turns` lists every account, so a name
// copied from it may be another's, and the command would report success and leave that conversation untouched.
func (c conversationArg) checkAccount(ctx context.Context, in *invocation) error {
	own := cmp.Or(in.Account, turn.Operator)
	other := ""
	query := turn.Query{Account: cmp.Or(in.Account, turn.EveryAccount), Conversation: c.Conversation, OmitText: true}
	for found, err := range in.link.All(ctx, query) {
		if err != nil || found.Account == own {
			return err
		}
		other = found.Account
	}
	if other != "" {
		return inOtherAccount(c.Conversation, other)
	}
	in.sayf("The account %s has no turns in %q.", own, c.Conversation)
	return nil
}

func inOtherAccount(conversation, account string) error {
	return program.Usagef("%q is a conversation of the account %s; add --account %[2]s", conversation, account)
}

// change queues a reset or a forget, and waits for it behind the conversation's earlier turns.
func (c conversationArg) change(in *invocation, queue controlCall, done string) error {
	if c.Conversation == "" {
		return program.Usagef("name the conversation")
	}
	// This needs a worker, because earlier turns may have to run first, and a worker's disk may hold the conversation's
	// sessions.
	ctx, err := in.open(link.Options{Worker: true})
	if err != nil {
		return err
	}
	if err := c.checkAccount(ctx, in); err != nil {
		return err
	}
	key := cmp.Or(c.Key, rand.Text())
	finished, err := queue(in.link.Client, ctx, c.Conversation, key)
	if err == nil {
		finished, err = in.await(ctx, finished)
	}
	if err != nil {
		if turn.AsRefusal(err).Code == turn.CodeUnavailable {
			in.sayf("It may be stored. To spare newer turns, repeat the command with --key %s", shellWord(key))
		}
		return err
	}
	if in.JSON {
		in.printJSON(finished)
	} else if finished.State == turn.Succeeded {
		in.printf(done, c.Conversation)
	}
	if finished.State != turn.Succeeded {
		cause := cmp.Or(describeFailure(finished.Error), string(finished.State))
		return fmt.Errorf("%q is unchanged: %s; run this again, with a new key or none", c.Conversation, cause)
	}
	return nil
}
