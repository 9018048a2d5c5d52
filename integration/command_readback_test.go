package integration

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestCommandsReadBackWhatWasSaidAndCancelWhatWaits(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	api := w.asOperator()
	long := strings.Repeat("long ", 100) + "\nTHE-END"
	ask := func(message string) turn.Request {
		return turn.Request{Model: "stub-cli/m", Conversation: "notes", Message: message}
	}
	seeded := ask(long)
	seeded.History = []turn.Message{{Role: turn.Assistant, Content: "SEED"}}
	seeded.Images = []turn.Image{testfleet.PNG(64)}
	first, failed := api.Ask(seeded), api.Finish(ask("FAIL:it_broke"))
	api.Ask(ask("third"))
	replay := api.Wait(api.Replay(turn.Replay{ID: failed.ID}).ID)
	w.asAccount("bot").Ask(turn.Request{Model: "stub-cli/m", Message: "other", Conversation: "theirs"})
	api.Pause("stub-cli")
	w.exits(w.run("agent", "--detach", "--model", "stub-cli/m", "--conversation", "notes", "-m", "waits",
		"--priority", "batch", "--user", "ann"), 0)

	w.exits(w.run("show", string(first.ID)), 0, long, "image/png, 64 bytes")
	w.exits(w.run("show", string(failed.ID)), 0, "Replayed by", string(replay.ID))
	w.exits(w.run("export", "notes"), 0,
		"# notes", long, "SEED", "image/png", "it broke", "echo: third", "## Turn 5", "- State: queued")
	var messages []string
	for line := range strings.Lines(w.exits(w.run("export", "notes", "--json"), 0).stdout) {
		var exported struct{ Request turn.Request }
		check.Must(t, json.Unmarshal([]byte(line), &exported))
		messages = append(messages, exported.Request.Message)
	}
	if !slices.Equal(messages, []string{long, "FAIL:it_broke", "third", "FAIL:it_broke", "waits"}) {
		t.Errorf("exported %q", messages)
	}
	w.exits(w.run("export", "theirs"), 2, "--account bot")
	w.exits(w.run("export", "notes", "--account", "bot"), 2, "has no conversation")
	w.exits(w.run("conversations", "--json"), 0, `"conversation":"notes","turns":5`)
	w.exits(w.run("conversations", "--prefix", "the"), 0, "No such conversations")
	w.exits(w.run("conversations", "--prefix", "the", "--all-accounts"), 0, "theirs")

	w.exits(w.run("cancel"), 2, "--queued")
	w.exits(w.run("cancel", string(first.ID), "--dry-run"), 2, "not both")
	w.exits(w.run("cancel", "--queued", "--failed"), 2, "--failed")
	w.exits(w.run("cancel", "--queued", "--user", ""), 2, "--user is empty")
	w.exits(w.run("cancel", "--queued", "--user", "bob"), 0, "Cancelled 0 turns")
	w.exits(w.run("cancel", "--queued", "--dry-run"), 0, "Would cancel 1 turn")
	w.exits(w.run("turns", "--queued", "--user", "ann"), 0, "notes")
	w.exits(w.run("cancel", "--queued", "--user", "ann", "--priority", "batch"), 0, "Cancelled 1 turn")
	w.exits(w.run("forget", "notes"), 0)
	w.exits(w.run("export", "notes"), 2, "has no conversation")
	w.exits(w.run("usage", "--since", "7d", "--by", "user,day"), 0, "USER", "DAY", "ann")
	w.exits(w.run("usage", "--json", "--by", "account"), 0, `{"account":"default","turns":5,"failed":2,`)
	w.exits(w.run("usage", "--by", "colour"), 2, "account model user day")
}
