package generic

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/generic/output"
	"github.com/turnpike/turnpike/turn"
)

// signalledExits are how a shell or a launcher passes on SIGHUP, SIGINT, SIGABRT, SIGKILL, SIGSEGV and SIGTERM.
var signalledExits = []int{129, 130, 134, 137, 139, 143}

// failure explains a run that gave no answer, from what the parser found, the exit and stderr.
// closed says that the CLI printed its closing record, after which it does not matter how it ends.
func (r *cliRun) failure(found error, closed bool, prompt string, stream *backends.Stream) *backends.Error {
	reported, isReported := errors.AsType[*backends.Error](found)
	if isReported && closed {
		return reported
	}
	exit, id := r.child.Exit(), r.backend.ID
	complaint := output.Complaint(r.child.Stderr(), prompt, r.launch.Setup.System, stream.MessageText())
	ended := id + " ended with " + exit.String()
	if !closed && (exit.Code < 0 || slices.Contains(signalledExits, exit.Code)) {
		return backends.Killed(turn.ClassUnknown, "%s", ended+afterColon(excerpt(complaint.Message)))
	}
	if isReported && (exit.Code == 0 || reported.Class != turn.ClassFormat) {
		return reported
	}
	missing, isMissing := errors.AsType[*output.NoAnswerError](found)
	if !isMissing {
		missing = &output.NoAnswerError{Problem: found.Error()}
	}

	failure := complaint.Failure().WithoutQuotes(prompt, r.launch.Setup.System, r.launch.Setup.Model)
	explained := failure.Class != turn.ClassUnknown || failure.SessionLost
	if exit.Code <= 0 {
		failure.Message = id + ": " + missing.Problem + afterColon(excerpt(complaint.Message))
		if failure.Killed = missing.Cut; !explained {
			failure.Class = turn.ClassFormat
		}
		return failure
	}
	words := cmp.Or(complaint.Message, strings.TrimSpace(missing.Printed))
	failure.Message = ended + ": " + cmp.Or(excerpt(words), "no reason was given")
	// A CLI that stops in the middle of a turn, or without a word, has not reported what it did.
	failure.Killed = words == "" && !closed || missing.Cut && !explained
	return failure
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
