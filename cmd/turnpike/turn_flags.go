package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/turnpike/turnpike/internal/app"
	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/internal/link"
	"github.com/turnpike/turnpike/turn"
)

// turnFlags are the flags that agent and chat share.
type turnFlags struct {
	Model        string   `placeholder:"P/M" help:"The model, as provider/model or an alias."`
	Fallback     []string `xor:"fallback" placeholder:"P/M" help:"A model to try if those before it fail. Repeatable."`
	NoFallback   bool     `xor:"fallback" help:"Try no other model, not even the configured fallbacks."`
	Conversation string   `aliases:"session-id" placeholder:"ID" help:"The conversation; also --session-id."`
	Continue     bool     `short:"c" xor:"start" help:"Continue the latest conversation, with its model and agent."`
	Fork         turnRef  `xor:"start" placeholder:"TURN" help:"Start as a copy of another conversation at this turn."`
	System       string   `placeholder:"TEXT" help:"Added to the system prompt."`
	Image        []string `sep:"none" placeholder:"FILE" help:"A PNG, JPEG, GIF or WebP to send along. Repeatable."`
	File         []string `sep:"none" placeholder:"FILE" help:"A PDF or a text file to send along. Repeatable."`
	Thinking     string   `placeholder:"LEVEL" help:"off, minimal, low, adaptive, medium, high, xhigh or max."`
	Agent        string   `placeholder:"ID" help:"The agent of the config to run as."`
	Channel      string   `placeholder:"NAME" help:"Where the chat takes place, for reset policies and plugins."`
	Timeout      int      `placeholder:"SECONDS" help:"How long an attempt may run."`
	Priority     string   `placeholder:"P" help:"normal, or batch to yield to the account's other turns."`
	User         string   `placeholder:"NAME" help:"The person behind the turn, by whom usage is counted."`
	Approvals    *bool    `negatable:"" help:"Let tool calls wait for a person. On a terminal this is the default."`
}

// request returns what the flags ask for, but for the parts that open adds. canAsk says that someone is at a terminal.
func (f turnFlags) request(limits turn.Limits, canAsk bool) (request turn.Request, err error) {
	request = turn.Request{
		Conversation: f.Conversation, Model: f.Model, Fallbacks: f.Fallback, System: f.System, Agent: f.Agent,
		Channel: f.Channel, TimeoutSeconds: f.Timeout, Priority: turn.Priority(f.Priority), User: f.User,
		Approvals:    *cmp.Or(f.Approvals, &canAsk),
		RetrySeconds: new(0), // Someone is waiting, so the turn fails as soon as its whole chain has.
	}
	if f.NoFallback {
		request.Fallbacks = []string{}
	}
	if f.Fork != "" {
		if err := f.Fork.check(); err != nil {
			return request, err
		}
	}
	if request.Think, err = turn.ParseThink(f.Thinking); err != nil {
		return request, err
	}
	if request.Images, err = readImages(f.Image, limits); err != nil {
		return request, err
	}
	request.Files, err = readFiles(f.File, limits)
	return request, err
}

// open connects for running turns, and adds to the request what --fork and --continue take from the store.
func (f turnFlags) open(in *invocation, options link.Options, request *turn.Request) (context.Context, error) {
	options.Worker, options.Create = true, !f.Continue && f.Fork == ""
	ctx, err := in.open(options)
	switch {
	case f.Continue && errors.Is(err, app.ErrNoStore):
		err = errNothingToContinue
	case err != nil:
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case f.Continue:
		err = in.continueLatest(ctx, request)
	case f.Fork != "":
		request.Fork, err = in.resolve(ctx, f.Fork)
	}
	return ctx, err
}

var errNothingToContinue = program.Usagef("there is no conversation to continue; leave out --continue to start one")

// continuation returns the command line that continues a request's conversation with the same choices.
func continuation(command, account string, request turn.Request) string {
	line := "turnpike " + command
	for _, flag := range []struct{ name, value string }{
		{"account", account}, {"agent", request.Agent}, {"model", request.Model},
		{"conversation", request.ConversationName()}, {"channel", request.Channel},
		{"priority", string(request.Priority)}, {"user", request.User},
		{"thinking", string(request.Think)}, {"system", request.System},
	} {
		if flag.value != "" {
			line += " --" + flag.name + " " + shellWord(flag.value)
		}
	}
	for _, fallback := range request.Fallbacks {
		line += " --fallback " + shellWord(fallback)
	}
	if request.Fallbacks != nil && len(request.Fallbacks) == 0 {
		line += " --no-fallback"
	}
	return line
}
