package driverrig

import (
	"context"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/backends/registry"
)

// Parser stands in for the Run method of a driver's process.
type Parser func(*backends.Stream) (backends.Result, error)

// Replay runs a turn that has no child process: the parser feeds the stream, usually from a recording.
func Replay(t testing.TB, parser Parser) Run {
	t.Helper()
	return newWorker(t, backends.Host{}).Run(registry.Provider{Driver: replayer{parser: parser}}, Turn{})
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
