package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/turn"
)

// buildOutside builds the example worker in a module of its own, where internal packages are out of reach.
func (w *world) buildOutside() string {
	const turnpike = "github.com/turnpike/turnpike"
	folder := w.path("outside")
	must(w.t, os.CopyFS(folder, os.DirFS("../examples/plugin-worker")))
	module := strings.Replace(string(value(os.ReadFile("../go.mod"))), turnpike, "example.com/outside", 1)
	module += "\nrequire " + turnpike + " v0.0.0\nreplace " + turnpike + " => " + value(filepath.Abs("..")) + "\n"
	must(w.t, os.WriteFile(filepath.Join(folder, "go.mod"), []byte(module), 0o600))
	must(w.t, os.WriteFile(filepath.Join(folder, "go.sum"), value(os.ReadFile("../go.sum")), 0o600))
	build := exec.Command("go", slices.Concat([]string{"build", "-ldflags=-w"}, raceFlag(), []string{"-o", "worker", "."})...)
	build.Dir = folder
	if output, err := build.CombinedOutput(); err != nil {
		w.t.Fatalf("%v: %s", err, output)
	}
	return filepath.Join(folder, "worker")
}

func TestWorkerBuiltOutsideTheModuleRunsItsPlugins(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	mock := w.mock()
	home := w.login("user", mock, realcli.Claude, "key")
	w.backends["parrot"] = backends.Config{Args: []string{"mine:", "--interactive"}, SideEffects: new(false)}
	w.set("mcp.conversationTools", true)
	w.dispatcher()
	cmd := w.command("worker", append(home.Env, "TURNPIKE_WORKER_BACKENDS=parrot,claude-cli"))
	cmd.Path = w.buildOutside()
	w.launch("plugin worker", cmd).logged("worker ready")
	api := w.caller("web")

	request := turn.Request{Conversation: "c", Channel: "telegram", Model: "parrot/p", Message: "/think high a red basket"}
	if got := api.ask(request).Text; got != "mine: --model p --effort high a green basket" {
		t.Errorf("the plugin's backend answered %q", got)
	}
	request.Model, request.Message = "", "/think low"
	api.ask(request)
	request.Model, request.Message = modelOf(realcli.Claude), "ask"+mockapi.Tool("mcp__openclaw__who_asks", "{}")+mockapi.Tool("mcp__openclaw__conversation_history", "{}")
	got := api.ask(request)
	if !strings.Contains(got.Text, "web on telegram") || !strings.Contains(got.Text, "mine: --model") || len(got.Attempts[0].Tools) != 2 || got.Attempts[0].SideEffects {
		t.Errorf("the turn with tools is %s", dump(got))
	}
	if seen := wantSeen(t, mock, "ask"); seen.Effort != "low" {
		t.Errorf("the conversation's thinking level reached the model as %q", seen.Effort)
	}
}
