package scenarios

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/turnpike/turnpike/integration/internal/httpcaller"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestEndingOneCooldownSparesTheOthersAndThePause(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Config.SetModels("stub-cli/big")
	server := f.Serve()
	api := f.Operator()
	f.Stub.RateLimit(api, "stub-cli/unlisted", "")
	unlisted := api.Status().Cooldowns[0].Model
	f.Stub.RateLimit(api, "stub-cli/other", "")
	api.Pause("stub-cli")

	one := turn.EndCooldowns{Provider: "Stub-CLI", Model: unlisted}
	reply := asOperator(t, server).Call("POST /v1/cooldowns/end", one)
	check.Equal(t, len(httpcaller.Body[turn.EndedCooldowns](reply, http.StatusOK).Ended), 1)
	left := api.Status().Cooldowns
	if len(left) != 1 || left[0].Model == unlisted {
		t.Errorf("the cooldowns left are %s", check.Dump(left))
	}

	_, err := f.Caller("web").Client.EndCooldowns(check.Context(t), one)
	testfleet.WantRefusal(t, err, turn.CodeForbidden, "operator")
	_, err = api.Client.EndCooldowns(check.Context(t), turn.EndCooldowns{})
	testfleet.WantRefusal(t, err, turn.CodeUnknownModel, "no provider")
	all, err := api.Client.EndCooldowns(check.Context(t), turn.EndCooldowns{Provider: "stub-cli"})
	check.Must(t, err)
	check.Equal(t, len(all.Ended), 1)
	status := api.Status()
	if len(status.Cooldowns) > 0 || !laneOf(status, "stub-cli").Paused {
		t.Errorf("the status is %s", check.Dump(status))
	}
}

func laneOf(status turn.Status, name string) turn.LaneStatus {
	return status.Lanes[slices.IndexFunc(status.Lanes, func(lane turn.LaneStatus) bool { return lane.Name == name })]
}

func TestStatusActivityAndListingsTellWhatTheConsoleShows(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Config.Set("agents.list", []object{{"id": "main"}, {"id": "ops", "workers": []string{"worker"}}})
	f.Config.Set("accounts.web", object{"maxRunning": 3, "tokensPerDay": 1000})
	server := f.Serve()
	api, web, overHTTP := f.Operator(), f.Caller("web"), asOperator(t, server)
	first := web.Ask(turn.Request{Model: "stub-cli/m", Conversation: "ticket-1", Message: "one"})
	web.Finish(turn.Request{Model: "stub-cli/m", Conversation: "other", Message: "FAIL:no_luck"})
	api.Pause("stub-cli")
	held := api.Submit(turn.Request{Model: "stub-cli/m", Agent: "ops", Conversation: "ticket-2", Message: "held"})

	status := httpcaller.Body[turn.Status](overHTTP.Call("GET /v1/status", nil), http.StatusOK)
	check.Equal(t, laneOf(status, "@ops").Problem, "stub-cli is paused")
	check.Equal(t, laneOf(status, "serial-cli").Problem, "")
	check.Equal(t, status.Accounts[0], turn.AccountStatus{Name: turn.Operator, Waiting: 1, Weight: 1})
	check.Eventually(t, "the tokens to be counted", func() bool {
		want := turn.AccountStatus{Name: "web", Weight: 1, MaxRunning: 3, TokensToday: 5, TokensPerDay: 1000}
		return api.Status().Accounts[1] == want
	})

	var sum turn.Minute
	activity := httpcaller.Body[turn.Activity](overHTTP.Call("GET /v1/activity", nil), http.StatusOK)
	for _, minute := range activity.Minutes {
		sum.Started += minute.Started
		sum.Finished += minute.Finished
		sum.Failed += minute.Failed
	}
	check.Equal(t, sum, turn.Minute{Started: 2, Finished: 2, Failed: 1})
	_, err := web.Client.Activity(check.Context(t))
	testfleet.WantRefusal(t, err, turn.CodeForbidden, "operator")

	check.Equal(t, overHTTP.Listed("prefix=ticket-"), []turn.ID{held.ID, first.ID})
	check.Equal(t, overHTTP.Listed("prefix=ticket-&model=stub-cli&account=web"), []turn.ID{first.ID})
	check.Equal(t, overHTTP.Listed("model=serial-cli"), nil)
	until := first.FinishedAt.Add(time.Nanosecond)
	check.Equal(t, overHTTP.Listed("until="+until.UTC().Format(time.RFC3339Nano)), []turn.ID{first.ID})
	check.Equal(t, web.Previews(turn.Query{Until: first.FinishedAt}), nil)
	overHTTP.Call("GET /v1/turns?until=soon", nil).Refused(http.StatusBadRequest, "until must be a time")
	spared, err := api.Client.CancelQueued(check.Context(t), turn.CancelQueued{Query: turn.Query{Prefix: "other"}})
	check.Must(t, err)
	check.Equal(t, spared, nil)
}
