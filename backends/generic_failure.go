package backends

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/turn"
)

// signalledExits are how a shell or a launcher passes on SIGINT, SIGKILL and SIGTERM.
var signalledExits = []int{130, 137, 143}

var (
	colourCode = lazyPattern(`\x1b\[[0-9;?]*[A-Za-z]`)
	stackFrame = lazyPattern(`(?m)^\s+at .*\n?`)
	errorLine  = lazyPattern(`(?im)^(?:error|fatal)\b`)
	usageLine  = lazyPattern(`(?i)\nusage[: ]`)
)

// failure explains a run that gave no answer. ended says that the CLI marked the turn's end, text is what would have
// been the answer, and parseErr what the parser found wrong instead.
func (r *genericRun) failure(child *process.Child, ended bool, text string, parseErr error) *Error {
	exit, id := child.Exit(), r.backend.ID
	parsed, _ := errors.AsType[*Error](parseErr)
	// ClassFormat is the parser's own finding; any other class is the CLI's account of what went wrong.
	reported := parsed != nil && parsed.Class != turn.ClassFormat
	signalled := exit.Code < 0 && !ended || slices.Contains(signalledExits, exit.Code)
	if reported && !signalled {
		return parsed
	}

	status, complaint := complaintIn(child.Stderr())
	switch {
	case signalled:
		return Killed(turn.ClassUnknown, "%s", Classify(0, id+" ended with "+exit.String()+afterColon(complaint)).Message)
	case exit.Code <= 0:
		failure := Classify(status, id+": "+parsed.Message+afterColon(complaint))
		if failure.Class == turn.ClassUnknown && !failure.SessionLost {
			failure.Class = turn.ClassFormat
		}
		failure.Killed = parsed.Killed
		return failure
	}
	complaint = cmp.Or(complaint, text)
	failure := Classify(status, complaint)
	failure.Message = id + " ended with " + exit.String() + ": " + failure.Message
	// A CLI that stops in the middle of a turn, or without a word, has not reported what it did.
	failure.Killed = complaint == "" || parsed != nil && parsed.Killed && failure.Class == turn.ClassUnknown && !failure.SessionLost
	return failure
}

func afterColon(text string) string {
	if text == "" {
		return ""
	}
	return ": " + text
}

// complaintIn picks the cause out of stderr, where it lies among warnings, stack traces and even the prompt.
func complaintIn(stderr string) (status int, complaint string) {
	stderr = colourCode().ReplaceAllString(stderr, "")
	for record := range jsonRecords([]byte(stderr)) {
		if recordStatus, message := errorInRecord(record); message != "" {
			status, complaint = recordStatus, message
		}
	}
	if complaint != "" {
		return status, complaint
	}
	stderr = stackFrame().ReplaceAllString(stderr, "")
	if usage := usageLine().FindStringIndex(stderr); usage != nil {
		stderr = stderr[:usage[0]]
	}
	if lines := errorLine().FindAllStringIndex(stderr, -1); lines != nil {
		stderr = stderr[lines[len(lines)-1][0]:]
	}
	return 0, strings.TrimSpace(stderr)
}
