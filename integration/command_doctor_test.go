package integration

import (
	"os"
	"slices"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
)

func TestDoctorTellsProblemsFromNotesAndCreatesNoStore(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.Set("channels", object{})
	w.exits(w.run("doctor"), 0, "channels", "not installed", "claude-cli", program(t, "stubcli"))

	w.config.Set("agents.defaults.model", object{"primary": "stub-cli/m", "fallbacks": []string{"serial-cli/m"}})
	w.exits(w.run("doctor", "--live"), 0, "stub-cli/m answered", "serial-cli/m answered", "echo-cli/demo answered")
	w.stub.Break("stub-cli", "it broke")
	w.exits(w.run("doctor", "--live"), 1, "it broke", "1 problem")
	if _, err := os.Stat(w.path("data", "store")); err == nil {
		t.Error("doctor created the store")
	}
	left, _ := os.ReadDir(w.path("tmp"))
	if len(left) > 0 {
		t.Errorf("doctor left %v", left)
	}

	w.config.Set("skills.load.extraDirs", []string{w.path("no-skills")})
	w.exits(w.run("doctor"), 1, "no-skills does not exist")
	w.config.Delete("skills")

	w.config.Set("agents.defaults.model", "claude-cli/sonnet")
	w.exits(w.run("doctor", "--json"), 1, `{"verdict":"problem","subject":"claude-cli"`)
	w.exits(w.runWith([]string{"TURNPIKE_WORKER_BACKENDS=stub-cli"}, "doctor"), 0)
	w.dispatcher()
	w.exits(w.run("doctor"), 1, "no worker is up")
	w.config.Backends["stub-cli"] = backends.Config{Command: "stub", Output: "xml"}
	w.exits(w.run("doctor"), 2, "config.json5", "output")
}

func TestDoctorFindsTheRealCLIsAndRunsEach(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	mock := w.mock()
	for _, cli := range realcli.All() {
		home := w.login(cli.Provider, mock, cli, "dummy-key")
		w.config.Set("agents.defaults.model", modelOf(cli))
		env := slices.Concat(home.Env, []string{"TURNPIKE_WORKER_BACKENDS=" + cli.Provider})
		w.exits(w.runWith(env, "doctor", "--live"), 0, "login from", modelOf(cli)+" answered")
	}
}
