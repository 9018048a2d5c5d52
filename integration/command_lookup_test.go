package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

func TestCommandsTakeAUniquePrefixOfATurnsID(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	api, bot := w.asOperator(), w.asAccount("bot")
	ask := func(conversation, key, message string) turn.Request {
		return turn.Request{Model: "stub-cli/m", Conversation: conversation, Key: key, Message: message}
	}
	short := func(t turn.Turn) string { return string(t.ID[len(t.ID.Conversation())+1:][:4]) }
	good, bad := api.Finish(ask("c", "good", "good")), api.Finish(ask("c", "bad", "FAIL:it_broke"))
	for _, prefix := range []string{short(good), strings.ToUpper(short(good)), string(good.ID[:len(good.ID)-12])} {
		w.exits(w.run("show", prefix), 0, string(good.ID))
	}
	w.answers(w.run("watch", short(good)), "echo: good")
	w.exits(w.run("approve", short(good)), 1, "no approval of "+string(good.ID))
	w.exits(w.run("replay", "--dry-run", short(bad), string(bad.ID)), 0, "Would replay 1 of 1")
	w.exits(w.run(stubAgent("forked", "--fork", short(good))...), 0, "echo: forked")
	for _, prefix := range []string{"abc", "default.*", "default.>", "a.b.c.d", "default.abc.def"} {
		w.exits(w.run("show", prefix), 2, "is not a turn id; give")
	}

	// The same key gives the same last part in every conversation.
	theirs := bot.Submit(ask("c", "good", "theirs GATE:never"))
	w.exits(w.run("cancel", short(good)), 2, "ambiguous", string(good.ID), string(theirs.ID))
	w.exits(w.run("show", string(good.ID[:12])), 2, "ambiguous", string(good.ID), string(bad.ID))
	for _, prefix := range []string{short(bad), string(bad.ID[:len(bad.ID)-1]), "default.", "default"} {
		if got := w.exits(w.run("show", prefix, "--account", "bot"), 2, "nor the start"); strings.Contains(
			got.stderr, string(bad.ID)) {
			t.Errorf("another account's turn was named: %s", got.stderr)
		}
	}
	w.exits(w.run("cancel", short(good), "--account", "bot"), 0, "ancelled", string(theirs.ID))
	for index := range turn.MaxMatches {
		bot.Submit(ask("c", fmt.Sprint(index), "/new"))
	}
	w.exits(w.run("show", "bot."), 2, "and more")
}

func TestModelsAndStatusShowWhatIsInstalledConfiguredAndLoggedIn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	// Claude is installed without a login, OpenAI is configured without a key, and nobody asked for the others.
	check.Must(t, os.WriteFile(w.path("path", "claude"), []byte("#!/bin/sh\necho 99.0.0\n"), 0o700))
	w.config.Set("accounts.web.models", []string{"openai/gpt-5.5", "echo-cli/demo"})
	states := func(args ...string) map[string]turn.ModelState {
		byProvider := map[string]turn.ModelState{}
		listed := w.exits(w.run(append([]string{"models", "--json"}, args...)...), 0)
		for _, model := range printedLines[turn.Model](w, listed) {
			byProvider[turn.ProviderOf(model.Ref)] = model.State
		}
		return byProvider
	}
	checkBoth := func() {
		got := states()
		check.Equal(t, []turn.ModelState{got["echo-cli"], got["claude-cli"], got["codex-cli"]},
			[]turn.ModelState{turn.ModelReady, turn.ModelNoLogin, turn.ModelUnavailable})
		if usable := w.exits(w.run("agent", "hi"), 2, "echo-cli/demo"); strings.Contains(usable.stderr, "claude-cli") {
			t.Errorf("a model without a login is called usable: %s", usable.stderr)
		}
		shown := w.exits(w.run("status"), 0, "claude-cli", "openai", "stub-cli").stdout
		if strings.Contains(shown, "codex-cli") || strings.Contains(shown, "anthropic") {
			t.Errorf("status shows providers that nobody asked for:\n%s", shown)
		}
	}
	checkBoth()
	w.serve()
	checkBoth()
	w.exits(w.run("status", "--all"), 0, "codex-cli", "claude-cli 99.0.0 (no login)")
	w.exits(w.run("pause", "codex-cli"), 0)
	w.exits(w.run("status"), 0, "codex-cli")
	check.Equal(t, states()["codex-cli"], turn.ModelPaused)
	check.Equal(t, states("--account", "web"),
		map[string]turn.ModelState{"echo-cli": turn.ModelReady, "openai": turn.ModelUnavailable})
}

func TestBashCompletesCommandsFlagsAndValues(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	check.Must(t, os.WriteFile(w.path("cwd", "picture.png"), nil, 0o600))
	w.exits(w.run("completion", "csh"), 2, "bash")
	w.setEnv("PATH="+filepath.Dir(program(t, "turnpike")), "PS1=$ ", "TERM=dumb")
	cmd := w.command("turnpike", nil)
	cmd.Path, cmd.Args = check.Value(exec.LookPath("bash")), []string{"bash", "--norc", "-i"}
	bash := w.launchAtTerminal("bash", cmd).shows("$ ")
	bash.types(`eval "$(turnpike completion bash)"; echo load''ed`+"\n").shows("loaded", "$ ")
	for typed, want := range map[string]string{
		"conv\t--all\t":                     "conversations --all-accounts",
		"--account chat ag\t--no-app\t":     "--account chat agent --no-approvals",
		"chat --model=ec\t--thinking x\t":   "chat --model=echo-cli/demo --thinking xhigh",
		"agent --system --model --cha\t":    "agent --system --model --channel",
		"agent --image pic\t--priority b\t": "agent --image picture.png --priority batch",
		"completion f\t":                    "completion fish",
		"pause stu\t":                       "pause stub-cli",
		"__\t":                              "__",
	} {
		// The completed line is not run, but printed.
		bash.types("turnpike "+typed+"\x01echo is: \x05\n").shows("\nis: turnpike "+want+"\r\n", "$ ")
	}
}
