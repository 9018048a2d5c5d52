package integration

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/turn"
)

// checkoutWorld has the agents "code" and "pinned", whose workspace is ~/checkout, and a home for each worker.
func checkoutWorld(t *testing.T) (w *world, api caller, start func(name string, env ...string) *process) {
	t.Helper()
	w = newWorld(t)
	w.set("agents.list", []object{
		{"id": "main", "default": true}, {"id": "code", "workspace": "~/checkout"},
		{"id": "pinned", "workspace": "~/checkout", "workers": []string{"has", "lacks"}},
	})
	w.external()
	w.dispatcher()
	return w, w.operator(), func(name string, env ...string) *process {
		must(t, os.MkdirAll(w.path(name), 0o700))
		return w.worker(name, append(env, "HOME="+w.path(name))...)
	}
}

func (c caller) awaitWaiting(id turn.ID, words string) {
	c.t.Helper()
	eventually(c.t, "the turn to say "+words, func() bool { return strings.Contains(c.get(id).Waiting, words) })
}

func TestAgentsTurnsRunOnlyWhereItsWorkspaceIsAndHoldUpNoOthers(t *testing.T) {
	t.Parallel()
	w, api, start := checkoutWorld(t)
	must(t, os.MkdirAll(w.path("has", "checkout"), 0o700))
	start("has", "TURNPIKE_WORKER_SLOTS=1")
	start("lacks")
	api.submit(turn.Request{Agent: "code", Model: "stub-cli/m", Message: "fills GATE:go"})
	w.started("fills", 1)

	var ids []turn.ID
	for range 4 {
		for _, request := range []turn.Request{
			{Agent: "code", Model: "serial-cli/m", Message: "serial"}, {Agent: "code", Model: "stub-cli/m", Message: "wide"},
			{Agent: "pinned", Model: "stub-cli/m", Message: "pinned"},
		} {
			ids = append(ids, api.submit(request).ID)
		}
	}
	api.ask(turn.Request{Model: "serial-cli/m", Message: "passes"})
	api.ask(turn.Request{Model: "stub-cli/m", Message: "passes"})

	// A pause also holds the turns that have left the lane for a worker's queue.
	value(api.Pause(within(t), "stub-cli"))
	w.open("go")
	for index := 0; index < len(ids); index += 3 {
		api.succeeds(ids[index])
	}
	w.requireStarts("wide", 0)
	value(api.Resume(within(t), "stub-cli"))
	for _, id := range ids {
		if got := api.succeeds(id); got.Worker != "has" || len(got.Attempts) != 1 {
			t.Errorf("the turn is %s", dump(got))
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
		id, why := api.submit(request).ID, "no worker has the workspace of agent "+request.Agent
		api.awaitWaiting(id, why)
		api.ask(turn.Request{Model: request.Model, Message: "passes"})
		status, doctor := w.run("status").stdout, w.run("doctor").stdout
		if !strings.Contains(status, why) || !strings.Contains(status, "lacks its workspace") ||
			!strings.Contains(doctor, why) || !strings.Contains(doctor, w.path("home", "checkout")) {
			t.Errorf("status says:\n%s\ndoctor says:\n%s", status, doctor)
		}
		must(t, os.Mkdir(w.path("lacks", "checkout"), 0o700))
		if got := api.succeeds(id); len(got.Attempts) != 1 {
			t.Errorf("the turn is %s", dump(got))
		}
		must(t, os.Remove(w.path("lacks", "checkout")))
	}
}

func TestServeCreatesAWorkspaceOnlyWhileItIsTheOnlyWorker(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set("agents.defaults.workspace", "~/checkout")
	w.serve("TURNPIKE_WORKER_NAME=serve")
	api := w.operator()
	api.ask(turn.Request{Model: "stub-cli/m", Message: "alone"})
	must(t, os.Remove(w.path("home", "checkout")))

	must(t, os.MkdirAll(w.path("has", "checkout"), 0o700))
	other := w.worker("has", "HOME="+w.path("has"))
	eventually(t, "serve to leave the agent to the other", func() bool {
		return slices.ContainsFunc(api.status().Workers, func(p turn.Process) bool { return len(p.MissingWorkspaces) > 0 })
	})
	for range 4 {
		if got := api.ask(turn.Request{Model: "stub-cli/m", Message: "joined"}); got.Worker != "has" {
			t.Errorf("the turn is %s", dump(got))
		}
	}
	other.stop()
	api.awaitWaiting(api.submit(turn.Request{Model: "stub-cli/m", Message: "left"}).ID, "no worker has the workspace")
}
