package main

import (
	"context"
	"strings"

	"github.com/turnpike/turnpike/client"
	"github.com/turnpike/turnpike/turn"
)

// follower shows one turn as it runs: the answer on stdout, and all else on stderr.
type follower struct {
	in *invocation
	// subject is the turn as it stood before the watching began.
	subject turn.Turn
	// cancels says that Ctrl-C or a closed stdout ends the turn, and not only the watching.
	cancels bool

	printer  turn.Printer
	attempts int // how many attempts have been seen to start
	failures int // how many attempts' errors have been shown
}

func (f *follower) follow(ctx context.Context, watcher *client.Watcher) (turn.Turn, error) {
	defer f.in.endAnswer()
	for cancelled := false; ; {
		if !cancelled && (ctx.Err() != nil || f.in.broken()) {
			if !f.cancels {
				return turn.Turn{}, context.Canceled
			}
			if ctx.Err() != nil {
				f.in.sayf("Cancelling; Ctrl-C again leaves at once.")
			}
			ctx, cancelled = context.WithoutCancel(ctx), true
			if _, err := f.in.link.Cancel(ctx, f.subject.ID); err != nil {
				return turn.Turn{}, err
			}
		}
		event, err := watcher.Next(ctx)
		switch {
		case err != nil && ctx.Err() == nil:
			return turn.Turn{}, err
		case err != nil:
		case event.Type == turn.EventDone:
			f.printAnswer(event)
			f.finish(*event.Turn)
			return *event.Turn, nil
		default:
			f.printAnswer(event)
			f.sayProgress(ctx, event)
		}
	}
}

func (f *follower) printAnswer(event turn.Event) {
	if f.in.JSON {
		return
	}
	text, voided := f.printer.Print(event)
	if voided {
		f.in.answer("\n")
		f.in.sayf("The text above is void; the answer starts again.")
	}
	f.in.answer(text)
}

func (f *follower) sayProgress(ctx context.Context, event turn.Event) {
	switch {
	case event.Type == turn.EventStatus && event.Text != "":
		f.in.sayf("[%s]", oneLine(event.Text))
	case event.Type == turn.EventAttempt:
		if f.attempts++; f.attempts > 1 || event.Model != f.subject.Model || len(f.subject.Attempts) > 0 {
			// The event does not say why the attempt before it ended. If this call fails, finish still will.
			if current, err := f.in.link.Get(ctx, f.subject.ID); err == nil && len(current.Attempts) > 0 {
				f.sayFailures(current.Attempts[:len(current.Attempts)-1])
			}
		}
		f.in.sayf("[%s on %s]", oneLine(event.Model), oneLine(event.Worker))
	case event.Type == turn.EventTool && event.Tool != nil && event.Tool.Status != turn.ToolCompleted:
		f.in.sayf("[tool %s %s]", oneLine(event.Tool.Name), event.Tool.Status)
	}
}

func (f *follower) sayFailures(attempts []turn.Attempt) {
	for ; f.failures < len(attempts); f.failures++ {
		if attempt := attempts[f.failures]; attempt.Error != nil {
			f.in.sayf("[%s]", oneLine(describeAttempt(attempt)))
		}
	}
}

func (f *follower) finish(finished turn.Turn) {
	if f.in.JSON {
		f.in.printJSON(finished)
	}
	if finished.Session != nil && finished.Session.Reason != "" {
		f.in.sayf("[new session: %s]", finished.Session.Reason)
	}
	switch finished.State {
	case turn.Failed:
		f.in.sayf("The turn failed: %s", describeFailure(finished.Error))
		if replay := "turnpike replay " + string(finished.ID); !strings.Contains(describeFailure(finished.Error), replay) {
			f.in.sayf("Run it again with: %s", replay)
		}
	case turn.Cancelled:
		f.in.sayf("The turn was cancelled.")
	default:
		f.sayFailures(finished.Attempts)
	}
}

// outcome is the error of a command whose turn has been shown.
func outcome(finished turn.Turn) error {
	if finished.State != turn.Succeeded {
		return errReported
	}
	return nil
}
