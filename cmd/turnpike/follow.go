package main

import (
	"context"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/turnpike/turnpike/client"
	"github.com/turnpike/turnpike/turn"
)

// follower shows one turn as it runs: the answer on stdout, and all else on stderr.
type follower struct {
	in *invocation
	// initial is the turn as it stood before the watching began.
	initial turn.Turn
	// cancels says that Ctrl-C or a closed stdout cancels the turn. Otherwise they only end the watching.
	cancels bool
	// prompter, if set, asks about the turn's approvals. Otherwise they are only shown.
	prompter *prompter
	// inChat says that a second Ctrl-C ends only the wait for the cancelled turn, and not the process.
	inChat bool
	// place is the model and worker that were named last. They are named again only after a change or a failure.
	place string

	printer  turn.Printer
	attempts int // how many attempts have been seen to start
	failures int // how many attempts' errors have been shown
	// lastCall is the id of the tool call whose input was shown last.
	lastCall string
}

// follow shows the turn's events until the last, and returns the finished turn.
func (f *follower) follow(ctx context.Context, watcher *client.Watcher) (turn.Turn, error) {
	defer f.in.endAnswer()
	cancelled := false
	for {
		if !cancelled && (ctx.Err() != nil || f.in.broken()) {
			if !f.cancels {
				return turn.Turn{}, context.Canceled
			}
			if ctx.Err() != nil && !f.inChat {
				f.in.sayf("Cancelling; Ctrl-C again leaves at once.")
			}
			// The watching goes on until the turn has ended, so it needs a context that outlives the signal.
			ctx = context.WithoutCancel(ctx)
			cancelled = true
			if _, err := f.in.link.Cancel(ctx, f.initial.ID); err != nil {
				return turn.Turn{}, err
			}
			if f.inChat {
				var stop context.CancelFunc
				ctx, stop = signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
				defer stop()
			}
		}
		event, err := watcher.Next(ctx)
		switch {
		case err != nil && (ctx.Err() == nil || cancelled):
			return turn.Turn{}, err
		case err != nil: // Ctrl-C interrupted the wait, and the next round acts on that.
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
	case event.Type == turn.EventStatus && event.Text != "" && event.Text != turn.WaitingForApproval:
		f.in.sayf("[%s]", oneLine(event.Text))
	case event.Type == turn.EventAttempt:
		f.attempts++
		if f.prompter != nil {
			f.prompter.clear()
		}
		followsAnother := f.attempts > 1 || event.Model != f.initial.Model || len(f.initial.Attempts) > 0
		if followsAnother {
			// The event does not say why the earlier attempts failed, so the turn is fetched. If that fails, finish
			// shows the causes later.
			if current, err := f.in.link.Get(ctx, f.initial.ID); err == nil && len(current.Attempts) > 0 {
				f.sayFailures(current.Attempts[:len(current.Attempts)-1])
			}
		}
		if place := oneLine(event.Model + " on " + event.Worker); followsAnother || place != f.place {
			f.place = place
			f.in.sayf("[%s]", place)
		}
	case event.Type == turn.EventTool && event.Tool != nil:
		f.sayTool(*event.Tool)
	case event.Type == turn.EventApproval && event.Approval != nil:
		f.sayApproval(*event.Approval)
	}
}

func (f *follower) sayTool(call turn.Tool) {
	if call.ID != "" && call.ID == f.lastCall && call.Status != turn.ToolStarted {
		call.Input = ""
	} else if call.Input != "" {
		f.lastCall = call.ID
	}
	f.in.sayf("[%s]%s", describeTool(call), toolTexts(call))
}

func (f *follower) sayApproval(approval turn.Approval) {
	switch {
	case approval.State != turn.ApprovalPending:
		f.in.sayf("[%s]", describeApproval(approval))
	case f.prompter == nil:
		f.in.sayf("[%s]%s\n%s", describeApproval(approval), quoteLines(inputMargin, approval.Input),
			howToAnswer(f.initial.ID, approval))
	}
	if f.prompter != nil {
		f.prompter.note(approval)
	}
}

// sayFailures shows the errors of those attempts that it has not shown before.
func (f *follower) sayFailures(attempts []turn.Attempt) {
	for ; f.failures < len(attempts); f.failures++ {
		attempt := attempts[f.failures]
		if attempt.Error != nil {
			f.in.sayf("[%s]", oneLine(describeAttempt(attempt)))
		}
	}
}

func (f *follower) finish(finished turn.Turn) {
	if f.in.JSON {
		f.in.printJSON(finished)
	} else {
		f.in.printCalls(finished)
	}
	if len(finished.Ignored) > 0 {
		f.in.sayf("[%s ignores: %s]", oneLine(finished.Model), joinOptions(finished.Ignored))
	}
	if finished.StopReason == turn.StopLength {
		f.in.sayf("[the answer reached its limit of tokens]")
	}
	if finished.Session != nil && finished.Session.Reason != "" {
		f.in.sayf("[new session: %s]", finished.Session.Reason)
	}
	switch finished.State {
	case turn.Failed:
		f.in.sayf("The turn failed: %s", describeFailure(finished.Error))
		replay := "turnpike replay " + string(finished.ID)
		if !strings.Contains(describeFailure(finished.Error), replay) {
			f.in.sayf("Run it again with: %s", replay)
		}
	case turn.Cancelled:
		f.in.sayf("The turn was cancelled.")
	default:
		f.sayFailures(finished.Attempts)
	}
}

// outcome returns the error with which a command ends after it has shown a finished turn.
func outcome(finished turn.Turn) error {
	if finished.State != turn.Succeeded {
		return errReported
	}
	return nil
}
