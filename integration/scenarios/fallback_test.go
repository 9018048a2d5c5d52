package scenarios

import (
	"strings"
	"testing"
	"time"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestEveryBackendIsToldWhatItMissedOnce(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Config.SetModels("stub-cli/m", "serial-cli/m")
	f.Config.AddStub("serial-cli", testfleet.Harmless)
	f.Dispatcher()
	f.Worker("a", testfleet.OnlyBackends("stub-cli"))
	f.Worker("b", testfleet.OnlyBackends("serial-cli"))
	api := f.Operator()
	say := func(message string) (turn.Turn, string) {
		got := api.Ask(turn.Request{Conversation: "c", Message: message})
		runs := f.Stub.Steps("start", message)
		return got, runs[len(runs)-1].Prompt
	}
	say("fact-one")
	f.Stub.Break("stub-cli", "something broke")
	got, prompt := say("fact-two")
	if testfleet.Outcomes(got) != "unknown ok" || got.Worker != "b" ||
		got.Session.Reason != turn.ReasonProviderChanged || strings.Count(prompt, "echo: fact-one") != 1 {
		t.Errorf("the fallback is %s, and got %q", check.Dump(got), prompt)
	}
	_, prompt = say("fact-three")
	if prompt != "fact-three" {
		t.Errorf("the fallback was told again: %q", prompt)
	}
	f.Stub.Break("stub-cli", "")
	got, prompt = say("fact-four")
	if !got.Session.Resumed || strings.Count(prompt, "fact-one") != 0 || strings.Count(prompt, "echo: fact-two") != 1 ||
		strings.Count(prompt, "echo: fact-three") != 1 {
		t.Errorf("back on the primary, the turn is %s, and got %q", check.Dump(got), prompt)
	}
	_, prompt = say("fact-five")
	if prompt != "fact-five" {
		t.Errorf("the primary was told again: %q", prompt)
	}

	f.Stub.Break("stub-cli", "first cause")
	f.Stub.Break("serial-cli", "second cause")
	got = api.Finish(turn.Request{Message: "doomed"})
	if strings.Count(got.Error.Message, "first cause") != 1 || strings.Count(got.Error.Message, "second cause") != 1 {
		t.Errorf("the error is %s", check.Dump(got.Error))
	}
}

func TestUnofferedCandidateIsSkippedAndTheLastWaits(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Fleet.Options.Settings = testfleet.Lease(shortLease)
	f.Dispatcher()
	api := f.Operator()
	f.Worker("a", testfleet.OnlyBackends("stub-cli"))
	last := api.Submit(turn.Request{Model: "serial-cli/m", Message: "waits"}).ID
	got := api.Ask(turn.Request{Model: "serial-cli/m", Fallbacks: []string{"stub-cli/m"}, Message: "skips"})
	if testfleet.Outcomes(got) != "unavailable ok" {
		t.Errorf("the turn is %s", check.Dump(got))
	}
	waiting := api.Get(last).Waiting
	if !strings.Contains(waiting, "no worker offers serial-cli") {
		t.Errorf("the last candidate says %q", waiting)
	}
	f.Worker("b")
	api.Succeeds(last)
}

func TestPassingFailureIsRetriedWithoutBlockingTheLane(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Config.AddStub("one-cli", testfleet.Harmless)
	f.Serve()
	api := f.Operator()
	f.Stub.Break("one-cli", "529 Overloaded")
	impatient := api.Finish(turn.Request{Model: "one-cli/m", Message: "impatient", RetrySeconds: new(0)})
	if impatient.Error.Class != turn.ClassOverloaded || impatient.Error.RetryAt.IsZero() ||
		len(impatient.Attempts) != 1 {
		t.Errorf("with no retry window, the turn is %s", check.Dump(impatient))
	}
	patient := api.Submit(turn.Request{Model: "one-cli/m", Message: "patient"}).ID
	api.AwaitWaiting(patient, "again at")
	f.Stub.Break("one-cli", "")
	api.Ask(turn.Request{Model: "one-cli/m", Message: "the lane is free"})

	f.Stub.Break("stub-cli", "429 Too Many Requests: please try again in 2s")
	limited := api.Submit(turn.Request{Model: "stub-cli/m", Message: "limited"}).ID
	check.Eventually(t, "the first attempt to fail", func() bool {
		return strings.Contains(api.Get(limited).Waiting, "rate_limit")
	})
	f.Stub.Break("stub-cli", "")
	got := api.Succeeds(limited)
	tries := got.Attempts
	if tries[len(tries)-1].StartedAt.Before(tries[0].Error.RetryAt) ||
		tries[0].Error.RetryAt.Sub(tries[0].FinishedAt) > 3*time.Second {
		t.Errorf("the retry ignored the vendor's time: %s", check.Dump(got))
	}
}

func TestTimeoutFallsBackOnlyWithoutSideEffects(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Serve()
	api := f.Operator()
	request := turn.Request{
		Model: "stub-cli/m", Fallbacks: []string{"echo-cli/demo"}, Message: "hang GATE:never", TimeoutSeconds: 3,
	}
	safe := api.Submit(request).ID
	request.Model = "serial-cli/m"
	got := api.Finish(request)
	if got.State != turn.Failed || got.Error.Class != turn.ClassInterrupted || testfleet.Outcomes(got) != "timeout" {
		t.Errorf("with side effects, the turn is %s", check.Dump(got))
	}
	got = api.Succeeds(safe)
	if testfleet.Outcomes(got) != "timeout ok" {
		t.Errorf("without, it is %s", check.Dump(got))
	}
}
