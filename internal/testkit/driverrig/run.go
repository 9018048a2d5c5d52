package driverrig

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// Outcome is what a successful turn gave.
type Outcome struct {
	// Result has the whole answer as its Text.
	backends.Result
	// LastMessageAt is the offset in Text of the last message.
	LastMessageAt int
	// Released is closed once the process is idle or gone.
	Released <-chan struct{}
	// Warm says that the process had served the conversation's previous turn.
	Warm bool
}

// Run is what became of one turn. Its Outcome is empty if Err is set.
type Run struct {
	Outcome
	Err    error
	Events []turn.Event
}

// Answer returns the answer, and ends the test if there is none.
func (r Run) Answer(t testing.TB) string {
	t.Helper()
	Must(t, r.Err)
	return r.Text
}

// Failure returns the failure, and ends the test unless it has the class and holds the words.
func (r Run) Failure(t testing.TB, class turn.Class, words string) backends.Error {
	t.Helper()
	failure, failed := errors.AsType[*backends.Error](r.Err)
	if !failed || failure.Class != class || !strings.Contains(failure.Message, words) {
		t.Fatalf("got %q and %v, want a failure of class %s with %q", r.Text, r.Err, class, words)
	}
	return *failure
}

// Classified returns the failure. It is nil after a success, and after an error that has no class.
func (r Run) Classified() *backends.Error {
	failure, _ := errors.AsType[*backends.Error](r.Err)
	return failure
}

// Class returns the class of the failure, or "" after a success. An error without a class gives "unclassified",
// which no test expects.
func (r Run) Class() turn.Class {
	switch {
	case r.Err == nil:
		return ""
	case r.Classified() == nil:
		return "unclassified"
	default:
		return r.Classified().Class
	}
}

// Streamed returns the text that a watcher of the events ends up with.
func (r Run) Streamed() string {
	var printer turn.Printer
	for _, event := range r.Events {
		printer.Print(event)
	}
	return printer.Text()
}

// Texts returns the text of each event of one type.
func (r Run) Texts(eventType turn.EventType) []string {
	var texts []string
	for _, event := range r.Events {
		if event.Type == eventType {
			texts = append(texts, event.Text)
		}
	}
	return texts
}

// Deltas counts the pieces in which the answer was streamed.
func (r Run) Deltas() int { return len(r.Texts(turn.EventDelta)) }

// Thinking returns all the thinking that was streamed.
func (r Run) Thinking() string { return strings.Join(r.Texts(turn.EventThinking), "") }

// Tools returns the tool events that have one of the statuses.
func (r Run) Tools(statuses ...turn.ToolStatus) []turn.Tool {
	var tools []turn.Tool
	for _, event := range r.Events {
		if event.Tool != nil && slices.Contains(statuses, event.Tool.Status) {
			tools = append(tools, *event.Tool)
		}
	}
	return tools
}

// EndedTools returns the tool calls that ended, in whatever way.
func (r Run) EndedTools() []turn.Tool {
	return r.Tools(turn.ToolCompleted, turn.ToolFailed, turn.ToolDenied)
}

// Trace writes the events in one line: <type> for most, a delta's text, and [name status] with ! for side effects.
func (r Run) Trace() string {
	var trace strings.Builder
	for _, event := range r.Events {
		switch {
		case event.Type == turn.EventDelta:
			trace.WriteString(event.Text)
		case event.Tool != nil && event.Tool.SideEffects:
			fmt.Fprintf(&trace, "[%s %s!]", event.Tool.Name, event.Tool.Status)
		case event.Tool != nil:
			fmt.Fprintf(&trace, "[%s %s]", event.Tool.Name, event.Tool.Status)
		default:
			fmt.Fprintf(&trace, "<%s>", event.Type)
		}
	}
	return trace.String()
}

// Expect fails the test unless the trace holds the text.
func (r Run) Expect(t testing.TB, text string) {
	t.Helper()
	if !strings.Contains(r.Trace(), text) {
		t.Errorf("the turn (error %v) went\n%s\nwithout\n%s", r.Err, r.Trace(), text)
	}
}
