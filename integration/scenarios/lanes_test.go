package scenarios

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestSerialLaneRunsInOrderWhileParallelLaneOverlaps(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Dispatcher()
	f.Worker("a", testfleet.Slots(2))
	f.Worker("b", testfleet.Slots(2))
	api := f.Operator()

	var lines []string
	var ids []turn.ID
	for index := range 12 {
		lines = append(lines, fmt.Sprintf("serial %d LOCK:lane SLEEP:20", index))
		ids = append(ids, api.Submit(turn.Request{Model: "serial-cli/m", Message: lines[index]}).ID)
	}
	for index, id := range ids {
		got := api.Succeeds(id).Text
		if got != "echo: "+lines[index] {
			t.Errorf("turn %d answered %q", index, got)
		}
	}
	for index, start := range f.Stub.Steps("start", "serial") {
		if start.Line != lines[index] {
			t.Errorf("run %d was %q", index, start.Line)
		}
	}
	overlaps := f.Stub.Steps("overlap", "")
	if len(overlaps) > 0 {
		t.Errorf("the serial lane overlapped: %s", check.Dump(overlaps))
	}

	ids = nil
	for range 4 {
		ids = append(ids, api.Submit(turn.Request{Model: "stub-cli/m", Message: "parallel GATE:go"}).ID)
	}
	f.Stub.Started("parallel", 4) // All four are running, which takes both workers.
	f.Stub.Open("go")
	for _, id := range ids {
		api.Succeeds(id)
	}
}

func TestConversationRunsInOrderAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Serve()
	api := f.Operator()
	var ids []turn.ID
	for index, model := range []string{"stub-cli/m", "serial-cli/m", "stub-cli/m", "stub-cli/m"} {
		message := fmt.Sprintf("slow %d LOCK:slow GATE:go", index)
		ids = append(ids, api.Submit(turn.Request{Conversation: "slow", Model: model, Message: message}).ID)
	}
	f.Stub.Started("slow 0", 1)
	api.Ask(turn.Request{Conversation: "other", Model: "serial-cli/m", Message: "not held up"})
	waiting := api.Get(ids[2]).Waiting
	if !strings.Contains(waiting, "behind 2") {
		t.Errorf("the third turn says %q", waiting)
	}
	f.Stub.Open("go")
	last := api.Succeeds(ids[3])
	starts := f.Stub.Steps("start", "slow")
	for index, start := range starts {
		if !strings.HasPrefix(start.Line, fmt.Sprint("slow ", index)) {
			t.Errorf("run %d was %q", index, start.Line)
		}
	}
	if len(starts) != 4 || len(f.Stub.Steps("overlap", "")) > 0 {
		t.Fatalf("%d runs, overlaps %s", len(starts), check.Dump(f.Stub.Steps("overlap", "")))
	}
	if !last.Session.Resumed || last.Session.ID != starts[0].Session || starts[3].Session != starts[0].Session {
		t.Errorf("the last turn ran in %s, and the first in %s", check.Dump(last.Session), starts[0].Session)
	}
}

func TestWorkerRefusesALaneWiderThanItsOwnConfig(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Dispatcher()
	f.Config.Backends["stub-cli"] = backends.Config{Serialize: new(true)}
	f.Worker("strict")
	api := f.Operator()
	id := api.Submit(turn.Request{Model: "stub-cli/m", Message: "hi"}).ID
	api.AwaitWaiting(id, "wider than the 1 at a time")
	delete(f.Config.Backends, "stub-cli")
	f.Worker("lenient")
	worker := api.Succeeds(id).Worker
	if worker != "lenient" {
		t.Errorf("it ran on %s", worker)
	}
}

func TestSubmitIsIdempotentByKeyAcrossDispatchers(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Dispatcher()
	f.Dispatcher()
	f.Worker("a")
	api := f.Operator()
	request := turn.Request{Key: "k 1/ü*>", Model: "stub-cli/m", Message: "once"}
	var submits sync.WaitGroup
	for range 10 {
		submits.Go(func() {
			accepted, err := api.Client.Submit(check.Context(t), request)
			if err != nil || accepted.ID != request.ID(turn.Operator) {
				t.Errorf("got %s, %v", accepted.ID, err)
			}
		})
	}
	submits.Wait()
	api.Succeeds(request.ID(turn.Operator))
	again := api.Submit(request)
	if again.Text != "echo: once" || len(f.Stub.Steps("start", "once")) != 1 {
		t.Errorf("the repeat gave %s after %d runs", check.Dump(again), len(f.Stub.Steps("start", "once")))
	}
	request.Message = "something else"
	_, err := api.Client.Submit(check.Context(t), request)
	testfleet.WantRefusal(t, err, turn.CodeKeyReused, "another body")
	request.Conversation, request.Images = "elsewhere", []turn.Image{testfleet.PNG(200_000)}
	api.Ask(request)
	api.Submit(request)
	if f.Streams.Count("turnpike_objects") != 1 {
		t.Errorf("a repeated request left %d objects", f.Streams.Count("turnpike_objects"))
	}
}

func TestOnlyOneTurnGetsThePlaceAfterAnother(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Serve()
	api := f.Operator()
	last := api.Ask(turn.Request{Conversation: "c", Model: "stub-cli/m", Message: "first"}).ID
	for round := range 3 {
		winners := make(chan turn.ID, 8)
		var submits sync.WaitGroup
		for range cap(winners) {
			submits.Go(func() {
				accepted, err := api.Client.Submit(check.Context(t), turn.Request{
					Conversation: "c", Model: "stub-cli/m", Message: "racer", After: last,
				})
				if err == nil {
					winners <- accepted.ID
				} else {
					testfleet.WantRefusal(t, err, turn.CodeConflict, "already follows")
				}
			})
		}
		submits.Wait()
		if len(winners) != 1 {
			t.Fatalf("round %d had %d winners", round, len(winners))
		}
		last = api.Succeeds(<-winners).ID
	}
	runs := len(f.Stub.Steps("start", "racer"))
	if runs != 3 {
		t.Errorf("%d racers ran", runs)
	}
	_, err := api.Client.Submit(check.Context(t), turn.Request{
		Conversation: "c", Model: "stub-cli/m", Message: "late",
		History: []turn.Message{{Role: turn.User, Content: "x"}},
	})
	testfleet.WantRefusal(t, err, turn.CodeConflict, "has begun")
}

func TestPinnedAgentRunsOnlyOnItsWorkersOneWriterAtATime(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Config.Set("agents.list", []object{
		{"id": "main", "default": true},
		{"id": "deploy", "workers": []string{"b"}, "tools": object{"exec": object{"security": "allowlist"}}},
	})
	f.Dispatcher()
	f.Worker("a")
	api := f.Operator()
	var ids []turn.ID
	for range 4 {
		request := turn.Request{Agent: "deploy", Model: "stub-cli/m", Message: "pinned LOCK:workspace SLEEP:30"}
		ids = append(ids, api.Submit(request).ID)
	}
	api.Ask(turn.Request{Model: "stub-cli/m", Message: "free"})
	waiting := api.Get(ids[0]).Waiting
	if !strings.Contains(waiting, "no worker offers stub-cli for agent deploy") {
		t.Errorf("the pinned turn says %q", waiting)
	}
	f.Worker("b")
	for _, id := range ids {
		worker := api.Succeeds(id).Worker
		if worker != "b" {
			t.Errorf("a pinned turn ran on %s", worker)
		}
	}
	overlaps := f.Stub.Steps("overlap", "")
	if len(overlaps) > 0 {
		t.Errorf("writers overlapped: %s", check.Dump(overlaps))
	}
}

func TestPausedProviderDoesNotBlockAPinnedAgentsOthers(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Config.Set("agents.list", []object{
		{"id": "deploy", "workers": []string{"a"}, "tools": object{"exec": object{"security": "allowlist"}}},
	})
	f.Dispatcher()
	f.Worker("a")
	api := f.Operator()
	api.Submit(turn.Request{Model: "stub-cli/m", Message: "first GATE:go"})
	f.Stub.Started("first", 1)
	held := api.Submit(turn.Request{Model: "stub-cli/m", Message: "held"}).ID
	api.Pause("stub-cli")
	f.Stub.Open("go")
	api.Ask(turn.Request{Model: "echo-cli/demo", Message: "passes"})
	got := api.Get(held)
	if got.State != turn.Queued {
		t.Errorf("the held turn is %s", check.Dump(got))
	}
	api.Resume("stub-cli")
	api.Succeeds(held)
}

// The CLI exits only once the test has seen its answer, and a second one fails if it starts before that.
func TestSerialLaneWaitsForAProcessThatLingersAfterItsAnswer(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	const script = `cd "$0"; mkdir running || exit 1
echo '{"type":"result","result":"saved later"}'
until [ -e heard ]; do sleep 0.01; done; sleep 0.3; rmdir running`
	folder := t.TempDir()
	f.Config.Backends["lingering"] = backends.Config{
		Command: "/bin/sh", Args: []string{"-c", script, folder}, Env: map[string]string{"PATH": "/usr/bin:/bin"},
		Output: backends.OutputJSONL, Serialize: new(true),
	}
	f.Serve()
	api := f.Operator()
	first := api.Submit(turn.Request{Model: "lingering/m", Message: "first"})
	second := api.Submit(turn.Request{Model: "lingering/m", Message: "second"})

	got := api.Succeeds(first.ID).Text
	if got != "saved later" {
		t.Errorf("the first turn answered %q", got)
	}
	check.Must(t, os.WriteFile(folder+"/heard", nil, 0o600))
	attempts := api.Succeeds(second.ID).Attempts
	if len(attempts) != 1 {
		t.Errorf("the second turn made the attempts %s", check.Dump(attempts))
	}
}

func TestTurnOutlastsManyLeasesAndRedeliveries(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Fleet.Options.Settings = testfleet.Lease(shortLease)
	f.Dispatcher()
	api := f.Operator()
	f.Worker("a")
	f.Worker("b")
	id := api.Submit(turn.Request{
		Model: "serial-cli/m", Message: fmt.Sprint("long SLEEP:", (5 * shortLease / 2).Milliseconds()),
	}).ID
	f.Stub.Started("long", 1)
	check.Must(t, f.Connect().Publish("$JS.ACK.turnpike_lanes.serial-cli.1.1.1.0.0", []byte("-NAK")))
	got := api.Succeeds(id)
	if testfleet.Outcomes(got) != "ok" || len(f.Stub.Steps("start", "long")) != 1 {
		t.Errorf("the turn is %s", check.Dump(got))
	}
	api.Ask(turn.Request{Model: "serial-cli/m", Message: "the lane is free again"})
}
