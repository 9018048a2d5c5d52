// Package runtest runs a backend's turns through a real guard and pool, for the tests of drivers.
package runtest

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/backends/registry"
	"github.com/turnpike/turnpike/internal/pool"
	"github.com/turnpike/turnpike/turn"
)

// Rig is a worker's worth of plumbing, closed when the test ends.
type Rig struct {
	Host      backends.Host
	Workspace string

	t    testing.TB
	pool *pool.Pool
}

// New returns a rig whose children get PATH and then env.
func New(t testing.TB, env ...string) *Rig {
	t.Helper()
	guard, err := process.StartGuard()
	if err != nil {
		t.Fatal(err)
	}
	host := backends.Host{Guard: guard, Env: append([]string{"PATH=" + os.Getenv("PATH")}, env...), CacheDir: t.TempDir()}
	rig := &Rig{Host: host, Workspace: t.TempDir(), t: t}
	t.Cleanup(guard.Close)
	if rig.pool, err = pool.New(pool.Options{Host: host, Dir: t.TempDir()}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(rig.pool.Close)
	return rig
}

// Resolve is backends.Resolve for a config that must be valid.
func Resolve(t testing.TB, backend backends.Backend, config backends.Config) registry.Provider {
	t.Helper()
	provider, err := registry.Resolve(backend, config)
	if err != nil {
		t.Fatal(err)
	}
	return provider
}

// Turn is what a test asks. Its workspace is the rig's.
type Turn struct {
	backends.Prompt
	Setup  backends.Setup
	Resume *backends.Resume
	// OnEvent, if set, sees each event as it comes.
	OnEvent func(turn.Event)
}

// Say returns a turn of text alone.
func Say(text string) Turn { return Turn{Prompt: backends.Prompt{Text: text}} }

// Outcome is all that a turn gave.
type Outcome struct {
	backends.Result
	// Err is nil after a success.
	Err *backends.Error
	// Released is closed once the process of a successful turn is gone.
	Released <-chan struct{}
	// Streamed joins the deltas of the last message.
	Streamed string
	Deltas   int
	Thinking string
	// Tools holds the calls that ended.
	Tools []turn.Tool
}

// Run runs one turn. An error that is not a *backends.Error fails the test.
func (r *Rig) Run(provider registry.Provider, ask Turn) (got Outcome) {
	r.t.Helper()
	ask.Setup.Workspace = r.Workspace
	job := pool.Job{Provider: provider, Conversation: "c", Setup: ask.Setup, Prompt: ask.Prompt, NextRevision: 2, Timeout: 3 * time.Minute}
	job.Emit = func(event turn.Event) {
		got.record(event)
		if ask.OnEvent != nil {
			ask.OnEvent(event)
		}
	}
	if ask.Resume != nil {
		job.Revision = 1
	}
	run, err := r.pool.Begin(r.t.Context(), job)
	if err != nil {
		r.t.Fatal(err)
	}
	if err = run.Start(ask.Resume); err == nil {
		got.Result, err = run.Ask()
	}
	if err == nil {
		got.Released = run.Release()
	} else {
		err = run.Fail(err)
	}
	if err != nil && !errors.As(err, &got.Err) {
		r.t.Fatalf("an unclassified error: %v", err)
	}
	return got
}

func (o *Outcome) record(event turn.Event) {
	switch event.Type {
	case turn.EventDelta:
		o.Streamed += event.Text
		o.Deltas++
	case turn.EventThinking:
		o.Thinking += event.Text
	case turn.EventTool:
		if event.Tool.Status != turn.ToolStarted {
			o.Tools = append(o.Tools, *event.Tool)
		}
	default:
		o.Streamed = ""
	}
}

// Class returns the class of the failure, or "" after a success.
func (o Outcome) Class() turn.Class {
	if o.Err == nil {
		return ""
	}
	return o.Err.Class
}
