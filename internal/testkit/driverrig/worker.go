package driverrig

import (
	"cmp"
	"context"
	"os"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/backends/registry"
	"github.com/turnpike/turnpike/turn"
)

// Worker is the part of a worker that runs drivers: a guard, a process pool and a workspace.
// It is closed when the test ends.
type Worker struct {
	// Host may be changed until the first turn.
	Host backends.Host
	// Workspace is that of every turn that names none.
	Workspace string

	t testing.TB
	// pool is nil until the first turn.
	pool *processPool
}

// NewWorker returns a worker whose child processes get PATH, and then env.
func NewWorker(t testing.TB, env ...string) *Worker {
	t.Helper()
	guard, err := process.StartGuard()
	Must(t, err)
	t.Cleanup(guard.Close)
	env = append([]string{"PATH=" + os.Getenv("PATH")}, env...)
	return newWorker(t, backends.Host{Guard: guard, Env: env, CacheDir: t.TempDir()})
}

func newWorker(t testing.TB, host backends.Host) *Worker {
	return &Worker{Host: host, Workspace: t.TempDir(), t: t}
}

// Resolve is registry.Resolve for a config that must be valid.
func Resolve(t testing.TB, backend backends.Backend, config backends.Config) registry.Provider {
	t.Helper()
	provider, err := registry.Resolve(backend, config)
	Must(t, err)
	return provider
}

// Turn is what a test asks of a Worker.
type Turn struct {
	backends.Prompt
	Setup backends.Setup
	// Session, if set, is continued by the turn, and gains the turn if it succeeds.
	Session *Session
	// Resume, for a turn without a Session, is handed to the driver as it is. Nil starts a new session.
	Resume *backends.Resume
	// Authorize, if set, gets the bridge token of the process that serves the turn.
	Authorize func(token string) (revoke func())
	// OnEvent, if set, sees each event as it comes.
	OnEvent func(turn.Event)
	// Permit, if set, decides the calls that Setup.Ask covers.
	Permit func(context.Context, backends.Action) backends.Decision
}

// Say returns a turn of text alone.
func Say(text string) Turn { return Turn{Prompt: backends.Prompt{Text: text}} }

// Run runs one turn.
func (w *Worker) Run(provider registry.Provider, ask Turn) Run {
	w.t.Helper()
	return w.RunContext(w.t.Context(), provider, ask)
}

// RunContext is Run for a turn that the test may cancel.
func (w *Worker) RunContext(ctx context.Context, provider registry.Provider, ask Turn) Run {
	w.t.Helper()
	if w.pool == nil {
		created, err := newProcessPool(w.Host, w.t.TempDir())
		Must(w.t, err)
		w.pool = created
		// Cleanups run last first, so the processes end before the servers that the test has set up for them.
		w.t.Cleanup(w.Close)
	}
	ask.Setup.Workspace = cmp.Or(ask.Setup.Workspace, w.Workspace)
	if ask.Session == nil {
		ask.Session = throwawaySession(w.t, ask.Resume, ask.Setup)
	}
	var run Run
	observe := ask.OnEvent
	ask.OnEvent = func(event turn.Event) {
		run.Events = append(run.Events, event)
		if observe != nil {
			observe(event)
		}
	}
	run.Outcome, run.Err = w.pool.run(ctx, provider, ask)
	return run
}

// Close ends every process of the worker, and returns once they are gone.
func (w *Worker) Close() {
	if w.pool != nil {
		w.pool.close()
	}
}
