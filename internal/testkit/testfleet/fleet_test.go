package testfleet_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestMain(m *testing.M) {
	_ = os.Setenv("FROM_THE_MACHINE", "1")
	testfleet.Main(m)
}

func Example() {
	shout := func(_ context.Context, run testfleet.Run) (backends.Result, error) {
		return backends.Result{Text: strings.ToUpper(run.Prompt.Text)}, nil
	}
	fleet, err := testfleet.Start(testfleet.Options{
		Config:   `{agents: {defaults: {model: "shout/m"}}}`,
		Backends: []backends.Backend{testfleet.Scripted("shout", backends.Traits{TakesSystem: true}, shout)},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer fleet.Close()
	api, err := fleet.Client(turn.Operator)
	if err != nil {
		log.Fatal(err)
	}
	answer, err := api.Ask(context.Background(), turn.Request{Message: "hello"})
	fmt.Println(answer.Text, err)
	// Output: HELLO <nil>
}

func TestStubIsAChildProcessThatSeesNothingOfTheMachine(t *testing.T) {
	f := testfleet.Serve(t, testfleet.Options{})
	check.Equal(t, f.Operator().Ask(turn.Request{Model: "stub-cli/m", Message: "hi"}).Text, "echo: hi")
	run := f.Stub.Started("hi", 1)
	check.Equal(t, run.Worker, "worker")
	if run.PID == os.Getpid() || strings.Contains(strings.Join(run.Env, " "), "FROM_THE_MACHINE") {
		t.Errorf("the stub ran as %s", check.Dump(run))
	}
}

func TestPartsStopAndStartWhileATurnIsOpen(t *testing.T) {
	f := testfleet.New(t, testfleet.Options{HTTP: true})
	dispatcher, worker := f.Dispatcher(), f.Worker("first")
	operator := f.Operator()
	open := operator.Submit(turn.Request{Model: "stub-cli/m", Message: "GATE:go"})
	f.Stub.Started("GATE:go", 1)
	check.Must(t, worker.Abort())
	dispatcher.Stop()

	response, err := http.Get(f.Dispatcher().URL + "/healthz")
	check.Must(t, err)
	response.Body.Close()
	check.Equal(t, response.StatusCode, http.StatusOK)
	f.Worker("second")
	f.Stub.Open("go")
	operator.Succeeds(open.ID)
	check.Equal(t, f.Stub.Started("GATE:go", 2).Worker, "second")
}
