package backends

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

// signalledExits are how a shell or a launcher passes on SIGHUP, SIGINT, SIGABRT, SIGKILL, SIGSEGV and SIGTERM.
var signalledExits = []int{129, 130, 134, 137, 139, 143}

var (
	stackFrame = lazyPattern(`(?m)^\s+at .*\n?`)
	errorLine  = lazyPattern(`(?im)^(?:error|fatal)\b`)
	usageLine  = lazyPattern(`(?i)\nusage[: ]`)
)

// failure explains a run that gave no answer, from what the parser found, the exit and stderr.
// closed says that the CLI printed its closing record, after which it does not matter how it ends.
func (r *genericRun) failure(found error, closed bool, prompt string, stream *Stream) *Error {
	reported, isReported := errors.AsType[*Error](found)
	if isReported && closed {
		return reported
	}
	exit, id := r.child.Exit(), r.backend.ID
	complaint := complaintIn(r.child.Stderr(), prompt, r.launch.Setup.System, stream.MessageText())
	ended := id + " ended with " + exit.String()
	if !closed && (exit.Code < 0 || slices.Contains(signalledExits, exit.Code)) {
		return Killed(turn.ClassUnknown, "%s", ended+afterColon(excerpt(complaint.message)))
	}
	if isReported && (exit.Code == 0 || reported.Class != turn.ClassFormat) {
		return reported
	}
	missing, isMissing := errors.AsType[*noAnswerError](found)
	if !isMissing {
		missing = &noAnswerError{problem: found.Error()}
	}

	failure := complaint.failure().discounting(prompt, r.launch.Setup.System, r.launch.Setup.Model)
	explained := failure.Class != turn.ClassUnknown || failure.SessionLost
	if exit.Code <= 0 {
		failure.Message = id + ": " + missing.problem + afterColon(excerpt(complaint.message))
		if failure.Killed = missing.cut; !explained {
			failure.Class = turn.ClassFormat
		}
		return failure
	}
	words := cmp.Or(complaint.message, strings.TrimSpace(missing.printed))
	failure.Message = ended + ": " + cmp.Or(excerpt(words), "no reason was given")
	// A CLI that stops in the middle of a turn, or without a word, has not reported what it did.
	failure.Killed = words == "" && !closed || missing.cut && !explained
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

// complaintIn picks the cause out of stderr, where it lies among warnings, stack traces and echoes of the given texts.
func complaintIn(stderr string, echoed ...string) (complaint problem) {
	stderr = stackFrame().ReplaceAllString(withoutEchoes(shownText([]byte(stderr)), echoed), "")
	if usage := usageLine().FindStringIndex(stderr); usage != nil {
		stderr = stderr[:usage[0]]
	}
	if lines := errorLine().FindAllStringIndex(stderr, -1); lines != nil {
		stderr = stderr[lines[len(lines)-1][0]:]
	}
	complaint.message = strings.TrimSpace(stderr)
	for _, value := range readDocument([]byte(stderr)).records {
		if found, reported := newRecord(value).problem(); reported {
			complaint = found
		}
	}
	return complaint
}

// withoutEchoes drops the lines of stderr that are lines of the texts. Braces alone stay, as parts of the CLI's JSON.
func withoutEchoes(stderr string, texts []string) string {
	lines := slices.Collect(strings.Lines(stderr))
	echoes := make(map[string]bool, len(lines))
	for _, line := range lines {
		echoes[strings.TrimSpace(line)] = false
	}
	for _, text := range texts {
		for line := range strings.Lines(text) {
			line = strings.TrimSpace(line)
			if _, printed := echoes[line]; printed && strings.Trim(line, "{}[],") != "" {
				echoes[line] = true
			}
		}
	}
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return echoes[strings.TrimSpace(line)] }), "")
}
