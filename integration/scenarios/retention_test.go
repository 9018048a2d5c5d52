package scenarios

import (
	"strings"
	"testing"
	"time"

	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestSweepRemovesIdleConversationsAndSparesThoseInUse(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Fleet.Options.Settings = func(s *settings.Settings) { s.Retention, s.RetentionGiven = 3*time.Second, true }
	f.Dispatcher()
	f.Dispatcher()
	f.Worker("a")
	api := f.Operator()
	beginning := api.Submit(turn.Request{Conversation: "busy", Model: "stub-cli/m", Message: "the beginning"})
	open := api.Submit(turn.Request{Conversation: "busy", Model: "stub-cli/m", Message: "open GATE:go"})
	later := api.Submit(turn.Request{
		Conversation: "busy", Model: "serial-cli/m", Message: "later", Images: []turn.Image{testfleet.PNG(200_000)},
	})
	f.Stub.Started("open", 1)
	idle := api.Ask(turn.Request{Conversation: "idle", Model: "stub-cli/m", Message: "idle BYTES:200000"})
	unserved := api.Submit(turn.Request{Model: "claude-cli/opus", Message: "no worker has this"})
	api.Cancel(unserved.ID)

	check.Eventually(t, "the idle conversation to go", func() bool {
		_, err := api.Client.Get(check.Context(t), idle.ID)
		return err != nil && turn.AsRefusal(err).Code == turn.CodeNotFound
	})
	api.Succeeds(beginning.ID)
	f.Stub.Open("go")
	api.Succeeds(open.ID)
	api.Succeeds(later.ID)
	run := f.Stub.Started("later", 1)
	if !strings.Contains(run.Prompt, "the beginning") || len(run.Images) != 1 {
		t.Errorf("the last turn's CLI got %s", check.Dump(run))
	}
	check.Eventually(t, "the store to be empty", func() bool {
		return f.Streams.Count("turnpike_turns", "turnpike_objects", "turnpike_lanes", "KV_turnpike_sessions",
			"KV_turnpike_preludes") == 0 && f.Streams.Count("turnpike_pages") <= 1
	})
}

func TestFullStoreRefusesNewTurnsAndFinishesAcceptedOnes(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Serve(func(s *settings.Settings) { s.Limits.StoreBytes = 300_000 })
	api := f.Operator()
	request := turn.Request{
		Conversation: "big", Key: "k", Model: "stub-cli/m", Message: "accepted BYTES:100000 GATE:go",
		Images: []turn.Image{testfleet.PNG(104_000)}, // With the room for its result, this all but fills the store.
	}
	accepted := api.Submit(request)
	check.Eventually(t, "the warning", func() bool {
		return strings.Contains(check.Dump(api.Status().Warnings), "TURNPIKE_MAX_STORE_BYTES")
	})
	_, err := api.Client.Submit(check.Context(t), turn.Request{Model: "stub-cli/m", Message: "one more"})
	testfleet.WantRefusal(t, err, turn.CodeStoreFull, "TURNPIKE_MAX_STORE_BYTES")
	api.Submit(request)
	f.Stub.Open("go")
	api.Succeeds(accepted.ID)

	_, err = api.Client.Forget(check.Context(t), "big")
	check.Must(t, err)
	check.Eventually(t, "room", func() bool {
		_, err := api.Client.Submit(check.Context(t), turn.Request{Model: "stub-cli/m", Message: "one more"})
		return err == nil
	})
}
