package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/turnpike/turnpike/internal/app"
	"github.com/turnpike/turnpike/internal/link"
	"github.com/turnpike/turnpike/turn"
)

type chatCommand struct {
	Words []string `arg:"" optional:"" name:"message" help:"The first message."`
	turnFlags
}

// chat is one run of the chat command.
type chat struct {
	in *invocation
	// keys is nil if the messages do not come from a terminal.
	keys *keyboard
	// next is the next turn's request, but for its message and key.
	next turn.Request
	// place is the model and worker that answered last.
	place string
	// begun says that a turn has been stored.
	begun bool
}

// messageSource returns the next message, or io.EOF.
type messageSource func(ctx context.Context) (string, error)

func (c chatCommand) Run(in *invocation) error {
	settings, err := app.LoadSettings()
	if err != nil {
		return err
	}
	ch := &chat{in: in, keys: openKeyboard()}
	if ch.next, err = c.request(settings.Limits, ch.keys != nil); err != nil {
		return err
	}
	if err := ch.next.CheckText(); err != nil {
		return err
	}
	var lasting context.Context
	if ch.keys != nil {
		var release func()
		lasting, release = in.holdInterrupts()
		defer release()
	}
	ctx, err := c.open(in, link.Options{Settings: settings}, &ch.next)
	if err != nil {
		return err
	}
	ch.next.Conversation = cmp.Or(ch.next.Conversation, turn.Request{Key: rand.Text()}.ConversationName())
	defer func() {
		if ch.begun {
			in.sayf("Continue with: %s", continuation("chat", in.Account, ch.next))
		}
	}()
	first := strings.Join(c.Words, " ")
	if ch.keys != nil {
		return ch.atTerminal(lasting, first)
	}
	if err := in.checkModelChosen(ctx, ch.next, "pass --model"); err != nil {
		return err
	}
	failure, err := ch.converse(ctx, first, linesOf(os.Stdin, settings.Limits))
	return cmp.Or(err, failure)
}

// holdInterrupts keeps Ctrl-C from ending the process until release is called, though it still ends the context that
// open returns. The context returned here ends only when the process is asked to end in another way.
func (in *invocation) holdInterrupts() (_ context.Context, release func()) {
	lasting, stopLasting := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	var stopOpening context.CancelFunc
	in.ctx, stopOpening = signal.NotifyContext(lasting, os.Interrupt)
	return lasting, func() {
		in.ctx = nil
		in.interruptible() // Closing the link may take long, and Ctrl-C twice must cut that short.
		stopOpening()
		stopLasting()
	}
}

func (c *chat) atTerminal(ctx context.Context, first string) error {
	restore, err := c.keys.takeOver()
	if err != nil {
		return err
	}
	defer restore()
	c.in.sayf("Ctrl-C stops an answer, Ctrl-D ends the chat, and /help lists its commands.")
	if err := c.in.checkModelChosen(ctx, c.next, "type /model and its name"); err != nil {
		c.in.sayf("turnpike: %v", err)
	}
	// The person has seen every failure and gone on, so none of them is the command's.
	_, err = c.converse(ctx, first, newEditor(c.keys).read)
	return err
}

// converse handles messages until they end. failure is the first of a message, and err what cut the chat short.
func (c *chat) converse(ctx context.Context, message string, read messageSource) (failure, err error) {
	for err == nil {
		if err = c.handle(ctx, message); errors.Is(err, io.EOF) {
			break
		}
		serverGone := err != nil && !errors.Is(c.in.link.Explain(err), err)
		switch {
		case serverGone || c.in.broken():
			return failure, cmp.Or(err, errReported)
		case ctx.Err() != nil:
			return failure, context.Cause(ctx)
		case err != nil:
			failure = cmp.Or(failure, errors.Join(errReported, c.in.report(err)))
		}
		message, err = read(ctx)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return failure, err
}

// send runs one turn, and returns its outcome.
func (c *chat) send(ctx context.Context, request turn.Request) error {
	request.Key = rand.Text()
	if err := request.CheckText(); err != nil {
		return err
	}
	// Ctrl-C must not cut the submit short: the turn might be stored, and would never be cancelled.
	accepted, watcher, err := c.in.link.Stream(context.WithoutCancel(ctx), request)
	if err != nil {
		return c.explainRefusal(ctx, request, err)
	}
	c.begun = true
	if !request.OnlyText() || request.Fork != "" {
		c.next.Images, c.next.Files, c.next.Fork = nil, nil, "" // These go with the first message only.
	}
	f := follower{in: c.in, initial: accepted, cancels: true, inChat: c.keys != nil, place: c.place}
	finished, err := f.attend(ctx, watcher, request, c.keys)
	c.place = f.place
	c.in.endLine()
	if err != nil {
		c.in.sayf("The turn is stored. To see how it ends, run: turnpike watch %s", accepted.ID)
		return err
	}
	return outcome(finished)
}

func (c *chat) explainRefusal(ctx context.Context, request turn.Request, err error) error {
	code := turn.AsRefusal(err).Code
	if code == turn.CodeUnavailable {
		c.in.sayf("The turn may be stored. Before you send it again, see: turnpike show %s",
			request.ID(cmp.Or(c.in.Account, turn.Operator)))
	}
	if code != turn.CodeInvalid || isCommand(request.Message) {
		return err
	}
	return cmp.Or(c.in.checkModelChosen(ctx, request, "type /model and its name"), err)
}
