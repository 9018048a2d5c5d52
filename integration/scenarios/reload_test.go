package scenarios

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/integration/internal/httpcaller"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestARevokedTokenEndsItsOpenCalls(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	removed, moved, kept := f.Config.GrantToken("a"), f.Config.GrantToken("b"), f.Config.GrantToken("c")
	server := f.Serve()
	as := func(token string) httpcaller.Caller { return httpcaller.New(t, server.URL, token) }
	streams := map[string]httpcaller.Reply{}
	for _, token := range []string{moved, kept} {
		id := as(token).Submit(turn.Request{Model: "stub-cli/m", Message: "GATE:go"}).ID
		streams[token] = as(token).Watch(id)
	}
	waiting := make(chan httpcaller.Reply, 1)
	go func() {
		request := turn.Request{Model: "stub-cli/m", Message: "waits GATE:go"}
		waiting <- as(removed).Call("POST /v1/turns?wait=true", request)
	}()
	f.Stub.Started("waits", 1)

	const added = "a-token-that-was-added-later"
	f.Config.Set("auth.tokens", []object{
		{"token": moved, "account": "d"}, {"token": kept, "account": "c"}, {"token": added, "account": "a"},
	})
	f.Reload()
	(<-waiting).Refused(http.StatusUnauthorized, "revoked")
	if text := streams[moved].Text(http.StatusOK); strings.Contains(text, "event: done") {
		t.Errorf("the stream went on to %s", text)
	}
	as(removed).Call("GET /v1/turns", nil).Refused(http.StatusUnauthorized, "does not know")
	check.Equal(t, len(as(moved).Listed("")), 0)
	f.Stub.Open("go")
	_, done := streams[kept].Deltas(nil)
	check.Equal(t, done.Turn.State, turn.Succeeded)
	check.Equal(t, as(added).Wait(as(added).Listed("")[0]).State, turn.Succeeded)
}

func TestOnlyProcessesWhoseSettingsChangedAreReplaced(t *testing.T) {
	t.Parallel()
	script := func(_ context.Context, run testfleet.Run) (backends.Result, error) {
		inherits := slices.ContainsFunc(run.Launch.Host.Env, func(pair string) bool {
			return strings.HasPrefix(pair, "PATH=")
		})
		return backends.Result{Text: fmt.Sprint(inherits), SessionID: "session"}, nil
	}
	f := testfleet.Serve(t, testfleet.Options{Backends: []backends.Backend{
		testfleet.Scripted("changed", backends.Traits{Warm: true}, script),
		testfleet.Scripted("same", backends.Traits{Warm: true}, script),
	}})
	api := f.Operator()
	ask := func(provider string) turn.Session {
		answer := api.Ask(turn.Request{Conversation: provider, Model: provider + "/m", Message: "hi"})
		check.Equal(t, answer.Text, "true")
		return *answer.Session
	}
	ask("changed")
	ask("same")
	f.Config.Backends["changed"] = backends.Config{Env: map[string]string{"MODE": "new"}}
	f.Config.Backends["same"] = backends.Config{MaxConcurrent: 3}
	f.Reload()
	check.Equal(t, ask("changed"), turn.Session{ID: "session", Resumed: true})
	check.Equal(t, ask("changed"), turn.Session{ID: "session", Resumed: true, Warm: true})
	check.Equal(t, ask("same"), turn.Session{ID: "session", Resumed: true, Warm: true})
}

func TestBackendsLanesAndPinsFollowAReload(t *testing.T) {
	t.Parallel()
	f := testfleet.Serve(t, testfleet.Options{})
	api := f.Operator()
	lane := func(name string) turn.LaneStatus {
		for _, listed := range api.Status().Lanes {
			if listed.Name == name {
				return listed
			}
		}
		return turn.LaneStatus{}
	}
	before := api.Status().Workers[0].Config
	f.Config.AddStub("new-cli", nil)
	f.Config.Set("agents.list", []object{{"id": "main"}, {"id": "home", "workers": []string{"worker"}}})
	f.Reload()
	api.Ask(turn.Request{Agent: "home", Model: "stub-cli/m", Message: "pinned"})
	status := api.Status()
	check.Equal(t, status.Workers[0].Agents, []string{"home"})
	if status.Workers[0].Config == before || status.Workers[0].Config != status.Dispatchers[0].Config {
		t.Errorf("the digest was %s, and the status is %s", before, check.Dump(status))
	}

	first := api.Submit(turn.Request{Model: "new-cli/m", Message: "first GATE:go"}).ID
	second := api.Submit(turn.Request{Model: "new-cli/m", Message: "second GATE:go"}).ID
	f.Stub.Started("GATE:go", 1)
	f.Config.AddStub("new-cli", func(c *backends.Config) { c.MaxConcurrent, c.Serialize = 2, new(false) })
	f.Reload()
	f.Stub.Started("GATE:go", 2)

	// The running turns outlive their backend.
	api.Pause("new-cli")
	delete(f.Config.Backends, "new-cli")
	f.Reload()
	check.Eventually(t, "the offer to go", func() bool { return lane("new-cli").Workers == 0 })
	f.Stub.Open("go")
	api.Succeeds(first)
	api.Succeeds(second)
	_, err := api.Client.Submit(check.Context(t), turn.Request{Model: "new-cli/m", Message: "late"})
	check.Mentions(t, err, "new-cli")
	check.Equal(t, lane("new-cli"), turn.LaneStatus{Name: "new-cli", Width: 2, Paused: true})
}

func TestAWithdrawalOutlastsReloads(t *testing.T) {
	t.Parallel()
	unsafe := func(context.Context, testfleet.Run) (backends.Result, error) {
		failure := backends.Reported(turn.ClassUnavailable, "it has a shell")
		failure.Unsafe = true
		return backends.Result{}, failure
	}
	f := testfleet.Serve(t, testfleet.Options{
		Backends: []backends.Backend{testfleet.Scripted("unsafe", backends.Traits{}, unsafe)},
	})
	api := f.Operator()
	api.Finish(turn.Request{Model: "unsafe/m", Message: "hi", RetrySeconds: new(0)})
	before := api.Status().Workers[0].Config
	f.Config.Backends["unsafe"] = backends.Config{Env: map[string]string{"MODE": "new"}, MaxConcurrent: 2}
	f.Reload()
	check.Eventually(t, "the new config", func() bool { return api.Status().Workers[0].Config != before })
	offers := api.Status().Workers[0].Offers
	offer := offers[slices.IndexFunc(offers, func(offer turn.Offer) bool { return offer.Provider == "unsafe" })]
	if !strings.Contains(offer.Problem, "it has a shell") {
		t.Errorf("the offer is %s", check.Dump(offer))
	}
}

func TestARaisedLimitStartsTheTurnsThatWait(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Config.Set("accounts.team.maxRunning", 1)
	f.Serve()
	team := f.Caller("team")
	for range 3 {
		team.Submit(turn.Request{Model: "stub-cli/m", Message: "GATE:go"})
	}
	f.Stub.Started("GATE:go", 1)
	f.Stub.WantStarts("GATE:go", 1)
	f.Config.Set("accounts.team.maxRunning", 3)
	f.Reload()
	f.Stub.Started("GATE:go", 3)
}
