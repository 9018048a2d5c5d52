package scenarios

import (
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/turnpike/turnpike/integration/internal/httpcaller"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestMaxWaitingIsA429OverHTTP(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Config.Set("accounts.team.maxWaiting", 1)
	token := f.Config.GrantToken("team")
	api := httpcaller.New(t, f.Serve().URL, token)
	f.Operator().Pause("stub-cli")
	request := turn.Request{Model: "stub-cli/m", Message: "hi"}
	waiting := api.Submit(request)
	streamed := httpcaller.ChatBody("stub-cli/m", "hi")
	streamed["stream"] = true

	for _, reply := range []httpcaller.Reply{
		api.Call("POST /v1/turns", request),
		api.Complete(httpcaller.ChatBody("stub-cli/m", "hi")),
		api.Complete(streamed),
	} {
		reply.Refused(http.StatusTooManyRequests, "accounts.team.maxWaiting")
		check.Equal(t, reply.Header.Get("Retry-After"), "1")
	}
	check.Equal(t, api.Listed(""), []turn.ID{waiting.ID})

	f.Operator().Resume("stub-cli")
	api.Wait(waiting.ID)
	check.Equal(t, api.Finish(request).State, turn.Succeeded)
}

func TestASpentBudgetRefusesNewTurnsAndHoldsWaitingOnes(t *testing.T) {
	t.Parallel()
	midnight := time.Now().UTC().Truncate(24 * time.Hour).Add(24 * time.Hour)
	if time.Until(midnight) < 2*check.Timeout {
		t.Skip("the budget would be renewed during the test")
	}
	f := newFleet(t)
	f.Config.AddStub("paused-cli", testfleet.Harmless)
	f.Config.Set("accounts.team.tokensPerDay", 1)
	token := f.Config.GrantToken("team")
	server := f.Serve()
	api, team := httpcaller.New(t, server.URL, token), f.Caller("team")
	f.Operator().Pause("paused-cli")
	held := team.Submit(turn.Request{Model: "paused-cli/m", Message: "held"})
	first := turn.Request{Conversation: "c", Key: "first", Model: "stub-cli/m", Message: "hi"}
	answered := team.Ask(first)

	request := turn.Request{Model: "stub-cli/m", Message: "more"}
	var refusal error
	check.Eventually(t, "the tokens to be counted", func() bool {
		_, refusal = team.Client.Submit(check.Context(t), request)
		return refusal != nil
	})
	testfleet.WantRefusal(t, refusal, turn.CodeBudgetSpent, "accounts.team.tokensPerDay")
	check.Equal(t, turn.AsRefusal(refusal).RetryAt.Unix(), midnight.Unix())
	longest := time.Until(midnight) + time.Second
	for _, reply := range []httpcaller.Reply{
		api.Call("POST /v1/turns", request), api.Complete(httpcaller.ChatBody("stub-cli/m", "hi")),
	} {
		reply.Refused(http.StatusTooManyRequests, "accounts.team.tokensPerDay")
		check.Equal(t, reply.Header.Get("X-Should-Retry"), "false")
		seconds, err := strconv.Atoi(reply.Header.Get("Retry-After"))
		check.Must(t, err)
		if wait := time.Duration(seconds) * time.Second; wait < time.Until(midnight) || wait > longest {
			t.Errorf("Retry-After is %s", wait)
		}
	}
	check.Equal(t, team.Submit(first).ID, answered.ID)
	team.Ask(turn.Request{Conversation: "c", Message: "/reset"})

	check.Eventually(t, "the ticket to be withdrawn", func() bool { return f.Streams.Count("turnpike_lanes") == 0 })
	f.Operator().Resume("paused-cli")
	f.Operator().Ask(turn.Request{Model: "paused-cli/m", Message: "another account"})
	team.AwaitWaiting(held.ID, "tokensPerDay")

	server.Stop()
	f.Config.Set("accounts.team.tokensPerDay", 1000)
	f.Dispatcher()
	team.Succeeds(held.ID)
}
