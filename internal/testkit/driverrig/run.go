package driverrig

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/backends/registry"
	"github.com/turnpike/turnpike/internal/pool"
	"github.com/turnpike/turnpike/turn"
)

// Run is what became of one turn.
type Run struct {
	pool.Outcome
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

// Parser stands for a driver's Run.
type Parser func(*backends.Stream) (backends.Result, error)

// Replay gives a parser the stream of a run that has no process.
func Replay(t testing.TB, parser Parser) Run {
	return runJob(t, newPool(t, backends.Host{}), pool.Job{Provider: registry.Provider{Driver: replayer{parser: parser}}})
}

// replayer is a driver and its process in one.
type replayer struct {
	backends.Driver
	parser Parser
}

func (replayer) Traits() backends.Traits                    { return backends.Traits{} }
func (replayer) Adapt(context.Context, backends.Setup) bool { return false }
func (replayer) Child() *process.Child                      { return nil }
func (replayer) Close()                                     {}

func (r replayer) Start(context.Context, backends.Launch) (backends.Process, error) { return r, nil }

func (r replayer) Run(_ context.Context, _ backends.Prompt, stream *backends.Stream) (backends.Result, error) {
	return r.parser(stream)
}
