package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"os"
	"strings"

	"github.com/turnpike/turnpike/internal/app"
	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/internal/link"
	"github.com/turnpike/turnpike/turn"
)

type agentCommand struct {
	Message      *string  `short:"m" placeholder:"TEXT" help:"The message. Without it, stdin is read."`
	Model        string   `placeholder:"P/M" help:"The model, as provider/model or an alias."`
	Fallback     []string `xor:"fallback" placeholder:"P/M" help:"A model to try if those before it fail. Repeatable."`
	NoFallback   bool     `xor:"fallback" help:"Try no other model, not even the configured fallbacks."`
	Conversation string   `aliases:"session-id" placeholder:"ID" help:"The conversation; also --session-id."`
	Key          string   `placeholder:"K" help:"Makes the command safe to repeat: one key gives one turn."`
	System       string   `placeholder:"TEXT" help:"Added to the system prompt."`
	Image        []string `sep:"none" placeholder:"FILE" help:"A PNG, JPEG, GIF or WebP to send along. Repeatable."`
	Thinking     string   `placeholder:"LEVEL" help:"off, minimal, low, adaptive, medium, high, xhigh or max."`
	Agent        string   `placeholder:"ID" help:"The agent of the config to run as."`
	Timeout      int      `placeholder:"SECONDS" help:"How long an attempt may run."`
	Priority     string   `placeholder:"P" help:"normal, or batch to yield to the account's other turns."`
	User         string   `placeholder:"NAME" help:"The person behind the turn, by whom usage is counted."`
	Fork         turn.ID  `placeholder:"TURN" help:"Start as a copy of another conversation after this turn."`
	Detach       bool     `help:"Print the turn's id and leave it to a running service."`
	Approvals    *bool    `negatable:"" help:"Let tool calls wait for a person. On a terminal this is the default."`

	Functions functionFlags `embed:""`
}

func (c agentCommand) Run(in *invocation) error {
	settings, err := app.LoadSettings()
	if err != nil {
		return err
	}
	request, err := c.request(settings.Limits)
	if err != nil {
		return err
	}
	keys := openKeyboard()
	request.Approvals = *cmp.Or(c.Approvals, new(keys != nil && !c.Detach))
	ctx, err := in.open(link.Options{Settings: settings, Worker: true, Create: true, Detach: c.Detach})
	if err != nil {
		return err
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if c.Detach {
		return c.detach(ctx, in, request)
	}
	// Ctrl-C must not cut the submit short: the turn might be stored, and would never be cancelled.
	accepted, watcher, err := in.link.Stream(context.WithoutCancel(ctx), request)
	if err != nil {
		return c.explainRefusal(ctx, in, request.Key, err)
	}
	defer watcher.Close()
	f := follower{in: in, initial: accepted, cancels: true}
	stopAsking := func() {}
	if request.Approvals && keys != nil {
		f.prompter, stopAsking = startPrompter(ctx, in, accepted.ID, keys)
	}
	finished, err := f.follow(ctx, watcher)
	stopAsking()
	if err != nil {
		in.sayf("The turn is stored. To pick it up, repeat the command with --key %s", shellWord(request.Key))
		return err
	}
	if len(finished.ToolCalls) > 0 {
		in.sayf("Answer the calls with: %s --tools %s --tool-results FILE",
			c.continuation(in.Account, finished.Conversation), shellWord(c.Functions.Tools))
	} else if finished.State == turn.Succeeded && c.Conversation == "" {
		in.sayf("Continue with: %s -m '…'", c.continuation(in.Account, finished.Conversation))
	}
	return outcome(finished)
}

func (c agentCommand) request(limits turn.Limits) (request turn.Request, err error) {
	request = turn.Request{
		Conversation: c.Conversation, Key: cmp.Or(c.Key, rand.Text()), Model: c.Model, Fallbacks: c.Fallback,
		System: c.System, Agent: c.Agent, TimeoutSeconds: c.Timeout, Priority: turn.Priority(c.Priority), User: c.User,
		Fork: c.Fork,
	}
	if c.NoFallback {
		request.Fallbacks = []string{}
	}
	if !c.Detach {
		request.RetrySeconds = new(0) // Someone is waiting, so the turn fails as soon as its whole chain has.
	}
	if request.Think, err = turn.ParseThink(c.Thinking); err != nil {
		return request, err
	}
	if request.Images, err = readImages(c.Image, limits); err != nil {
		return request, err
	}
	if err := c.Functions.addTo(&request, limits); err != nil {
		return request, err
	}
	if c.Message != nil {
		request.Message = *c.Message
	} else if len(request.ToolResults) == 0 {
		if request.Message, err = readMessage(os.Stdin, limits); err != nil {
			return request, err
		}
	}
	if strings.TrimSpace(request.Message) == "" && request.OnlyText() {
		return request, program.Usagef("the message is empty; give one with --message or on stdin")
	}
	return request, request.CheckText()
}

func (c agentCommand) detach(ctx context.Context, in *invocation, request turn.Request) error {
	accepted, err := in.link.Submit(ctx, request)
	if err != nil {
		return c.explainRefusal(ctx, in, request.Key, err)
	}
	if in.JSON {
		in.printJSON(accepted)
	} else {
		in.printf("%s", accepted.ID)
	}
	in.sayf("Follow it with: turnpike watch %s", accepted.ID)
	return nil
}

// explainRefusal adds to the error of a failed submit what to do next. If no model was given or configured, it lists
// the usable ones.
func (c agentCommand) explainRefusal(ctx context.Context, in *invocation, key string, err error) error {
	code := turn.AsRefusal(err).Code
	if code == turn.CodeUnavailable {
		in.sayf("The turn may be stored. To run it only once, repeat the command with --key %s", shellWord(key))
	}
	if code != turn.CodeInvalid || c.Model != "" || c.Agent != "" {
		return err
	}
	catalog, listErr := in.link.Models(ctx)
	if listErr != nil || catalog.Default != "" {
		return err
	}
	var usable []string
	for _, model := range catalog.Models {
		if model.Offered && model.Alias != "" {
			usable = append(usable, model.Ref+" (or "+model.Alias+")")
		} else if model.Offered {
			usable = append(usable, model.Ref)
		}
	}
	if len(usable) == 0 {
		return program.Usagef("no model is given or configured, and no worker offers one; run `turnpike doctor`")
	}
	return program.Usagef("no model is given; pass --model, or set agents.defaults.model in the config. "+
		"Usable now:\n  %s",
		strings.Join(usable, "\n  "))
}

// continuation returns the command line that continues the conversation with the same choices.
func (c agentCommand) continuation(account, conversation string) string {
	command := "turnpike agent"
	for _, flag := range []struct{ name, value string }{
		{"account", account}, {"agent", c.Agent}, {"model", c.Model}, {"conversation", conversation},
		{"priority", c.Priority}, {"user", c.User},
	} {
		if flag.value != "" {
			command += " --" + flag.name + " " + shellWord(flag.value)
		}
	}
	for _, fallback := range c.Fallback {
		command += " --fallback " + shellWord(fallback)
	}
	if c.NoFallback {
		command += " --no-fallback"
	}
	return command
}
