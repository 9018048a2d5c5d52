package scenarios

import (
	"testing"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestProviderThatLeftTheConfigWhilePausedCanBeResumedAndItsTurnsFallBack(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	lease := testfleet.Lease(2 * time.Second)
	f.Config.AddStub("old", func(backend *backends.Config) { backend.Serialize = new(false) })
	f.Config.AddStub("new", nil)
	main := object{"id": "main", "default": true}
	f.Config.Set("agents.list", []object{main, {"id": "deploy", "workers": []string{"worker"}}})
	first := f.Dispatcher(lease)
	api := f.Operator()
	api.Pause("old")
	held := api.Submit(turn.Request{Model: "old/m", Fallbacks: []string{"new/m"}, Message: "held"}).ID
	pinned := api.Submit(turn.Request{Agent: "deploy", Model: "old/m", Message: "pinned"}).ID
	first.Stop()

	delete(f.Config.Backends, "old")
	f.Config.Set("agents.list", []object{main})
	f.Serve(lease)
	api.AwaitWaiting(held, "run: turnpike resume old")
	api.AwaitWaiting(pinned, "run: turnpike resume old")
	api.Resume("OLD")
	api.Succeeds(held)
	// No other agent may stand in for one that is gone, so its turn waits until it is cancelled.
	api.AwaitWaiting(pinned, "no worker offers old for agent deploy")
	api.Cancel(pinned)

	check.Equal(t, check.Value(api.Client.Pause(check.Context(t), "old")).Paused, true)
	check.Equal(t, check.Value(api.Client.Resume(check.Context(t), "old")).Paused, false)
	for _, name := range []string{"never", "@deploy"} {
		_, err := api.Client.Pause(check.Context(t), name)
		testfleet.WantRefusal(t, err, turn.CodeUnknownModel, "there is no provider")
	}
}
