package testfleet

import (
	"context"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/process"
)

// Run is one run of a scripted backend.
type Run struct {
	// Launch holds the turn's setup, and the session to resume.
	Launch backends.Launch
	Prompt backends.Prompt
	// Stream takes any deltas and tool calls that the script wants to report.
	Stream *backends.Stream
}

// Script plays the part of a CLI for one run. It may be called concurrently, and must return soon after ctx ends.
// To fail with a class, return an error from backends.Reported or backends.Killed.
type Script func(ctx context.Context, run Run) (backends.Result, error)

// Scripted returns a backend that answers with script, and starts no process. It runs turns in parallel, and is safe to
// run twice; change its Defaults for anything else.
func Scripted(id string, traits backends.Traits, script Script) backends.Backend {
	return backends.Backend{
		ID:        id,
		Defaults:  backends.Config{Serialize: new(false), SideEffects: new(false)},
		NewDriver: func(backends.Config) backends.Driver { return scriptedDriver{traits: traits, script: script} },
	}
}

type scriptedDriver struct {
	traits backends.Traits
	script Script
}

func (d scriptedDriver) Traits() backends.Traits { return d.traits }

func (scriptedDriver) Login(backends.Host) backends.Login { return backends.Login{} }

func (scriptedDriver) Probe(context.Context, backends.Host) (backends.Install, error) {
	return backends.Install{}, nil
}

func (d scriptedDriver) Start(_ context.Context, launch backends.Launch) (backends.Process, error) {
	return &scriptedSession{script: d.script, launch: launch}, nil
}

type scriptedSession struct {
	script Script
	launch backends.Launch
}

func (s *scriptedSession) Adapt(_ context.Context, setup backends.Setup) bool {
	s.launch.Setup = setup
	return true
}

func (s *scriptedSession) Run(
	ctx context.Context, prompt backends.Prompt, stream *backends.Stream,
) (backends.Result, error) {
	return s.script(ctx, Run{Launch: s.launch, Prompt: prompt, Stream: stream})
}

func (*scriptedSession) Child() *process.Child { return nil }

func (*scriptedSession) Close() {}
