package executor_test

import (
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/turn"
)

func TestEveryLaterPreludeTellsOfAnUnfinishedTurn(t *testing.T) {
	t.Parallel()
	c := newChat(t, "")
	c.fleet.Worker("w")
	c.say("a", "fact-one")
	c.abandon("a", "the-job")
	c.say("b", "fact-two")
	// The later rounds are long enough to come from the worker's cache.
	for _, provider := range []string{"a", "none", "api", "none", "api"} {
		_, run := c.say(provider, "go on")
		c.wantTold(run, "the-job", "was cancelled", "fact-two")
	}
	_, run := c.say("b", "once is enough")
	check.Equal(t, strings.Contains(run.told, "the-job"), false)
}

func TestResetByPolicyKeepsTheUnfinishedTurnsAfterIt(t *testing.T) {
	t.Parallel()
	c := newChat(t, `{session: {reset: {mode: "idle", idleMinutes: 60}}}`)
	worker := c.fleet.Worker("w")
	conversation := c.api.Ask(request("a", "before-the-reset")).ID.Conversation()
	c.nextRun()
	c.abandon("a", "old-job")
	last := c.api.Ask(request("a", "/think low"))
	check.Must(t, worker.Stop())
	backdate(t, c.fleet, conversation, last.ID)
	c.fleet.Worker("w")

	c.abandon("a", "new-job")
	answered, run := c.say("a", "go on")
	check.Equal(t, answered.Session.Reason, turn.ReasonReset)
	c.wantTold(run, "new-job", "was cancelled", "go on")
	check.Equal(t, strings.Contains(run.told, "before-the-reset") || strings.Contains(run.told, "old-job"), false)
}

// backdate moves a conversation's latest success, and its unfinished turns, two hours into the past. It first saves
// the state that the last turn left, so that the scheduler does not overwrite the backdated one with that.
func backdate(t *testing.T, fleet *testfleet.Harness, conversation turn.ConversationID, lastTurn turn.ID) {
	ctx := check.Context(t)
	store, err := jetstream.New(fleet.Connect(), "turnpike", zerolog.Nop())
	check.Must(t, err)
	last, err := store.Last(ctx, lastTurn)
	check.Must(t, err)
	check.Must(t, store.SaveConversation(ctx, conversation, *last.Conversation, last.Seq))
	state, err := store.Conversation(ctx, conversation)
	check.Must(t, err)
	state.At = time.Now().Add(-2 * time.Hour)
	for _, id := range state.Unfinished {
		entry, err := store.Last(ctx, id)
		check.Must(t, err)
		entry.Turn.FinishedAt = state.At
		entry.Conversation = nil
		last, err = store.Append(ctx, entry, nil, entry.Tip)
		check.Must(t, err)
	}
	check.Must(t, store.SaveConversation(ctx, conversation, state, last.Seq))
}
