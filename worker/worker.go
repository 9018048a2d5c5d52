// Package worker builds a Turnpike worker with backends, tools and text transforms of your own.
// A worker is a process that takes turns from the lanes and runs them on this host's CLIs.
package worker

import (
	"context"
	"os"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/executor"
	"github.com/turnpike/turnpike/worker/bridge"
)

// ErrConfig is wrapped by the errors of Run that a setting, the config file, a plugin or an unsuitable NATS causes.
var ErrConfig = executor.ErrConfig

// Options extends a worker. The zero value gives the stock worker, set up by the environment and the config file.
type Options struct {
	// Backends are registered after the bundled ones, and replace any with the same id.
	Backends []backends.Backend
	// Tools are served through the MCP bridge to backends with bundleMcp. One that is not read-only goes only to
	// accounts that were granted the agent.
	Tools []bridge.Tool
	// Transforms apply to every backend, outside of its own textTransforms.
	Transforms backends.Transforms
}

// Run takes turns until ctx ends, then drains: running turns finish, for at most TURNPIKE_DRAIN.
// It waits for NATS and a dispatcher as long as it takes, unless NATS is unsuitable or refuses its login.
// It reloads the config file when that changes.
func Run(ctx context.Context, options Options) error { return run(ctx, options, nil, nil) }

// run is Run with a channel that, when closed, ends the drain early, and one that has the config reloaded.
func run(ctx context.Context, options Options, abort <-chan struct{}, reload <-chan os.Signal) error {
	return executor.Serve(ctx, executor.Options{
		Backends: options.Backends, Tools: options.Tools, Transforms: options.Transforms, Abort: abort, Reload: reload,
	})
}
