package integration

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

func (w *world) chain(primary string, fallbacks ...string) {
	w.set("agents.defaults.model", object{"primary": primary, "fallbacks": fallbacks})
}

func TestEveryBackendIsToldWhatItMissedOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.chain("stub-cli/m", "serial-cli/m")
	w.addStub("serial-cli", func(c *backends.Config) { c.SideEffects = new(false) })
	w.external()
	w.dispatcher()
	w.worker("a", "TURNPIKE_WORKER_BACKENDS=stub-cli")
	w.worker("b", "TURNPIKE_WORKER_BACKENDS=serial-cli")
	api := w.operator()
	say := func(message string) (turn.Turn, string) {
		got := api.ask(turn.Request{Conversation: "c", Message: message})
		runs := w.steps("start", message)
		return got, runs[len(runs)-1].Prompt
	}
	say("fact-one")
	must(t, w.stub.Break("stub-cli", "something broke"))
	got, prompt := say("fact-two")
	if classesOf(got) != "unknown ok" || got.Worker != "b" || got.Session.Reason != turn.ReasonProviderChanged || count(prompt, "echo: fact-one") != 1 {
		t.Errorf("the fallback is %s, and got %q", dump(got), prompt)
	}
	if _, prompt = say("fact-three"); prompt != "fact-three" {
		t.Errorf("the fallback was told again: %q", prompt)
	}
	must(t, w.stub.Break("stub-cli", ""))
	got, prompt = say("fact-four")
	if !got.Session.Resumed || count(prompt, "fact-one") != 0 || count(prompt, "echo: fact-two") != 1 || count(prompt, "echo: fact-three") != 1 {
		t.Errorf("back on the primary, the turn is %s, and got %q", dump(got), prompt)
	}
	if _, prompt = say("fact-five"); prompt != "fact-five" {
		t.Errorf("the primary was told again: %q", prompt)
	}

	must(t, w.stub.Break("stub-cli", "first cause"))
	must(t, w.stub.Break("serial-cli", "second cause"))
	if got = api.finish(turn.Request{Message: "doomed"}); count(got.Error.Message, "first cause") != 1 || count(got.Error.Message, "second cause") != 1 {
		t.Errorf("the error is %s", dump(got.Error))
	}
}

func TestUnofferedCandidateIsSkippedAndTheLastWaits(t *testing.T) {
	t.Parallel()
	w, _, api := fleetWorld(t)
	w.worker("a", "TURNPIKE_WORKER_BACKENDS=stub-cli")
	last := api.submit(turn.Request{Model: "serial-cli/m", Message: "waits"}).ID
	if got := api.ask(turn.Request{Model: "serial-cli/m", Fallbacks: []string{"stub-cli/m"}, Message: "skips"}); classesOf(got) != "unavailable ok" {
		t.Errorf("the turn is %s", dump(got))
	}
	if waiting := api.get(last).Waiting; !strings.Contains(waiting, "no worker offers serial-cli") {
		t.Errorf("the last candidate says %q", waiting)
	}
	w.worker("b")
	api.succeeds(last)
}

func TestAloneAMissingBinaryFailsAtOnceAndNamesTheSetting(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve("TURNPIKE_LEASE=10m")
	api := w.operator()
	if got := api.finish(turn.Request{Model: "claude-cli/opus", Message: "hi"}); got.Error.Class != turn.ClassUnavailable || !strings.Contains(got.Error.Message, "claude-cli.command") {
		t.Errorf("the turn is %s", dump(got))
	}
	api.ask(turn.Request{Model: "anthropic/claude-opus-4-6", Fallbacks: []string{"codex-cli/gpt-5.5", "stub-cli/m"}, Message: "hi"})
}

func TestLoggedOutWorkerLeavesTheLaneToTheOthers(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.external()
	w.dispatcher()
	w.worker("in")
	w.worker("out")
	api := w.operator()
	must(t, w.stub.Break("out", "401 Unauthorized: not logged in"))
	for range 12 {
		if got := api.ask(turn.Request{Model: "stub-cli/m", Message: "hi"}); got.Worker != "in" {
			t.Fatalf("the turn is %s", dump(got))
		}
	}
	if cooldowns := api.status().Cooldowns; len(w.steps("start", "")) != 13 || len(cooldowns) != 1 || cooldowns[0].Class != turn.ClassAuth {
		t.Errorf("after %d runs, the cooldowns are %s", len(w.steps("start", "")), dump(cooldowns))
	}
	_, err := api.Resume(within(t), "stub-cli")
	must(t, err)
	eventually(t, "resume to end the cooldown", func() bool { return len(api.status().Cooldowns) == 0 })
}

func TestPassingFailureIsRetriedWithoutBlockingTheLane(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.addSerialStub()
	w.serve()
	api := w.operator()
	must(t, w.stub.Break("one-cli", "529 Overloaded"))
	impatient := api.finish(turn.Request{Model: "one-cli/m", Message: "impatient", RetrySeconds: new(0)})
	if impatient.Error.Class != turn.ClassOverloaded || impatient.Error.RetryAt.IsZero() || len(impatient.Attempts) != 1 {
		t.Errorf("with no patience, the turn is %s", dump(impatient))
	}
	patient := api.submit(turn.Request{Model: "one-cli/m", Message: "patient"}).ID
	api.awaitWaiting(patient, "again at")
	must(t, w.stub.Break("one-cli", ""))
	api.ask(turn.Request{Model: "one-cli/m", Message: "the lane is free"})

	must(t, w.stub.Break("stub-cli", "429 Too Many Requests: please try again in 2s"))
	limited := api.submit(turn.Request{Model: "stub-cli/m", Message: "limited"}).ID
	eventually(t, "the first attempt to fail", func() bool { return strings.Contains(api.get(limited).Waiting, "rate_limit") })
	must(t, w.stub.Break("stub-cli", ""))
	got := api.succeeds(limited)
	if tries := got.Attempts; tries[len(tries)-1].StartedAt.Before(tries[0].Error.RetryAt) || tries[0].Error.RetryAt.Sub(tries[0].FinishedAt) > 3*time.Second {
		t.Errorf("the retry ignored the vendor's time: %s", dump(got))
	}
}

func TestCustomBackendKeepsToItsHostWhileThatLives(t *testing.T) {
	t.Parallel()
	w, _, api := fleetWorld(t)
	home := w.worker("home", "TURNPIKE_WORKER_SLOTS=1")
	request := func(message string) turn.Request {
		return turn.Request{Conversation: "c", Model: "stub-cli/m", Message: message}
	}
	api.ask(request("fact-one"))
	api.submit(turn.Request{Model: "stub-cli/m", Message: "fills the home GATE:go"})
	w.started("fills", 1)
	w.worker("other")
	held := api.submit(request("waits for home")).ID
	api.ask(turn.Request{Model: "stub-cli/m", Message: "passes it"})
	w.open("go")
	api.succeeds(held)
	for index := range 5 {
		if got := api.ask(request(fmt.Sprint("stays ", index))); got.Worker != "home" || !got.Session.Resumed {
			t.Fatalf("the turn is %s", dump(got))
		}
	}
	home.kill()
	if got := api.ask(request("moves")); got.Session.Reason != turn.ReasonHostChanged || count(w.started("moves", 1).Prompt, "echo: fact-one") != 1 {
		t.Errorf("after the move, the turn is %s", dump(got))
	}
}

func TestOnlyAResetStartsBlank(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.addStub("forgetful-cli", func(c *backends.Config) { c.SessionMode = backends.SessionNone })
	w.serve()
	api := w.operator()
	say := func(model, message string) turn.Turn {
		return api.ask(turn.Request{Conversation: "c", Model: model, Message: message})
	}
	for index := range 8 {
		say("forgetful-cli/m", fmt.Sprint("fact-", index))
	}
	if prompt := w.started("fact-7", 1).Prompt; count(prompt, "echo: fact-") != 7 {
		t.Errorf("a backend without sessions got %q", prompt)
	}
	say("stub-cli/m", "in a session")
	for reason, failure := range map[turn.SessionReason]string{turn.ReasonExpired: "gone", turn.ReasonOverflow: "full"} {
		got := say("stub-cli/m", "lost FAILRESUME:"+failure)
		if runs := w.steps("start", "FAILRESUME:"+failure); got.Session.Reason != reason || len(runs) != 2 || count(runs[1].Prompt, "echo: fact-0") != 1 {
			t.Errorf("after %s, the turn is %s", failure, dump(got))
		}
	}
	for index, reset := range []func(){
		func() { say("", " /RESET\n") }, func() { say("", "/new") },
		func() { _, err := api.Reset(within(t), "c"); must(t, err) },
	} {
		reset()
		message := fmt.Sprint("blank ", index)
		if got := say("stub-cli/m", message); got.Session.Reason != turn.ReasonReset || w.started(message, 1).Prompt != message {
			t.Errorf("after reset %d, the turn is %s", index, dump(got))
		}
	}
}

func TestHistoryGoesUncutOrIsRefusedAndAPreludeFitsTheInput(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.backends["arg-cli"] = backends.Config{Command: "/bin/echo", Output: backends.OutputText}
	w.serve("TURNPIKE_MAX_PRELUDE_CHARS=100000")
	api := w.operator()
	history := []turn.Message{{Role: turn.User, Content: "oldest " + strings.Repeat("語", 400_000)}, {Role: turn.Assistant, Content: "noted"}}
	api.ask(turn.Request{Conversation: "c", Model: "stub-cli/m", Message: "seeded", History: history})
	if prompt := w.started("seeded", 1).Prompt; count(prompt, history[0].Content) != 1 {
		t.Errorf("the history was cut to %d bytes", len(prompt))
	}
	if got := api.finish(turn.Request{Conversation: "refused", Model: "arg-cli/m", Message: "seeded", History: history}); got.State != turn.Failed || got.Error.Class != turn.ClassContextOverflow {
		t.Errorf("a history that cannot fit gave %s", dump(got.Error))
	}
	if got := api.ask(turn.Request{Conversation: "refused", Model: "arg-cli/m", Message: "later"}); count(got.Text, "noted") != 1 {
		t.Errorf("after the refused history, the prelude has %d bytes", len(got.Text))
	}
	if got := api.ask(turn.Request{Conversation: "c", Model: "arg-cli/m", Message: "next"}); count(got.Text, "echo: seeded") != 1 || count(got.Text, "語") < 10_000 {
		t.Errorf("the prelude has %d bytes", len(got.Text))
	}
}

func TestAbsurdResetTimeIsIgnored(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.addStub("stub-cli", func(c *backends.Config) {
		c.Command, c.ModelArg, c.SystemPromptFileArg = "/bin/echo", "", ""
		c.Args = []string{`{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":1800000000000}}` + "\n" + `{"type":"result","is_error":true,"api_error_status":429,"result":"no"}`}
	})
	w.serve()
	if got := w.operator().finish(turn.Request{Model: "stub-cli/m", Message: "hi", RetrySeconds: new(0)}); got.Error.Class != turn.ClassRateLimit || time.Until(got.Error.RetryAt) > time.Hour {
		t.Errorf("the turn is %s", dump(got))
	}
}

func TestExplicitResetPolicyCutsTheSessionAndNothingElseDoes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set("session.resetByChannel.kiosk", object{"mode": "idle", "idleMinutes": 60})
	w.serve()
	api := w.operator()
	bucket := value(w.jetStream().KeyValue(within(t), "turnpike_sessions"))
	for channel, cut := range map[string]bool{"kiosk": true, "chat": false} {
		request := turn.Request{Conversation: channel, Channel: channel, Model: "stub-cli/m", Message: "on " + channel}
		key := string(api.ask(request).ID.Conversation())
		eventually(t, "the session to be saved", func() bool { _, err := bucket.Get(within(t), key); return err == nil })
		aged := regexp.MustCompile(`"at":"\d+`).ReplaceAll(value(bucket.Get(within(t), key)).Value(), []byte(`"at":"2000`))
		value(w.jetStream().PublishMsg(within(t), &nats.Msg{Subject: "$KV.turnpike_sessions." + key, Header: nats.Header{"Turnpike-Version": {"1"}}, Data: aged}))
		if got := api.ask(request); got.Session.Resumed == cut || (got.Session.Reason == turn.ReasonReset) != cut || w.started(request.Message, 2).Prompt != request.Message {
			t.Errorf("on %s, the second turn is %s", channel, dump(got))
		}
	}
}
