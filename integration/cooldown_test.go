package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

const longLimit = "429 Too Many Requests: please try again in 8m0s"

// addSerialStub adds one-cli, which is serial and safe to run twice.
func (w *world) addSerialStub() {
	w.addStub("one-cli", func(c *backends.Config) {
		c.SideEffects, c.ModelAliases = new(false), map[string]string{"large": "big", "huge": "big"}
	})
}

// limit has one turn on the model meet a long rate limit, on whichever worker takes it.
func (w *world) limit(api caller, model, words string) {
	w.t.Helper()
	provider, _, _ := strings.Cut(model, "/")
	must(w.t, w.stub.Break(provider, longLimit+words))
	got := api.finish(turn.Request{Model: model, Message: "hi", RetrySeconds: new(0)})
	if got.Error == nil || got.Error.Class != turn.ClassRateLimit {
		w.t.Fatalf("the limited turn is %s", dump(got))
	}
	must(w.t, w.stub.Break(provider, ""))
}

// resting submits a turn, and returns once it waits for a cooldown to end.
func (c caller) resting(request turn.Request) turn.ID {
	c.t.Helper()
	id := c.submit(request).ID
	c.awaitWaiting(id, "again at")
	return id
}

func TestRateLimitRestsOneModelAndTellsOthersNothingOfItsCaller(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.addSerialStub()
	server := w.serve()
	api := w.operator()
	w.limit(api, "one-cli/large", " PIN4711")
	w.limit(api, "one-cli/PIN0815", "")

	for _, name := range []string{"big", "BIG", "huge", "large"} {
		got := api.ask(turn.Request{Model: "one-cli/" + name, Fallbacks: []string{"one-cli/small"}, Message: "falls back"})
		if classesOf(got) != "rate_limit ok" || got.Attempts[0].Worker != "" || strings.Contains(dump(got), "PIN") {
			t.Errorf("on %s, the turn is %s", name, dump(got))
		}
	}
	status, shown := api.status(), w.run("status").stdout
	if len(status.Cooldowns) != 2 || !strings.Contains(dump(status.Cooldowns), `"model":"big"`) {
		t.Errorf("the cooldowns are %s", dump(status.Cooldowns))
	}
	beats := value(w.jetStream().Stream(within(t), "turnpike_beats"))
	beat := value(beats.GetLastMsgForSubject(within(t), "turnpike.beat."+status.Workers[0].ID))
	told := dump(status.Cooldowns) + shown + string(beat.Data)
	if strings.Contains(told, "PIN") || strings.Contains(server.stderr.String(), "PIN4711") {
		t.Errorf("a caller's text is in the log, or in %s", told)
	}

	// A turn that waits for two cooldowns goes on when either ends.
	w.limit(api, "stub-cli/m", "")
	first := api.resting(turn.Request{Model: "one-cli/big", Message: "waits"})
	second := api.resting(turn.Request{Model: "stub-cli/m", Fallbacks: []string{"one-cli/huge"}, Message: "waits"})
	api.ask(turn.Request{Model: "one-cli/small", Message: "the lane is free"})
	value(api.Resume(within(t), "one-cli"))
	api.succeeds(first)
	if got := api.succeeds(second); got.Model != "one-cli/huge" {
		t.Errorf("the turn is %s", dump(got))
	}
}

func TestAnotherLoginServesARestedModelAndReleasesItsTurns(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.addSerialStub()
	w.external()
	w.dispatcher()
	w.worker("limited")
	api := w.operator()
	w.limit(api, "one-cli/big", "")
	ids := []turn.ID{api.resting(turn.Request{Model: "one-cli/big", Message: "waits"})}
	w.worker("fresh", "TURNPIKE_WORKER_SLOTS=1")
	for range 6 {
		ids = append(ids, api.submit(turn.Request{Model: "one-cli/big", Message: "more LOCK:lane"}).ID)
	}
	for _, id := range ids {
		if got := api.succeeds(id); got.Worker != "fresh" {
			t.Errorf("the turn is %s", dump(got))
		}
	}
	if overlaps := w.steps("overlap", ""); len(overlaps) > 0 {
		t.Errorf("the serial lane ran two at once: %s", dump(overlaps))
	}
}

func TestLongCooldownLetsOneProbeThroughAndItsSuccessReleasesTheRest(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.setEnv(shortLease)
	w.addStub("stub-cli", func(c *backends.Config) {
		c.Serialize, c.SideEffects, c.Identity = new(false), new(false), "one"
	})
	w.external()
	w.dispatcher()
	w.dispatcher()
	w.worker("a")
	w.worker("b")
	api := w.operator()
	w.limit(api, "stub-cli/m", "")
	var ids []turn.ID
	for index := range 5 {
		ids = append(ids, api.submit(turn.Request{Model: "stub-cli/m", Message: fmt.Sprint("GATE:go probe ", index)}).ID)
	}
	w.started("probe", 1)
	got := api.finish(turn.Request{Model: "stub-cli/m", Message: "probe too", RetrySeconds: new(0)})
	if got.State != turn.Failed {
		t.Errorf("while the probe runs, another turn is %s", dump(got))
	}
	w.requireStarts("probe", 1)
	w.open("go")
	for _, id := range ids {
		api.succeeds(id)
	}
	if cooldowns := api.status().Cooldowns; len(cooldowns) > 0 {
		t.Errorf("the cooldowns are %s", dump(cooldowns))
	}
}

func TestInterruptedAttemptKeepsItsClassAndStartsItsCooldown(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.backends["shell-cli"] = backends.Config{
		Command: "/bin/sh", Args: []string{"-c", "echo 'Error: 401 Unauthorized' >&2; exit 1"},
		Input: backends.InputStdin, Output: backends.OutputText, SideEffects: new(true),
	}
	w.serve()
	api := w.operator()
	got := api.finish(turn.Request{Model: "shell-cli/m", Fallbacks: []string{"stub-cli/m"}, Message: "hi"})
	if got.Error == nil || got.Error.Class != turn.ClassInterrupted || classesOf(got) != "auth" {
		t.Errorf("the turn is %s", dump(got))
	}
	got = api.ask(turn.Request{Model: "shell-cli/another", Fallbacks: []string{"stub-cli/m"}, Message: "hi"})
	if classesOf(got) != "auth ok" || got.Attempts[0].Worker != "" {
		t.Errorf("the next turn is %s", dump(got))
	}
}
