package claimer_test

import (
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestMain(m *testing.M) { testfleet.Main(m) }

func TestStoppedWorkerHandsBackOnlyATurnThatCannotHaveActed(t *testing.T) {
	t.Parallel()
	f := testfleet.New(t, testfleet.Options{})
	f.Dispatcher()
	first := f.Worker("first")
	api := f.Operator()
	safe := api.Submit(turn.Request{Model: "stub-cli/m", Message: "safe GATE:go"})
	acting := api.Submit(turn.Request{Model: "serial-cli/m", Message: "acting GATE:go"})
	f.Stub.Started("GATE:go", 2)
	check.Must(t, first.Abort())
	f.Stub.Open("go")
	f.Worker("second")

	attempts := api.Succeeds(safe.ID).Attempts
	if len(attempts) != 1 || attempts[0].Worker != "second" {
		t.Errorf("the turn that was handed back has the attempts %s", check.Dump(attempts))
	}
	failed := api.Wait(acting.ID)
	if failed.Error == nil || failed.Error.Class != turn.ClassInterrupted {
		t.Errorf("the turn that may have acted is %s", check.Dump(failed))
	}
	check.Equal(t, len(f.Stub.Steps("start", "acting")), 1)
}

func TestCancelStopsARunningTurnAndFreesItsLane(t *testing.T) {
	t.Parallel()
	f := testfleet.Serve(t, testfleet.Options{})
	api := f.Operator()
	running := api.Submit(turn.Request{Model: "serial-cli/m", Message: "GATE:never"})
	f.Stub.Started("GATE:never", 1)
	next := api.Submit(turn.Request{Model: "serial-cli/m", Message: "next"})
	_, err := api.Client.Cancel(check.Context(t), running.ID)
	check.Must(t, err)
	check.Equal(t, api.Wait(running.ID).State, turn.Cancelled)
	api.Succeeds(next.ID)
}

func TestTurnGoesToTheHostOfASessionThatCannotMove(t *testing.T) {
	t.Parallel()
	f := testfleet.Serve(t, testfleet.Options{})
	api := f.Operator()
	request := turn.Request{Conversation: "c", Model: "stub-cli/m", Message: "hi"}
	api.Ask(request)
	f.Worker("other")
	for range 6 {
		answered := api.Ask(request)
		if answered.Worker != "worker" || !answered.Session.Resumed {
			t.Fatalf("the turn is %s", check.Dump(answered))
		}
	}
}
