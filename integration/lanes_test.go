package integration

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

func TestSerialLaneRunsInOrderWhileParallelLaneOverlaps(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.external()
	w.dispatcher()
	w.worker("a", "TURNPIKE_WORKER_SLOTS=2")
	w.worker("b", "TURNPIKE_WORKER_SLOTS=2")
	api := w.operator()

	var lines []string
	var ids []turn.ID
	for index := range 12 {
		lines = append(lines, fmt.Sprintf("serial %d LOCK:lane SLEEP:20", index))
		ids = append(ids, api.submit(turn.Request{Model: "serial-cli/m", Message: lines[index]}).ID)
	}
	for index, id := range ids {
		if got := api.succeeds(id).Text; got != "echo: "+lines[index] {
			t.Errorf("turn %d answered %q", index, got)
		}
	}
	for index, start := range w.steps("start", "serial") {
		if start.Line != lines[index] {
			t.Errorf("run %d was %q", index, start.Line)
		}
	}
	if overlaps := w.steps("overlap", ""); len(overlaps) > 0 {
		t.Errorf("the serial lane overlapped: %s", dump(overlaps))
	}

	ids = nil
	for range 4 {
		ids = append(ids, api.submit(turn.Request{Model: "stub-cli/m", Message: "parallel GATE:go"}).ID)
	}
	w.started("parallel", 4) // All four are running, which takes both workers.
	w.open("go")
	for _, id := range ids {
		api.succeeds(id)
	}
}

func TestConversationRunsInOrderAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	api := w.operator()
	var ids []turn.ID
	for index, model := range []string{"stub-cli/m", "serial-cli/m", "stub-cli/m", "stub-cli/m"} {
		ids = append(ids, api.submit(turn.Request{Conversation: "slow", Model: model, Message: fmt.Sprintf("slow %d LOCK:slow GATE:go", index)}).ID)
	}
	w.started("slow 0", 1)
	api.ask(turn.Request{Conversation: "other", Model: "serial-cli/m", Message: "not held up"})
	if waiting := api.get(ids[2]).Waiting; !strings.Contains(waiting, "behind 2") {
		t.Errorf("the third turn says %q", waiting)
	}
	w.open("go")
	last := api.succeeds(ids[3])
	starts := w.steps("start", "slow")
	for index, start := range starts {
		if !strings.HasPrefix(start.Line, fmt.Sprint("slow ", index)) {
			t.Errorf("run %d was %q", index, start.Line)
		}
	}
	if len(starts) != 4 || len(w.steps("overlap", "")) > 0 {
		t.Fatalf("%d runs, overlaps %s", len(starts), dump(w.steps("overlap", "")))
	}
	if !last.Session.Resumed || last.Session.ID != starts[0].Session || starts[3].Session != starts[0].Session {
		t.Errorf("the last turn ran in %s, and the first in %s", dump(last.Session), starts[0].Session)
	}
}

func TestMaxConcurrentHoldsAcrossWorkersAndFollowsTheConfig(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	width := func(n int) {
		w.addStub("narrow-cli", func(c *backends.Config) { c.Serialize, c.MaxConcurrent = new(false), n })
	}
	width(3)
	w.external()
	first := w.launchWorker("a") // A worker may start before any dispatcher.
	first.logged("waiting for NATS and a dispatcher")
	width(2)
	narrow := w.dispatcher()
	first.logged("worker ready")
	width(3)
	w.worker("b")
	api := w.operator()
	var ids []turn.ID
	for range 5 {
		ids = append(ids, api.submit(turn.Request{Model: "narrow-cli/m", Message: "held GATE:go"}).ID)
	}
	lane := func() turn.LaneStatus {
		lanes := api.status().Lanes
		return lanes[slices.IndexFunc(lanes, func(lane turn.LaneStatus) bool { return lane.Name == "narrow-cli" })]
	}
	w.started("held", 2)
	api.ask(turn.Request{Model: "stub-cli/m", Message: "meanwhile"})
	if got := lane(); got.Running != 2 || got.Waiting != 3 || got.Width != 2 {
		t.Errorf("the lane is %s", dump(got))
	}
	if warnings := api.status().Warnings; !strings.Contains(dump(warnings), "configs differ") {
		t.Errorf("the warnings are %q", warnings)
	}

	narrow.stop()
	w.dispatcher()
	w.started("held", 3)
	if got := lane(); got.Running != 3 || got.Waiting != 2 {
		t.Errorf("the widened lane is %s", dump(got))
	}
	w.open("go")
	for _, id := range ids {
		api.succeeds(id)
	}
}

func TestWorkerRefusesALaneWiderThanItsOwnConfig(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.external()
	w.dispatcher()
	w.addStub("stub-cli", nil)
	w.worker("strict")
	api := w.operator()
	id := api.submit(turn.Request{Model: "stub-cli/m", Message: "hi"}).ID
	eventually(t, "the turn to name the cause", func() bool { return strings.Contains(api.get(id).Waiting, "wider than the 1 at a time") })
	w.addStub("stub-cli", func(c *backends.Config) { c.Serialize = new(false) })
	w.worker("lenient")
	if worker := api.succeeds(id).Worker; worker != "lenient" {
		t.Errorf("it ran on %s", worker)
	}
}

func TestSubmitIsIdempotentByKeyAcrossDispatchers(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.external()
	w.dispatcher()
	w.dispatcher()
	w.worker("a")
	api := w.operator()
	request := turn.Request{Key: "k 1/ü*>", Model: "stub-cli/m", Message: "once"}
	var submits sync.WaitGroup
	for range 10 {
		submits.Go(func() {
			if accepted, err := api.Submit(within(t), request); err != nil || accepted.ID != request.ID(turn.Operator) {
				t.Errorf("got %s, %v", accepted.ID, err)
			}
		})
	}
	submits.Wait()
	api.succeeds(request.ID(turn.Operator))
	if again := api.submit(request); again.Text != "echo: once" || len(w.steps("start", "once")) != 1 {
		t.Errorf("the repeat gave %s after %d runs", dump(again), len(w.steps("start", "once")))
	}
	request.Message = "something else"
	_, err := api.Submit(within(t), request)
	wantRefusal(t, err, turn.CodeKeyReused, "another body")
	request.Conversation, request.Images = "elsewhere", []turn.Image{png(200_000)}
	api.ask(request)
	if api.submit(request); w.stored("turnpike_objects") != 1 {
		t.Errorf("a repeated request left %d objects", w.stored("turnpike_objects"))
	}
}

func wantRefusal(t *testing.T, err error, code turn.Code, text string) {
	t.Helper()
	if err == nil {
		t.Errorf("want a refusal that says %q, got none", text)
	} else if refusal := turn.AsRefusal(err); refusal.Code != code || !strings.Contains(refusal.Message, text) {
		t.Errorf("want %s with %q, got %s", code, text, dump(refusal))
	}
}

func TestOnlyOneTurnGetsThePlaceAfterAnother(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	api := w.operator()
	last := api.ask(turn.Request{Conversation: "c", Model: "stub-cli/m", Message: "first"}).ID
	for round := range 3 {
		winners := make(chan turn.ID, 8)
		var submits sync.WaitGroup
		for range cap(winners) {
			submits.Go(func() {
				accepted, err := api.Submit(within(t), turn.Request{Conversation: "c", Model: "stub-cli/m", Message: "racer", After: last})
				if err == nil {
					winners <- accepted.ID
				} else {
					wantRefusal(t, err, turn.CodeConflict, "already follows")
				}
			})
		}
		if submits.Wait(); len(winners) != 1 {
			t.Fatalf("round %d had %d winners", round, len(winners))
		}
		last = api.succeeds(<-winners).ID
	}
	if runs := len(w.steps("start", "racer")); runs != 3 {
		t.Errorf("%d racers ran", runs)
	}
	_, err := api.Submit(within(t), turn.Request{Conversation: "c", Model: "stub-cli/m", Message: "late", History: []turn.Message{{Role: turn.User, Content: "x"}}})
	wantRefusal(t, err, turn.CodeConflict, "has begun")
}

func TestPauseHoldsALaneThroughARestart(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	first := w.serve()
	api := w.operator()
	_, err := api.Pause(within(t), "stub-cli")
	must(t, err)
	id := api.submit(turn.Request{Model: "stub-cli/m", Message: "held"}).ID
	first.stop()
	w.serve("TURNPIKE_LEASE=20s")
	api = w.operator()
	api.ask(turn.Request{Model: "serial-cli/m", Message: "another lane"})
	if held := api.get(id); !strings.Contains(held.Waiting, "stub-cli is paused") {
		t.Fatalf("the held turn is %s", dump(held))
	}
	_, err = w.caller("web").Resume(within(t), "stub-cli")
	wantRefusal(t, err, turn.CodeForbidden, "operator")
	_, err = api.Resume(within(t), "stub-cli")
	must(t, err)
	api.succeeds(id)
}

func TestPinnedAgentRunsOnlyOnItsWorkersOneWriterAtATime(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set("agents.list", []object{{"id": "main", "default": true}, {"id": "deploy", "workers": []string{"b"}, "tools": object{"exec": object{"security": "allowlist"}}}})
	w.external()
	w.dispatcher()
	w.worker("a")
	api := w.operator()
	var ids []turn.ID
	for range 4 {
		ids = append(ids, api.submit(turn.Request{Agent: "deploy", Model: "stub-cli/m", Message: "pinned LOCK:workspace SLEEP:30"}).ID)
	}
	api.ask(turn.Request{Model: "stub-cli/m", Message: "free"})
	if waiting := api.get(ids[0]).Waiting; !strings.Contains(waiting, "no worker offers stub-cli for agent deploy") {
		t.Errorf("the pinned turn says %q", waiting)
	}
	w.worker("b")
	for _, id := range ids {
		if worker := api.succeeds(id).Worker; worker != "b" {
			t.Errorf("a pinned turn ran on %s", worker)
		}
	}
	if overlaps := w.steps("overlap", ""); len(overlaps) > 0 {
		t.Errorf("writers overlapped: %s", dump(overlaps))
	}
}

func TestPausedProviderDoesNotBlockAPinnedAgentsOthers(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set("agents.list", []object{{"id": "deploy", "workers": []string{"a"}, "tools": object{"exec": object{"security": "allowlist"}}}})
	w.serve("TURNPIKE_WORKER_NAME=a")
	api := w.operator()
	api.submit(turn.Request{Model: "stub-cli/m", Message: "first GATE:go"})
	w.started("first", 1)
	held := api.submit(turn.Request{Model: "stub-cli/m", Message: "held"}).ID
	eventually(t, "its ticket", func() bool { return w.stored("turnpike_lanes") == 2 })
	value(api.Pause(within(t), "stub-cli"))
	w.open("go")
	api.ask(turn.Request{Model: "echo-cli/demo", Message: "passes"})
	if got := api.get(held); got.State != turn.Queued {
		t.Errorf("the held turn is %s", dump(got))
	}
	value(api.Resume(within(t), "stub-cli"))
	api.succeeds(held)
}
