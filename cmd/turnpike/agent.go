package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"os"
	"strings"

	"github.com/turnpike/turnpike/client"
	"github.com/turnpike/turnpike/internal/app"
	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/internal/link"
	"github.com/turnpike/turnpike/turn"
)

type agentCommand struct {
	Words   []string `arg:"" optional:"" name:"message" help:"The message. Without one, stdin is read."`
	Message *string  `short:"m" placeholder:"TEXT" help:"The message, which here may start with a hyphen."`
	turnFlags
	Key    string `placeholder:"K" help:"Makes the command safe to repeat: one key gives one turn."`
	Detach bool   `help:"Print the turn's id and leave it to a running service."`

	Functions functionFlags `embed:""`
}

func (c agentCommand) Run(in *invocation) error {
	settings, err := app.LoadSettings()
	if err != nil {
		return err
	}
	keys := openKeyboard()
	request, err := c.request(settings.Limits, keys != nil && !c.Detach)
	if err != nil {
		return err
	}
	ctx, err := c.open(in, link.Options{Settings: settings, Detach: c.Detach}, &request)
	if err != nil {
		return err
	}
	if c.Detach {
		return c.detach(ctx, in, request)
	}
	// Ctrl-C must not cut the submit short: the turn might be stored, and would never be cancelled.
	accepted, watcher, err := in.link.Stream(context.WithoutCancel(ctx), request)
	if err != nil {
		return c.explainRefusal(ctx, in, request, err)
	}
	f := follower{in: in, initial: accepted, cancels: true}
	finished, err := f.attend(ctx, watcher, request, keys)
	if err != nil {
		in.sayf("The turn is stored. To pick it up, repeat the command with %s", c.repeatFlags(request))
		return err
	}
	if len(finished.ToolCalls) > 0 {
		in.sayf("Answer the calls with: %s --tools %s --tool-results FILE",
			continuation("agent", in.Account, request), shellWord(c.Functions.Tools))
	} else if finished.State == turn.Succeeded && request.Conversation == "" {
		in.sayf("Continue with: %s -m '…'", continuation("agent", in.Account, request))
	}
	return outcome(finished)
}

// attend is follow for a turn that this command sent. It asks about approvals at keys, and closes the watcher.
func (f *follower) attend(
	ctx context.Context, watcher *client.Watcher, request turn.Request, keys *keyboard,
) (turn.Turn, error) {
	defer watcher.Close()
	if request.Approvals && keys != nil {
		var stopAsking func()
		f.prompter, stopAsking = startPrompter(ctx, f.in, f.initial.ID, keys)
		defer stopAsking()
	}
	return f.follow(ctx, watcher)
}

func (c agentCommand) request(limits turn.Limits, canAsk bool) (turn.Request, error) {
	request, err := c.turnFlags.request(limits, canAsk)
	if err != nil {
		return request, err
	}
	request.Key = cmp.Or(c.Key, rand.Text())
	if c.Detach {
		request.RetrySeconds = nil
	}
	if err := c.Functions.addTo(&request, limits); err != nil {
		return request, err
	}
	switch {
	case c.Message != nil && len(c.Words) > 0:
		return request, program.Usagef("%.40q is a second message beside --message; put the whole message in quotes",
			strings.Join(c.Words, " "))
	case c.Message != nil:
		request.Message = *c.Message
	case len(c.Words) > 0:
		request.Message = strings.Join(c.Words, " ")
	case len(request.ToolResults) == 0:
		if request.Message, err = readMessage(os.Stdin, limits); err != nil {
			return request, err
		}
	}
	if strings.TrimSpace(request.Message) == "" && request.OnlyText() {
		return request, program.Usagef(
			"the message is empty; give one as an argument or on stdin, or run `turnpike chat`")
	}
	return request, request.CheckText()
}

func (c agentCommand) detach(ctx context.Context, in *invocation, request turn.Request) error {
	accepted, err := in.link.Submit(ctx, request)
	if err != nil {
		return c.explainRefusal(ctx, in, request, err)
	}
	if in.JSON {
		in.printJSON(accepted)
	} else {
		in.printf("%s", accepted.ID)
	}
	in.sayf("Follow it with: turnpike watch %s", accepted.ID)
	return nil
}

// repeatFlags returns the flags with which the same command gives the same turn.
func (c agentCommand) repeatFlags(request turn.Request) string {
	flags := "--key " + shellWord(request.Key)
	if c.Continue && c.Conversation == "" { // Another conversation may be the latest by then.
		flags += " --conversation " + shellWord(request.Conversation)
	}
	return flags
}

// explainRefusal adds to the error of a failed submit what to do next.
func (c agentCommand) explainRefusal(ctx context.Context, in *invocation, request turn.Request, err error) error {
	code := turn.AsRefusal(err).Code
	if code == turn.CodeUnavailable {
		in.sayf("The turn may be stored. To run it only once, repeat the command with %s", c.repeatFlags(request))
	}
	if code != turn.CodeInvalid {
		return err
	}
	return cmp.Or(in.checkModelChosen(ctx, request, "pass --model"), err)
}
