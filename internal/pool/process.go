package pool

import (
	"context"
	"crypto/rand"
	"reflect"
	"runtime"
	"strings"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/backends/registry"
	"github.com/turnpike/turnpike/turn"
)

// pooledProcess is a driver's process, with what the pool knows of it. Every call into the driver goes through here.
type pooledProcess struct {
	provider registry.Provider
	process  backends.Process
	child    *process.Child // as of the driver's last return
	folder   *poolFolder
	dir      string
	token    string
	identity string
	setup    backends.Setup
	revision uint64
	// firstRSS is the size after the first turn.
	firstRSS int64
	// lacking holds the reason for each MCP server that the process found down, at lackingSince.
	lacking      map[string]string
	lackingSince time.Time
}

// serverRetry is how long a process may go without an MCP server. Trying one again costs a start, and may cost a timeout.
const serverRetry = time.Minute

// shouldReconnect reports whether the process lacks a server that a new one might have.
func (p *pooledProcess) shouldReconnect(setup backends.Setup) bool {
	return len(p.lacking) > 0 && (time.Since(p.lackingSince) > serverRetry || !reflect.DeepEqual(p.setup, setup))
}

func (p *Pool) launch(ctx context.Context, job Job, resume *backends.Resume) (*pooledProcess, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	dir, err := p.folder.newDir()
	if err != nil {
		return nil, backends.Reported(turn.ClassUnavailable, "%v; check that the worker's data folder is writable and has room", err)
	}
	pooled := &pooledProcess{provider: job.Provider, folder: p.folder, dir: dir, token: rand.Text(), identity: job.Identity, setup: job.Setup}
	launch := backends.Launch{Host: p.options.Host, Dir: dir, Token: pooled.token, Setup: job.Setup, Resume: resume}
	if err := pooled.call(func() error {
		started, err := job.Provider.Driver.Start(ctx, launch)
		if err == nil {
			pooled.process = started
		}
		return err
	}); err != nil {
		pooled.close()
		return nil, err
	}
	return pooled, nil
}

func (p *pooledProcess) call(method func() error) (err error) {
	if panicked := shield(p.provider, func() {
		if err = method(); err == nil {
			p.child = p.process.Child()
		}
	}); panicked != nil {
		return panicked
	}
	return err
}

func (p *pooledProcess) dead() bool { return p.child != nil && p.child.Exited() }

func (p *pooledProcess) adapt(ctx context.Context, setup backends.Setup) (adapted bool) {
	p.setup = setup
	return p.call(func() error {
		adapted = p.process.Adapt(ctx, setup)
		return nil
	}) == nil && adapted
}

// noteLacking remembers the MCP servers that the process's first run found down.
func (p *pooledProcess) noteLacking(servers map[string]string) {
	if len(p.lacking) == 0 {
		p.lacking, p.lackingSince = servers, time.Now()
	}
}

// run also says whether the prompt provably never reached the CLI, as when that died an instant before.
func (p *pooledProcess) run(ctx context.Context, prompt backends.Prompt, stream *backends.Stream) (result backends.Result, unheard bool, err error) {
	if ctx.Err() != nil {
		return backends.Result{}, false, context.Cause(ctx)
	}
	child := p.child
	var before int64
	if child != nil {
		before, _ = child.Input()
	}
	for name, reason := range p.lacking {
		stream.LackServer(name, reason)
	}
	err = p.call(func() (err error) {
		result, err = p.process.Run(ctx, prompt, stream)
		return err
	})
	if child != nil {
		after, refused := child.Input()
		unheard = refused && after == before
	}
	return result, unheard, err
}

func (p *pooledProcess) close() {
	if p.process != nil {
		_ = shield(p.provider, p.process.Close) // The outcome is already decided.
	}
	// Nothing is left to do here unless the driver panicked or forgot.
	if p.child != nil {
		p.child.Stop()
	}
	p.folder.dropDir(p.dir)
}

// shield turns a panic in a plugin's driver into the failure of one attempt.
func shield(provider registry.Provider, call func()) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = backends.Killed(turn.ClassUnknown, "the driver of %s panicked in %s: %v; report this to its author",
				provider.Backend.ID, panicSite(), value)
		}
	}()
	call()
	return nil
}

func panicSite() string {
	const aboveThePanic = 3 // runtime.Callers, this function and the deferred one
	callers := make([]uintptr, 16)
	frames := runtime.CallersFrames(callers[:runtime.Callers(aboveThePanic, callers)])
	for {
		if frame, more := frames.Next(); !more || !strings.HasPrefix(frame.Function, "runtime.") {
			return frame.Function
		}
	}
}
