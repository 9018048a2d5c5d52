package scenarios

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

const waitsForWorkspace = "waiting for the workspace of agent"

// writingFleet has the agents "direct", "linked" and "reader" on one folder, and "elsewhere" on another. Its backends
// "parallel" and "serial" hold the message "hold" until release is closed.
type writingFleet struct {
	*testfleet.Harness
	holding, release chan struct{}

	writing sync.Mutex
	// written has the messages that were run in the shared folder with tools, in order.
	written []string
}

func newWritingFleet(t *testing.T) *writingFleet {
	t.Helper()
	f := &writingFleet{holding: make(chan struct{}), release: make(chan struct{})}
	root, elsewhere := t.TempDir(), t.TempDir()
	shared, link := filepath.Join(root, "shared"), filepath.Join(root, "link")
	check.Must(t, os.Mkdir(shared, 0o700))
	check.Must(t, os.Symlink(shared, link))
	script := func(ctx context.Context, run testfleet.Run) (backends.Result, error) {
		if setup := run.Launch.Setup; setup.Policy != backends.PolicyDeny && setup.Workspace != elsewhere {
			if !f.writing.TryLock() {
				t.Errorf("%q writes beside another turn", run.Prompt.Text)
				return backends.Result{Text: "beside"}, nil
			}
			defer f.writing.Unlock()
			f.written = append(f.written, run.Prompt.Text)
		}
		if run.Prompt.Text == "hold" {
			close(f.holding)
			select {
			case <-f.release:
			case <-ctx.Done():
			}
		}
		return backends.Result{Text: "done"}, ctx.Err()
	}
	parallel := testfleet.Scripted("parallel", backends.Traits{Confined: true}, script)
	serial := testfleet.Scripted("serial", backends.Traits{Confined: true}, script)
	parallel.Defaults.SideEffects, serial.Defaults = nil, backends.Config{Serialize: new(true)}
	f.Harness = testfleet.New(t, testfleet.Options{Backends: []backends.Backend{parallel, serial}})
	f.Config.SetModels("parallel/m")
	f.Config.Set("tools.exec.security", "allowlist")
	f.Config.Set("agents.list", []object{
		{"id": "direct", "workspace": shared}, {"id": "linked", "workspace": link},
		{"id": "pinned", "workspace": shared, "workers": []string{"second"}},
		{"id": "reader", "workspace": shared, "tools": object{"exec": object{"security": "deny"}}},
		{"id": "elsewhere", "workspace": elsewhere},
	})
	f.Dispatcher()
	return f
}

func (f *writingFleet) hold() turn.ID {
	id := f.Operator().Submit(turn.Request{Message: "hold"}).ID
	<-f.holding
	return id
}

func TestTurnsTakeTheirWorkspaceInOrderAndHoldUpNoOthers(t *testing.T) {
	t.Parallel()
	f := newWritingFleet(t)
	f.Worker("worker", testfleet.Slots(2))
	api, holder := f.Operator(), f.hold()
	var waiting []turn.ID
	for index := range 4 {
		request := turn.Request{Agent: "linked", Model: "serial/m", Message: fmt.Sprint(index)}
		waiting = append(waiting, api.Submit(request).ID)
		api.AwaitWaiting(waiting[index], waitsForWorkspace+" linked")
	}
	// The waiting turns have neither the one free slot nor the serial lane.
	api.Ask(turn.Request{Agent: "reader", Model: "serial/m", Message: "no tools"})
	api.Ask(turn.Request{Agent: "direct", Message: "no tools", Stateless: true})
	api.Ask(turn.Request{Agent: "elsewhere", Model: "serial/m", Message: "another folder"})
	api.Cancel(waiting[1])
	cancelled := api.Wait(waiting[1])
	check.Equal(t, []any{cancelled.State, len(cancelled.Attempts)}, []any{turn.Cancelled, 0})

	close(f.release)
	for _, id := range []turn.ID{holder, waiting[0], waiting[2], waiting[3]} {
		check.Equal(t, testfleet.Outcomes(api.Succeeds(id)), "ok")
	}
	f.writing.Lock()
	check.Equal(t, f.written, []string{"hold", "0", "2", "3"})
}

func TestWorkersOfOneHostShareAWorkspaceAndADrainLosesNoWaiter(t *testing.T) {
	t.Parallel()
	f := newWritingFleet(t)
	f.Worker("first", testfleet.Slots(1))
	api, ids := f.Operator(), []turn.ID{f.hold()}
	second := f.Worker("second")
	for _, agent := range []string{"linked", "pinned", "direct"} {
		ids = append(ids, api.Submit(turn.Request{Agent: agent, Message: agent}).ID)
		api.AwaitWaiting(ids[len(ids)-1], waitsForWorkspace)
	}
	check.Must(t, second.Stop())
	f.Worker("second")
	for index := range 20 {
		ids = append(ids, api.Submit(turn.Request{Message: fmt.Sprint(index)}).ID)
	}
	close(f.release)
	for _, id := range ids {
		check.Equal(t, testfleet.Outcomes(api.Succeeds(id)), "ok")
	}
}
