package scenarios

import (
	"fmt"
	"testing"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestAnotherLoginServesARestedModelAndReleasesItsTurns(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Config.AddStub("one-cli", testfleet.Harmless)
	f.Dispatcher()
	f.Worker("limited")
	api := f.Operator()
	f.Stub.RateLimit(api, "one-cli/big", "")
	ids := []turn.ID{api.SubmitIntoCooldown(turn.Request{Model: "one-cli/big", Message: "waits"})}
	f.Worker("fresh", testfleet.Slots(1))
	for range 6 {
		ids = append(ids, api.Submit(turn.Request{Model: "one-cli/big", Message: "more LOCK:lane"}).ID)
	}
	for _, id := range ids {
		got := api.Succeeds(id)
		if got.Worker != "fresh" {
			t.Errorf("the turn is %s", check.Dump(got))
		}
	}
	overlaps := f.Stub.Steps("overlap", "")
	if len(overlaps) > 0 {
		t.Errorf("the serial lane ran two at once: %s", check.Dump(overlaps))
	}
}

func TestLongCooldownLetsOneProbeThroughAndItsSuccessReleasesTheRest(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Fleet.Options.Settings = testfleet.Lease(shortLease)
	f.Config.AddStub("stub-cli", func(c *backends.Config) {
		c.Serialize, c.SideEffects, c.Identity = new(false), new(false), "one"
	})
	f.Dispatcher()
	f.Dispatcher()
	f.Worker("a")
	f.Worker("b")
	api := f.Operator()
	f.Stub.RateLimit(api, "stub-cli/m", "")
	var ids []turn.ID
	for index := range 5 {
		request := turn.Request{Model: "stub-cli/m", Message: fmt.Sprint("GATE:go probe ", index)}
		ids = append(ids, api.Submit(request).ID)
	}
	f.Stub.Started("probe", 1)
	got := api.Finish(turn.Request{Model: "stub-cli/m", Message: "probe too", RetrySeconds: new(0)})
	if got.State != turn.Failed {
		t.Errorf("while the probe runs, another turn is %s", check.Dump(got))
	}
	f.Stub.WantStarts("probe", 1)
	f.Stub.Open("go")
	for _, id := range ids {
		api.Succeeds(id)
	}
	cooldowns := api.Status().Cooldowns
	if len(cooldowns) > 0 {
		t.Errorf("the cooldowns are %s", check.Dump(cooldowns))
	}
}

func TestInterruptedAttemptKeepsItsClassAndStartsItsCooldown(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Config.Backends["shell-cli"] = backends.Config{
		Command: "/bin/sh", Args: []string{"-c", "echo 'Error: 401 Unauthorized' >&2; exit 1"},
		Input: backends.InputStdin, Output: backends.OutputText, SideEffects: new(true),
	}
	f.Serve()
	api := f.Operator()
	got := api.Finish(turn.Request{Model: "shell-cli/m", Fallbacks: []string{"stub-cli/m"}, Message: "hi"})
	if got.Error == nil || got.Error.Class != turn.ClassInterrupted || testfleet.Outcomes(got) != "auth" {
		t.Errorf("the turn is %s", check.Dump(got))
	}
	got = api.Ask(turn.Request{Model: "shell-cli/another", Fallbacks: []string{"stub-cli/m"}, Message: "hi"})
	if testfleet.Outcomes(got) != "auth ok" || got.Attempts[0].Worker != "" {
		t.Errorf("the next turn is %s", check.Dump(got))
	}
}

func TestLoggedOutWorkerLeavesTheLaneToTheOthers(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Dispatcher()
	f.Worker("in")
	f.Worker("out")
	api := f.Operator()
	f.Stub.Break("out", "401 Unauthorized: not logged in")
	for range 12 {
		got := api.Ask(turn.Request{Model: "stub-cli/m", Message: "hi"})
		if got.Worker != "in" {
			t.Fatalf("the turn is %s", check.Dump(got))
		}
	}
	cooldowns := api.Status().Cooldowns
	if len(f.Stub.Steps("start", "")) != 13 || len(cooldowns) != 1 || cooldowns[0].Class != turn.ClassAuth {
		t.Errorf("after %d runs, the cooldowns are %s", len(f.Stub.Steps("start", "")), check.Dump(cooldowns))
	}
	api.Resume("stub-cli")
	check.Eventually(t, "resume to end the cooldown", func() bool { return len(api.Status().Cooldowns) == 0 })
}

func TestAbsurdResetTimeIsIgnored(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	const output = `{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":1800000000000}}
{"type":"result","is_error":true,"api_error_status":429,"result":"no"}`
	f.Config.AddStub("absurd-cli", func(c *backends.Config) {
		c.Command, c.Args = "/bin/echo", []string{output}
		c.ModelArg, c.SystemPromptFileArg = "", ""
	})
	f.Serve()
	got := f.Operator().Finish(turn.Request{Model: "absurd-cli/m", Message: "hi", RetrySeconds: new(0)})
	if got.Error.Class != turn.ClassRateLimit || time.Until(got.Error.RetryAt) > time.Hour {
		t.Errorf("the turn is %s", check.Dump(got))
	}
}
