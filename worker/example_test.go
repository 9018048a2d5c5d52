package worker_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/worker"
	"github.com/turnpike/turnpike/worker/bridge"
)

// A worker with a backend and a text transform of its own.
func ExampleMain() {
	worker.Main(worker.Options{
		Backends:   []backends.Backend{{ID: "my-cli", Defaults: backends.Config{Command: "my-cli"}}},
		Transforms: backends.Transforms{Input: []backends.Replacement{{From: "red basket", To: "blue basket"}}},
	})
}

// Run checks its plugins before it connects, and reports a mistake in one as ErrConfig.
func ExampleRun() {
	err := worker.Run(context.Background(), worker.Options{Tools: []bridge.Tool{{Name: "not a name"}}})
	fmt.Println(errors.Is(err, worker.ErrConfig))
	// Output: true
}
