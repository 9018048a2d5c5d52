package integration

import (
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestMaxConcurrentHoldsAcrossWorkersAndFollowsTheConfig(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	width := func(n int) {
		w.config.AddStub("narrow-cli", func(c *backends.Config) { c.Serialize, c.MaxConcurrent = new(false), n })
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
	api := w.asOperator()
	var ids []turn.ID
	for range 5 {
		ids = append(ids, api.Submit(turn.Request{Model: "narrow-cli/m", Message: "held GATE:go"}).ID)
	}
	lane := func() turn.LaneStatus {
		lanes := api.Status().Lanes
		return lanes[slices.IndexFunc(lanes, func(lane turn.LaneStatus) bool { return lane.Name == "narrow-cli" })]
	}
	w.stub.Started("held", 2)
	api.Ask(turn.Request{Model: "stub-cli/m", Message: "meanwhile"})
	got := lane()
	if got.Running != 2 || got.Waiting != 3 || got.Width != 2 {
		t.Errorf("the lane is %s", check.Dump(got))
	}
	warnings := api.Status().Warnings
	if !strings.Contains(check.Dump(warnings), "configs differ") {
		t.Errorf("the warnings are %q", warnings)
	}

	narrow.stop()
	w.dispatcher()
	w.stub.Started("held", 3)
	got = lane()
	if got.Running != 3 || got.Waiting != 2 {
		t.Errorf("the widened lane is %s", check.Dump(got))
	}
	w.stub.Open("go")
	for _, id := range ids {
		api.Succeeds(id)
	}
}

func TestPauseHoldsALaneThroughARestart(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	first := w.serve()
	api := w.asOperator()
	api.Pause("stub-cli")
	id := api.Submit(turn.Request{Model: "stub-cli/m", Message: "held"}).ID
	first.stop()
	w.serve("TURNPIKE_LEASE=20s")
	api = w.asOperator()
	api.Ask(turn.Request{Model: "serial-cli/m", Message: "another lane"})
	held := api.Get(id)
	if !strings.Contains(held.Waiting, "stub-cli is paused") {
		t.Fatalf("the held turn is %s", check.Dump(held))
	}
	_, err := w.asAccount("web").Client.Resume(check.Context(t), "stub-cli")
	testfleet.WantRefusal(t, err, turn.CodeForbidden, "operator")
	api.Resume("stub-cli")
	api.Succeeds(id)
}
