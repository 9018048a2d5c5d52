// Package cliexit explains why a CLI ended before it had answered.
package cliexit

import (
	"cmp"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/turn"
)

// signalStatuses are the exit statuses with which a shell, a launcher or a CLI's own handler passes on SIGHUP, SIGINT,
// SIGQUIT, SIGILL, SIGABRT, SIGBUS, SIGKILL, SIGSEGV and SIGTERM. Not every status above 128 is a signal: Gemini exits
// with the low byte of an HTTP status.
var signalStatuses = []int{129, 130, 131, 132, 134, 135, 137, 139, 143}

// Death is what is known of a CLI that has ended.
type Death struct {
	// Name is what the message calls the CLI.
	Name string
	Exit process.Exit
	// LastWords is the part of its output that may say why it ended. The caller keeps it short.
	LastWords string
}

// Signalled reports whether a signal ended the CLI. If so, what it had printed is not the cause.
func (d Death) Signalled() bool {
	return d.Exit.Code < 0 || slices.Contains(signalStatuses, d.Exit.Code)
}

// Message returns a sentence such as "codex ended with exit status 1: not logged in".
func (d Death) Message() string {
	return d.Name + " ended with " + d.Exit.String() + ": " + cmp.Or(d.LastWords, "no reason was given")
}

// Unexplained returns a killed run of unknown class. The last words are only quoted.
func (d Death) Unexplained() *backends.Error {
	return backends.Killed(turn.ClassUnknown, "%s", d.Message())
}

// Explained returns a killed run that is classified by the last words, unless a signal ended the CLI.
func (d Death) Explained() *backends.Error {
	if d.Signalled() || d.LastWords == "" {
		return d.Unexplained()
	}
	failure := backends.Classify(0, d.LastWords)
	d.LastWords = failure.Message // Classify has cut a long message.
	failure.Message = d.Message()
	failure.Killed = true
	return failure
}
