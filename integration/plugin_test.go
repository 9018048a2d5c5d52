package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/turn"
)

// buildOutside builds the example worker in a module of its own, where internal packages are out of reach.
func (w *world) buildOutside() string {
	const turnpike = "github.com/turnpike/turnpike"
	folder := w.path("outside")
	check.Must(w.t, os.CopyFS(folder, os.DirFS("../examples/plugin-worker")))
	module := strings.Replace(string(check.Value(os.ReadFile("../go.mod"))), turnpike, "example.com/outside", 1)
	module += "\nrequire " + turnpike + " v0.0.0\nreplace " + turnpike + " => " + check.Value(filepath.Abs("..")) + "\n"
	check.Must(w.t, os.WriteFile(filepath.Join(folder, "go.mod"), []byte(module), 0o600))
	check.Must(w.t, os.WriteFile(filepath.Join(folder, "go.sum"), check.Value(os.ReadFile("../go.sum")), 0o600))
	build := exec.Command("go",
		slices.Concat([]string{"build", "-ldflags=-w"}, raceFlag(), []string{"-o", "worker", "."})...)
	build.Dir = folder
	output, err := build.CombinedOutput()
	if err != nil {
		w.t.Fatalf("%v: %s", err, output)
	}
	return filepath.Join(folder, "worker")
}

func TestWorkerBuiltOutsideTheModuleRunsItsPlugins(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	mock := w.mock()
	home := w.login("user", mock, realcli.Claude, "key")
	w.config.Backends["parrot"] = backends.Config{Args: []string{"mine:", "--interactive"}, SideEffects: new(false)}
	w.config.Set("mcp.conversationTools", true)
	w.dispatcher()
	cmd := w.command("worker", append(home.Env, "TURNPIKE_WORKER_BACKENDS=parrot,claude-cli"))
	cmd.Path = w.buildOutside()
	w.launch("plugin worker", cmd).logged("worker ready")
	api := w.asAccount("web")

	request := turn.Request{
		Conversation: "c", Channel: "telegram", Model: "parrot/p", Message: "/think high a red basket",
	}
	answer := api.Ask(request).Text
	if answer != "mine: --model p --effort high a green basket" {
		t.Errorf("the plugin's backend answered %q", answer)
	}
	request.Model, request.Message = "", "/think low"
	api.Ask(request)
	request.Model = modelOf(realcli.Claude)
	request.Message = "ask" + mockapi.Tool("mcp__openclaw__who_asks", "{}") +
		mockapi.Tool("mcp__openclaw__conversation_history", "{}")
	got := api.Ask(request)
	if !strings.Contains(got.Text, "web on telegram") || !strings.Contains(got.Text, "mine: --model") ||
		len(got.Attempts[0].Tools) != 2 || got.Attempts[0].SideEffects {
		t.Errorf("the turn with tools is %s", check.Dump(got))
	}
	seen := wantSeen(t, mock, "ask")
	if seen.Effort != "low" {
		t.Errorf("the conversation's thinking level reached the model as %q", seen.Effort)
	}
}
