package pool

import (
	"cmp"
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
	// firstRSS is the memory in use after the first turn.
	firstRSS int64
	// downServers holds the reason for each MCP server that the process could not reach at downSince.
	downServers map[string]string
	downSince   time.Time
}

// serverRetry is how long a process may go without an MCP server that was down. Trying the server again takes a new
// process, and may cost a timeout.
const serverRetry = time.Minute

// shouldReconnect reports whether the process lacks a server that a new one might have.
func (p *pooledProcess) shouldReconnect(setup backends.Setup) bool {
	if len(p.downServers) == 0 {
		return false
	}
	return time.Since(p.downSince) > serverRetry || !reflect.DeepEqual(p.setup, setup)
}

// launch starts a process for the job, in a folder of its own.
func (p *Pool) launch(ctx context.Context, job Job, resume *backends.Resume) (*pooledProcess, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	dir, err := p.folder.newDir()
	if err != nil {
		return nil, backends.Reported(turn.ClassUnavailable,
			"%v; check that the worker's data folder is writable and has room", err)
	}
	pooled := &pooledProcess{
		provider: job.Provider, folder: p.folder, dir: dir,
		token: rand.Text(), identity: job.Identity, setup: job.Setup,
	}
	launch := backends.Launch{Host: p.options.Host, Dir: dir, Token: pooled.token, Setup: job.Setup, Resume: resume}
	err = pooled.call(func() error {
		started, err := job.Provider.Driver.Start(ctx, launch)
		if err == nil {
			pooled.process = started
		}
		return err
	})
	if err != nil {
		pooled.close()
		return nil, err
	}
	return pooled, nil
}

// call runs a method of the driver, and then asks for the process's child, which that method may have replaced.
func (p *pooledProcess) call(method func() error) (err error) {
	panicked := catchPanic(p.provider, func() {
		if err = method(); err == nil {
			p.child = p.process.Child()
		}
	})
	return cmp.Or(panicked, err)
}

func (p *pooledProcess) dead() bool { return p.child != nil && p.child.Exited() }

// adapt applies a new setup, and returns false if the process must be replaced instead.
func (p *pooledProcess) adapt(ctx context.Context, setup backends.Setup) (adapted bool) {
	p.setup = setup
	err := p.call(func() error {
		adapted = p.process.Adapt(ctx, setup)
		return nil
	})
	return err == nil && adapted
}

// noteDownServers remembers the MCP servers that the process's first run found down.
func (p *pooledProcess) noteDownServers(servers map[string]string) {
	if len(p.downServers) == 0 {
		p.downServers, p.downSince = servers, time.Now()
	}
}

// run has the process answer a prompt. undelivered says that the prompt provably never reached the CLI, as when the
// CLI died an instant before.
func (p *pooledProcess) run(
	ctx context.Context, prompt backends.Prompt, stream *backends.Stream,
) (result backends.Result, undelivered bool, err error) {
	if ctx.Err() != nil {
		return backends.Result{}, false, context.Cause(ctx)
	}
	child := p.child
	var before int64
	if child != nil {
		before, _ = child.Input()
	}
	for name, reason := range p.downServers {
		stream.LackServer(name, reason)
	}
	err = p.call(func() (err error) {
		result, err = p.process.Run(ctx, prompt, stream)
		return err
	})
	if child != nil {
		after, refused := child.Input()
		undelivered = refused && after == before
	}
	return result, undelivered, err
}

func (p *pooledProcess) close() {
	if p.process != nil {
		_ = catchPanic(p.provider, p.process.Close) // The run has its result already.
	}
	// The child is gone by now, unless the driver panicked or forgot to stop it.
	if p.child != nil {
		p.child.Stop()
	}
	p.folder.dropDir(p.dir)
}

// catchPanic turns a panic in a plugin's driver into the failure of one attempt.
func catchPanic(provider registry.Provider, call func()) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = backends.Killed(turn.ClassUnknown, "the driver of %s panicked in %s: %v; report this to its author",
				provider.Backend.ID, panicSite(), value)
		}
	}()
	call()
	return nil
}

// panicSite returns the name of the function that panicked.
func panicSite() string {
	const aboveThePanic = 3 // runtime.Callers, this function and the deferred one
	callers := make([]uintptr, 16)
	frames := runtime.CallersFrames(callers[:runtime.Callers(aboveThePanic, callers)])
	for {
		frame, more := frames.Next()
		if !more || !strings.HasPrefix(frame.Function, "runtime.") {
			return frame.Function
		}
	}
}
