package integration

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

// checkoutWorld has the agents "code" and "pinned", whose workspace is ~/checkout, and a home for each worker.
func checkoutWorld(t *testing.T) (w *world, api testfleet.Caller, start func(name string, env ...string) *process) {
	t.Helper()
	w = newWorld(t)
	w.config.Set("agents.list", []object{
		{"id": "main", "default": true}, {"id": "code", "workspace": "~/checkout"},
		{"id": "pinned", "workspace": "~/checkout", "workers": []string{"has", "lacks"}},
	})
	w.external()
	w.dispatcher()
	return w, w.asOperator(), func(name string, env ...string) *process {
		check.Must(t, os.MkdirAll(w.path(name), 0o700))
		return w.worker(name, append(env, "HOME="+w.path(name))...)
	}
}

func TestAgentsTurnsRunOnlyWhereItsWorkspaceIsAndHoldUpNoOthers(t *testing.T) {
	t.Parallel()
	w, api, start := checkoutWorld(t)
	check.Must(t, os.MkdirAll(w.path("has", "checkout"), 0o700))
	start("has", "TURNPIKE_WORKER_SLOTS=1")
	start("lacks")
	api.Submit(turn.Request{Agent: "code", Model: "stub-cli/m", Message: "fills GATE:go"})
	w.stub.Started("fills", 1)

	var ids []turn.ID
	for range 4 {
		for _, request := range []turn.Request{
			{Agent: "code", Model: "serial-cli/m", Message: "serial"},
			{Agent: "code", Model: "stub-cli/m", Message: "wide"},
			{Agent: "pinned", Model: "stub-cli/m", Message: "pinned"},
		} {
			ids = append(ids, api.Submit(request).ID)
		}
	}
	api.Ask(turn.Request{Model: "serial-cli/m", Message: "passes"})
	api.Ask(turn.Request{Model: "stub-cli/m", Message: "passes"})

	// A pause also holds the turns that have left the lane for a worker's queue.
	api.Pause("stub-cli")
	w.stub.Open("go")
	for index := 0; index < len(ids); index += 3 {
		api.Succeeds(ids[index])
	}
	w.stub.WantStarts("wide", 0)
	api.Resume("stub-cli")
	for _, id := range ids {
		got := api.Succeeds(id)
		if got.Worker != "has" || len(got.Attempts) != 1 {
			t.Errorf("the turn is %s", check.Dump(got))
		}
	}
	if _, err := os.Stat(w.path("lacks", "checkout")); err == nil {
		t.Error("a worker of a fleet made the workspace")
	}
}

func TestTurnWaitsForAWorkspaceThatComesAndGoes(t *testing.T) {
	t.Parallel()
	w, api, start := checkoutWorld(t)
	start("lacks")
	for _, request := range []turn.Request{
		{Agent: "code", Model: "serial-cli/m", Fallbacks: []string{"stub-cli/m"}, Message: "hi"},
		{Agent: "pinned", Model: "stub-cli/m", Message: "hi"},
	} {
		id, why := api.Submit(request).ID, "no worker has the workspace of agent "+request.Agent
		api.AwaitWaiting(id, why)
		api.Ask(turn.Request{Model: request.Model, Message: "passes"})
		status, doctor := w.run("status").stdout, w.run("doctor").stdout
		if !strings.Contains(status, why) || !strings.Contains(status, "lacks its workspace") ||
			!strings.Contains(doctor, why) || !strings.Contains(doctor, w.path("home", "checkout")) {
			t.Errorf("status says:\n%s\ndoctor says:\n%s", status, doctor)
		}
		check.Must(t, os.Mkdir(w.path("lacks", "checkout"), 0o700))
		got := api.Succeeds(id)
		if len(got.Attempts) != 1 {
			t.Errorf("the turn is %s", check.Dump(got))
		}
		check.Must(t, os.Remove(w.path("lacks", "checkout")))
	}
}

func TestServeCreatesAWorkspaceOnlyWhileItIsTheOnlyWorker(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.Set("agents.defaults.workspace", "~/checkout")
	w.serve("TURNPIKE_WORKER_NAME=serve")
	api := w.asOperator()
	api.Ask(turn.Request{Model: "stub-cli/m", Message: "alone"})
	check.Must(t, os.Remove(w.path("home", "checkout")))

	check.Must(t, os.MkdirAll(w.path("has", "checkout"), 0o700))
	other := w.worker("has", "HOME="+w.path("has"))
	check.Eventually(t, "serve to leave the agent to the other", func() bool {
		return slices.ContainsFunc(api.Status().Workers, func(p turn.Member) bool {
			return len(p.MissingWorkspaces) > 0
		})
	})
	for range 4 {
		got := api.Ask(turn.Request{Model: "stub-cli/m", Message: "joined"})
		if got.Worker != "has" {
			t.Errorf("the turn is %s", check.Dump(got))
		}
	}
	other.stop()
	api.AwaitWaiting(api.Submit(turn.Request{Model: "stub-cli/m", Message: "left"}).ID, "no worker has the workspace")
}
