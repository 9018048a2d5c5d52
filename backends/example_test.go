package backends_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/turn"
)

// shouter is a driver that needs no CLI: it answers with the prompt in capitals.
type shouter struct{}

// Traits says that the driver enforces any policy, which is easy for one that has no tools.
func (shouter) Traits() backends.Traits { return backends.Traits{Confined: true} }

func (shouter) Probe(context.Context, backends.Host) (backends.Install, error) {
	return backends.Install{Version: "1.0.0"}, nil
}

func (shouter) Login(backends.Host) backends.Login { return backends.Login{} }

func (shouter) Start(context.Context, backends.Launch) (backends.Process, error) {
	return shoutSession{}, nil
}

type shoutSession struct{}

func (shoutSession) Adapt(context.Context, backends.Setup) bool { return true }
func (shoutSession) Child() *process.Child                      { return nil }
func (shoutSession) Close()                                     {}

func (shoutSession) Run(_ context.Context, prompt backends.Prompt, stream *backends.Stream) (backends.Result, error) {
	stream.AllToolsReported()
	if len(prompt.Images) > 0 {
		return backends.Result{}, backends.Reported(turn.ClassInvalid, "shout cannot read images; send text alone")
	}
	for word := range strings.SplitAfterSeq(prompt.Text, " ") {
		stream.Delta(strings.ToUpper(word))
	}
	return backends.Result{}, nil
}

// A worker gets the backend through worker.Options.Backends. This example takes the worker's part, as a test would.
func ExampleDriver() {
	backend := backends.Backend{ID: "shout", NewDriver: func(backends.Config) backends.Driver { return shouter{} }}

	ctx, abort := context.WithCancelCause(context.Background())
	defer abort(nil)
	session, err := backend.NewDriver(backend.Defaults).Start(ctx, backends.Launch{})
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()

	printDelta := func(event turn.Event) {
		if event.Type == turn.EventDelta {
			fmt.Printf("delta %q\n", event.Text)
		}
	}
	stream := backends.NewStream(backends.StreamOptions{Provider: backend.ID, Abort: abort, Emit: printDelta})
	defer stream.Close()
	result, err := session.Run(ctx, backends.Prompt{Text: "hello there"}, stream)
	if err != nil {
		log.Fatal(err)
	}
	answer, _ := stream.Finish(result.Text)
	fmt.Println(answer)
	// Output:
	// delta "HELLO "
	// delta "THERE"
	// HELLO THERE
}

func ExampleClassify() {
	limited := backends.Classify(429, "Slow down. Try again in 2h.")
	fmt.Println(limited.Class, time.Until(limited.RetryAt).Round(time.Hour))

	// A structured code counts for more than the status.
	fmt.Println(backends.Classify(429, "Sorry.", "insufficient_quota").Class)

	// Words that may be a quote of the request decide nothing.
	fmt.Println(backends.Classify(400, "invalid value: out of credits").Class)
	// Output:
	// rate_limit 2h0m0s
	// billing
	// invalid
}
