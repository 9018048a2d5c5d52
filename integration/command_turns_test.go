package integration

import (
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

func TestTurnsFiltersAndShowsFailuresAsPlainText(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	api := w.asOperator()
	good := api.Ask(turn.Request{Model: "stub-cli/m", Message: "good \x1b[2J", Conversation: "odd\x1b[1m\nname"})
	bad := api.Finish(turn.Request{
		Model: "stub-cli/m", Fallbacks: []string{"serial-cli/m"}, Message: "FAIL:it_broke\x1b[0m",
	})
	other := w.asAccount("bot").Ask(turn.Request{Model: "stub-cli/m", Message: "other", Conversation: "theirs"})

	for flags, want := range map[string][]turn.ID{
		"": {other.ID, bad.ID, good.ID}, "--limit 2": {other.ID, bad.ID}, "--failed --since 2d": {bad.ID},
		"--class auth":  nil,
		"--account bot": {other.ID}, "--conversation theirs": {other.ID}, "--since 1ns": nil,
	} {
		var ids []turn.ID
		for _, listed := range w.printedTurns(w.exits(w.run(strings.Fields("turns --json "+flags)...), 0)) {
			ids = append(ids, listed.ID)
		}
		if !slices.Equal(ids, want) {
			t.Errorf("turns %s listed %v, want %v", flags, ids, want)
		}
	}
	table := w.exits(w.run("turns"), 0, "it broke", "1. stub-cli/m on ", ". serial-cli/m on ")
	shown := w.exits(w.run("show", string(good.ID)), 0, "succeeded", "Attempt 1", "echo: good")
	if strings.Contains(table.stdout+shown.stdout, "\x1b") {
		t.Errorf("an escape code was printed: %q", table.stdout+shown.stdout)
	}
	w.exits(w.run("watch", string(bad.ID)), 1, "it broke")
	w.exits(w.run("cancel", string(good.ID)), 0, "already succeeded")
	w.exits(w.run("show", string(good.ID), "--account", "bot"), 2)
	w.exits(w.run("show", "nonsense"), 2, "not a turn id")
	w.exits(w.run("turns", "--since", "monday"), 2, "7d")
	w.exits(w.run("turns", "--class", "sad"), 2, "rate_limit")
	w.exits(w.run("status", "--account", "bot"), 2)
	w.exits(w.run("forget", "theirs"), 2, "--account bot")
	w.exits(w.run("forget", "theirs", "--account", "bot"), 0, "Forgot")
	w.exits(w.run("forget", "mistyped"), 0, "has no turns")
}

func TestReplayRunsFailuresOnceAndCountsWhatItSkips(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	serve := w.serve()
	api := w.asOperator()
	w.stub.Break("stub-cli", "it broke")
	first := api.Finish(turn.Request{Model: "stub-cli/m", Message: "first", Conversation: "both"})
	second := api.Finish(turn.Request{Model: "stub-cli/m", Message: "second", Conversation: "both"})
	api.Finish(turn.Request{Model: "stub-cli/m", Message: "stale", Conversation: "moved"})
	api.Finish(turn.Request{Model: "stub-cli/m", Message: "unheard", Attended: true})
	w.stub.Break("stub-cli", "")
	good := api.Ask(turn.Request{Model: "stub-cli/m", Message: "later", Conversation: "moved"})

	w.exits(w.run("replay"), 2, "--failed")
	w.exits(w.run("replay", "--failed", string(first.ID)), 2, "not both")
	w.exits(w.run("replay", string(first.ID), string(good.ID)), 2, "only a failed or cancelled")
	w.exits(w.run("replay", "--failed", "--model", "nope/m"), 2, "unknown provider")
	w.exits(w.run("replay", "--failed", "--dry-run"), 0, "Would replay 2 of 4 turns", string(first.ID))
	ended := w.exits(w.run("replay", "--failed", "--json", "--model", "serial-cli/m"), 0,
		"Skipped 1 as conversation-moved-on", "Skipped 1 as caller-gone", "[4/4]")
	replays := w.printedTurns(ended)
	if len(replays) != 2 || replays[0].ReplayOf != first.ID || replays[1].ReplayOf != second.ID ||
		replays[1].Text != "echo: second" || replays[1].Model != "serial-cli/m" {
		t.Fatalf("the replays are %s", check.Dump(replays))
	}
	w.exits(w.run("replay", string(second.ID)), 0, "already-replayed", "echo: second")
	w.exits(w.run("replay", "--failed", "--force", "--conversation", "moved", "--detach"), 0, "Replayed 1 of 1 turn")
	w.stub.Started("stale", 2)

	serve.stop()
	w.stub.Break("stub-cli", "broke again")
	w.exits(w.run("replay", "--failed", "--force"), 1, "Skipped 3 as already-replayed", "broke again",
		"0 of 1 replay succeeded")
}

func TestResetAndForgetWaitForTheirEffect(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	running := w.start(stubAgent("before GATE:go", "--conversation", "chat")...).prints("echo: ")
	reset := w.start("reset", "chat").prints("[waiting")
	w.stub.Open("go")
	w.exits(reset.wait(), 0, `Reset "chat"`)
	w.exits(running.wait(), 0)
	w.exits(w.run(stubAgent("after", "--conversation", "chat")...), 0, "[new session: reset]")
	after := w.stub.Started("after", 1)
	if after.Resumed || strings.Contains(after.Prompt, "before") {
		t.Errorf("after a reset the CLI got %s", check.Dump(after))
	}

	w.exits(w.run("forget", "chat"), 0, `Forgot "chat"`)
	left := w.exits(w.run("turns", "--json"), 0).stdout
	if strings.Contains(left, "before") || strings.Contains(left, "after") {
		t.Errorf("after forget the store holds %s", left)
	}
}
