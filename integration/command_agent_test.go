package integration

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

func TestAgentAnswersOnAFreshMachineAndSaysHowToContinue(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	unset := []string{"TURNPIKE_CONFIG=", "TURNPIKE_DATA_DIR="}
	w.answers(w.runWith(unset, "agent", "--model", "echo-cli/demo", "--message", "hi"), "hi")

	first := w.exits(w.run(stubAgent("one")...), 0, "[stub-cli/m on ")
	if strings.Contains(first.stderr, `"level"`) {
		t.Errorf("a private run logged: %s", first.stderr)
	}
	_, hint, _ := strings.Cut(first.stderr, "Continue with: turnpike ")
	next := strings.Fields(strings.Replace(hint, "'…'", "two", 1))
	w.exits(w.runWith([]string{"TURNPIKE_LOG_LEVEL=info"}, next...), 0, "echo: two", `"level":"info"`)
	one, two := w.stub.Started("one", 1), w.stub.Started("two", 1)
	if !two.Resumed || two.Session != one.Session {
		t.Errorf("the second turn ran in %q, and the first in %q", two.Session, one.Session)
	}
}

func TestAgentCarriesAnyTextAndEveryFlag(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	for _, message := range []string{"--help", "-x", "--", "a,b \x1b[31m việt\n\n"} {
		w.answers(w.run("agent", "--model", "echo-cli/demo", "-m", message), message)
	}
	piped := w.command("turnpike", nil, "agent", "--model", "echo-cli/demo")
	piped.Stdin = strings.NewReader("\ufefffrom stdin\n")
	w.answers(w.launch("agent", piped).wait(), "from stdin\n")

	const picture = "\x89PNG\r\n\x1a\n0123456789"
	check.Must(t, os.WriteFile(w.path("cwd", "a,b.png"), []byte(picture), 0o600))
	args := stubAgent("flags", "--json", "--session-id", "chat", "--key", "k", "--system", "-be brief",
		"--image", "a,b.png", "--thinking", "HIGH", "--timeout", "80")
	first, again := w.printedTurns(w.exits(w.run(args...), 0)), w.printedTurns(w.exits(w.run(args...), 0))
	if len(first) != 1 || first[0].Conversation != "chat" || first[0].Text != "echo: flags" ||
		again[0].ID != first[0].ID {
		t.Errorf("printed %s, then %s", check.Dump(first), check.Dump(again))
	}
	runs := w.stub.Steps("start", "flags")
	if len(runs) != 1 || !strings.Contains(runs[0].System, "-be brief") ||
		!slices.Equal(runs[0].Images, []int{len(picture)}) {
		t.Errorf("the stub saw %s", check.Dump(runs))
	}

	id := strings.TrimSpace(w.exits(w.run(stubAgent("later GATE:go", "--detach")...), 0).stdout)
	watch := w.start("watch", id).prints("echo: ")
	w.stub.Open("go")
	w.answers(watch.wait(), "echo: later GATE:go")
}

func TestAgentExplainsBadInputAndFailures(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for want, args := range map[string][]string{
		"the message is empty": {"agent", "--model", "stub-cli/m"},
		"not valid UTF-8":      stubAgent("\xff"),
		"thinking level":       stubAgent("hi", "--thinking", "hard"),
		"missing.png":          stubAgent("hi", "--image", "missing.png"),
		"--detach needs":       stubAgent("hi", "--detach"),
		"--bogus":              {"agent", "--bogus", "x"},
		"must be 1 to 64":      stubAgent("hi", "--account", "No Good"),
	} {
		w.exits(w.run(args...), 2, want)
	}
	w.exits(w.runWith([]string{"TURNPIKE_LEASE=soon"}, stubAgent("hi")...), 2, "TURNPIKE_LEASE")
	if _, err := os.Stat(w.path("data")); err == nil {
		t.Error("bad input created the data folder")
	}

	w.exits(w.run("agent", "-m", "hi", "--model", "claude-cli/sonnet"), 1, "cliBackends.claude-cli.command")
	w.serve()
	listed := w.exits(w.run("agent", "-m", "hi"), 2, "echo-cli/demo")
	if strings.Contains(listed.stderr, "claude-cli") {
		t.Errorf("listed a model that is not usable: %s", listed.stderr)
	}
	w.exits(w.run("agent", "-m", "hi", "--model", "nope/m"), 2, "stub-cli")
	w.exits(w.run(stubAgent("FAIL:limited")...), 1, "rate_limit", "turnpike replay ")

	w.stub.Break("serial-cli", "529 overloaded")
	fellBack := w.run("agent", "-m", "hi", "--model", "serial-cli/m", "--fallback", "echo-cli/demo")
	w.answers(w.exits(fellBack, 0, "overloaded", "[echo-cli/demo on "), "hi")
}

func TestAgentSaysWhenPrintedTextIsVoid(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const message = "GATE:go FAIL:busy"
	agent := w.start(stubAgent(message, "--fallback", "echo-cli/demo")...).prints("echo: ")
	w.stub.Open("go")
	w.answers(w.exits(agent.wait(), 0, "is void"), "echo: \n"+message)
}

func TestCtrlCAndAClosedPipeCancelTheTurn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	agent := w.start(stubAgent("interrupted GATE:never")...).prints("echo: ")
	agent.signal(syscall.SIGINT)
	w.exits(agent.wait(), 1, "cancelled")

	agent, stdout := w.startPiped(stubAgent("unread DELTAS:100000:20")...)
	check.Must(t, stdout.Close())
	w.exits(agent.wait(), 1)

	turns := w.printedTurns(w.run("turns", "--json"))
	if len(turns) != 2 || turns[0].State != turn.Cancelled || turns[1].State != turn.Cancelled {
		t.Errorf("the turns are %s", check.Dump(turns))
	}
	for _, run := range w.stub.Steps("start", "") {
		if alive(run.PID) {
			t.Errorf("the CLI of %q still runs", run.Line)
		}
	}
}
