package generic

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/generic/output"
	"github.com/turnpike/turnpike/backends/internal/cliexit"
	"github.com/turnpike/turnpike/turn"
)

// failedRun is what is known of a run whose output holds no whole answer.
type failedRun struct {
	// outputErr is the parser's error: an *output.NoAnswerError, or the *backends.Error that the output reports.
	outputErr error
	// closed says that the CLI printed its closing record.
	closed bool
	// showsWork says that the output shows the model speaking or calling a tool.
	showsWork bool
	prompt    string
}

// explain returns the failure of a run. It also tells the stream if the run provably called no tool.
func (r *cliRun) explain(ctx context.Context, run failedRun, stream *backends.Stream) *backends.Error {
	missing, unexplained := errors.AsType[*output.NoAnswerError](run.outputErr)
	if unexplained || !r.driver.printsJSON {
		r.awaitExit(ctx) // The failure depends on the exit status and on stderr.
	}
	setup := &r.launch.Setup
	resumed := r.launch.Resume != nil
	complaint := output.Complaint(r.child.Stderr(), run.prompt, setup.System, stream.MessageText())
	onStderr := complaint.Failure().WithoutQuotes(run.prompt, setup.System, setup.Model)

	failure := r.classify(run, complaint.Message, *onStderr)
	failure.SessionLost = failure.SessionLost && resumed
	if failure.Killed || run.showsWork {
		return failure
	}
	if resumed && !unexplained && refusesSession(onStderr) && !refusesSession(failure) {
		failure = onStderr // The error on stdout was only the consequence.
	}
	// A CLI that did not find its session, or gave up before its turn began, has run no tool. A full context is no
	// such proof, since a tool's output may be what filled it.
	sessionLost := failure.WithoutQuotes(run.prompt).SessionLost
	if sessionLost || unexplained && missing.BeforeTurn {
		stream.AllToolsReported()
	}
	return failure
}

// refusesSession reports whether a failure says that the session is gone, or too long to go on with.
func refusesSession(failure *backends.Error) bool {
	return failure.SessionLost || failure.Class == turn.ClassContextOverflow
}

// classify weighs the output, the exit and stderr. complaint is the cause in stderr, and onStderr its classification.
func (r *cliRun) classify(run failedRun, complaint string, onStderr backends.Error) *backends.Error {
	reported, isReported := errors.AsType[*backends.Error](run.outputErr)
	if isReported && !r.driver.printsJSON && r.child.Exit().Code == 0 {
		return withoutCooldown(reported)
	}
	if isReported && run.closed {
		return reported
	}
	exit := r.child.Exit()
	death := cliexit.Death{Name: r.driver.backend.ID, Exit: exit, LastWords: excerpt(complaint)}
	if !run.closed && death.Signalled() {
		return death.Unexplained()
	}
	if isReported && (exit.Code == 0 || reported.Class != turn.ClassFormat) {
		return reported
	}
	missing, isMissing := errors.AsType[*output.NoAnswerError](run.outputErr)
	if !isMissing {
		missing = &output.NoAnswerError{Problem: run.outputErr.Error()}
	}

	failure := &onStderr
	explained := failure.Class != turn.ClassUnknown || failure.SessionLost
	if exit.Code <= 0 {
		failure.Message = r.driver.backend.ID + ": " + missing.Problem + afterColon(excerpt(complaint))
		failure.Killed = missing.Cut
		if !explained {
			failure.Class = turn.ClassFormat
		}
		return failure
	}
	death.LastWords = cmp.Or(death.LastWords, excerpt(strings.TrimSpace(missing.Printed)))
	failure.Message = death.Message()
	// A CLI that stops without a word, or in the middle of a turn, has not reported what it did.
	failure.Killed = death.LastWords == "" && !run.closed || missing.Cut && !explained
	return failure
}

// withoutCooldown is for an error that may be a model's answer, because the CLI exited well and may print plain text.
// A caller could have asked for that answer, so it must not stop the backend for others.
func withoutCooldown(failure *backends.Error) *backends.Error {
	switch failure.Class {
	case turn.ClassUnknown, turn.ClassFormat, turn.ClassInvalid, turn.ClassContextOverflow:
		return failure
	default:
		return backends.Reported(turn.ClassUnknown,
			`%s; if that is the CLI's error and not the model's answer, give the backend output: "json"`,
			failure.Message)
	}
}

func afterColon(text string) string {
	if text == "" {
		return ""
	}
	return ": " + text
}

// excerpt keeps the start and the end of a long text, for a message that is stored with the turn.
func excerpt(text string) string {
	const half = 900
	if len(text) <= 2*half {
		return text
	}
	return strings.ToValidUTF8(text[:half]+" … "+text[len(text)-half:], "")
}
