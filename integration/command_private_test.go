package integration

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/turnpike/turnpike/internal/signals"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

func TestTenAgentsAtOnceOnAnEmptyDataFolderAllAnswer(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var agents []*process
	for index := range 10 {
		agents = append(agents, w.start(stubAgent(fmt.Sprint("number ", index))...))
	}
	for index, agent := range agents {
		w.answers(agent.wait(), fmt.Sprint("echo: number ", index))
	}
	turns := w.printedTurns(w.run("turns", "--json"))
	if len(turns) != 10 {
		t.Errorf("the store holds %d turns", len(turns))
	}
}

func TestPrivateOwnerStaysForItsGuestsAndServeWaitsForBoth(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	owner := w.start(stubAgent("owner GATE:owner")...).prints("echo: ")
	guest := w.start(stubAgent("guest GATE:guest")...).prints("echo: ")
	serve := w.start("serve").prints("waiting for the turnpike commands")
	w.exits(w.run("serve"), 2, "already serves")
	w.exits(w.run(stubAgent("hi", "--detach")...), 2, "--detach needs")

	w.stub.Open("owner")
	owner.prints("Staying until")
	w.stub.Open("guest")
	w.answers(guest.wait(), "echo: guest GATE:guest")
	w.answers(owner.wait(), "echo: owner GATE:owner")
	serve.awaitDispatcher()
	w.answers(w.run(stubAgent("served")...), "echo: served")
}

func TestGuestOfAnOwnerThatLeftFailsClearlyAndPicksItsTurnUp(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.setEnv("TURNPIKE_LEASE=5s")
	owner := w.start(stubAgent("owner GATE:never")...).prints("echo: ")
	guest := w.start(stubAgent("guest GATE:go")...).prints("echo: ")
	owner.signal(syscall.SIGINT)
	owner.prints("Staying until")
	time.Sleep(3 * signals.EchoWindow)
	owner.signal(syscall.SIGINT)
	w.exits(owner.wait(), 130)

	_, hint, _ := strings.Cut(w.exits(guest.wait(), 1, "has gone").stderr, "--key ")
	w.stub.Open("go")
	again := w.run(stubAgent("guest GATE:go", "--json", "--key", strings.Fields(hint)[0])...)
	turns := w.printedTurns(w.exits(again, 0))
	if len(turns[0].Attempts) < 2 {
		t.Errorf("the turn was not picked up: %s", check.Dump(turns))
	}
}

func TestReadingCommandsCreateNoStoreAndRunNoTurn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.exits(w.run("turns"), 0, w.path("data"))
	w.exits(w.run("status"), 2, w.path("data"))
	if _, err := os.Stat(w.path("data")); err == nil {
		t.Fatal("a reading command created the data folder")
	}

	dispatcher := w.dispatcher()
	id := string(w.asOperator().Submit(turn.Request{Model: "stub-cli/m", Message: "left waiting"}).ID)
	dispatcher.kill()
	w.exits(w.run("turns"), 0, w.path("data"), id, "queued")
	w.exits(w.run("status"), 0, "No worker is up")
	w.exits(w.run("watch", id), 1, "turnpike serve")
	w.exits(w.run("cancel", id), 0, "Cancelled")
	runs := w.stub.Steps("start", "")
	if len(runs) > 0 {
		t.Errorf("a reading command ran %s", check.Dump(runs))
	}
}

func TestAgentOnAReadersServerGetsAWorker(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.exits(w.run(stubAgent("more than a pipe holds BYTES:400000")...), 0)
	reader, stdout := w.startPiped("turns", "--json")
	reader.prints("using the store")

	w.answers(w.run(stubAgent("guest")...), "echo: guest")
	w.exits(w.run("agent", "-m", "hi", "--model", "claude-cli/sonnet"), 1, "cliBackends.claude-cli.command")
	_, err := io.Copy(io.Discard, stdout)
	check.Must(t, err)
	w.exits(reader.wait(), 0)
}
