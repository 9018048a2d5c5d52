package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

func TestAloneAMissingBinaryFailsAtOnceAndNamesTheSetting(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve("TURNPIKE_LEASE=10m")
	api := w.asOperator()
	got := api.Finish(turn.Request{Model: "claude-cli/opus", Message: "hi"})
	if got.Error.Class != turn.ClassUnavailable || !strings.Contains(got.Error.Message, "claude-cli.command") {
		t.Errorf("the turn is %s", check.Dump(got))
	}
	api.Ask(turn.Request{
		Model: "anthropic/claude-opus-4-6", Fallbacks: []string{"codex-cli/gpt-5.5", "stub-cli/m"}, Message: "hi",
	})
}

func TestCustomBackendKeepsToItsHostWhileThatLives(t *testing.T) {
	t.Parallel()
	w, _, api := fleetWorld(t)
	home := w.worker("home", "TURNPIKE_WORKER_SLOTS=1")
	request := func(message string) turn.Request {
		return turn.Request{Conversation: "c", Model: "stub-cli/m", Message: message}
	}
	api.Ask(request("fact-one"))
	api.Submit(turn.Request{Model: "stub-cli/m", Message: "fills the home GATE:go"})
	w.stub.Started("fills", 1)
	w.worker("other")
	held := api.Submit(request("waits for home")).ID
	api.Ask(turn.Request{Model: "stub-cli/m", Message: "passes it"})
	w.stub.Open("go")
	api.Succeeds(held)
	for index := range 5 {
		got := api.Ask(request(fmt.Sprint("stays ", index)))
		if got.Worker != "home" || !got.Session.Resumed {
			t.Fatalf("the turn is %s", check.Dump(got))
		}
	}
	home.kill()
	got := api.Ask(request("moves"))
	if got.Session.Reason != turn.ReasonHostChanged ||
		strings.Count(w.stub.Started("moves", 1).Prompt, "echo: fact-one") != 1 {
		t.Errorf("after the move, the turn is %s", check.Dump(got))
	}
}
