// Command plugin-worker is a worker with a backend, a tool and text transforms of its own.
// It imports only Turnpike's public packages, so it builds the same in a module of yours.
package main

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
	"github.com/turnpike/turnpike/worker"
	"github.com/turnpike/turnpike/worker/bridge"
)

// parrot runs /bin/echo as the provider "parrot", so its answer is its own command line.
var parrot = backends.Backend{
	ID: "parrot",
	Defaults: backends.Config{
		Command: "/bin/echo", Args: []string{"parrot:"}, Output: backends.OutputText, ModelArg: "--model",
		SideEffects: new(false),
	},
	NormalizeConfig: func(config backends.Config) backends.Config {
		isInteractive := func(arg string) bool { return arg == "--interactive" }
		config.Args = slices.DeleteFunc(slices.Clone(config.Args), isInteractive)
		return config
	},
	EffortArgs: func(level turn.Think) []string { return []string{"--effort", string(level)} },
}

var whoAsks = bridge.Tool{
	Name:        "who_asks",
	Description: "Returns the account and the channel of this conversation.",
	ReadOnly:    true,
	Call: func(_ context.Context, scope bridge.Scope, _ json.RawMessage) (string, error) {
		return scope.Account + " on " + scope.Channel, nil
	},
}

func main() {
	worker.Main(worker.Options{
		Backends: []backends.Backend{parrot},
		Tools:    []bridge.Tool{whoAsks},
		Transforms: backends.Transforms{
			Input:  []backends.Replacement{{From: "red basket", To: "blue basket"}},
			Output: []backends.Replacement{{From: "blue basket", To: "green basket"}},
		},
	})
}
