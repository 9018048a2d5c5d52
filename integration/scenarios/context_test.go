package scenarios

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/integration/internal/httpcaller"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

func TestCancelledTurnIsMentionedOnlyIfItMayHaveActed(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Serve()
	api := f.Operator()
	for provider, mentions := range map[string]int{"serial-cli": 1, "stub-cli": 0} {
		request := turn.Request{Conversation: provider, Model: provider + "/m", Message: "deploy GATE:" + provider}
		running := api.Submit(request)
		f.Stub.Started(request.Message, 1)
		api.Cancel(running.ID)
		request.Message = "next on " + provider
		api.Ask(request)
		prompt := f.Stub.Started(request.Message, 1).Prompt
		if strings.Count(prompt, "deploy") != mentions || strings.Count(prompt, "was cancelled") != mentions {
			t.Errorf("%s was told %q", provider, prompt)
		}
	}
}

func TestChatGoesOnWhereAStoppedAnswerMayHaveActed(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	api := asOperator(t, f.Serve())
	api.Stream(httpcaller.ChatBody("serial-cli/m", "hi", "hello", "deploy GATE:never")).HangUp()
	f.AwaitLog("cancelled a turn whose caller hung up")
	next := httpcaller.ChatBody("serial-cli/m", "hi", "hello", "deploy GATE:never", "echo:", "what happened?")
	api.Complete(next).AnsweredBy()
	prompt := f.Stub.Started("what happened?", 1).Prompt
	if strings.Count(prompt, "was cancelled") != 1 || strings.Count(prompt, "hello") != 1 {
		t.Errorf("the model was told %q", prompt)
	}
}

func TestPreludeReachesPastAGapInTheLog(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Dispatcher()
	f.Worker("a")
	api := f.Operator()
	request := turn.Request{
		Conversation: "c", Model: "stub-cli/m", History: []turn.Message{{Role: turn.User, Content: "the-seed"}},
	}
	var lost []turn.ID
	for _, request.Message = range []string{"fact-one", "lost-two", "lost-three", "fact-four", "lost-five"} {
		id := api.Ask(request).ID
		if strings.HasPrefix(request.Message, "lost") {
			lost = append(lost, id)
		}
		request.History = nil
	}
	for _, id := range lost {
		subject := natsjs.WithPurgeSubject("turnpike.turn." + string(id))
		check.Must(t, f.Streams.Get("turnpike_turns").Purge(check.Context(t), subject))
	}
	request.Model, request.Message = "serial-cli/m", "and now"
	api.Ask(request)
	prompt := f.Stub.Started("and now", 1).Prompt
	if strings.Count(prompt, "the-seed") != 1 || strings.Count(prompt, "echo: fact-") != 2 ||
		strings.Count(prompt, "was lost") != 2*len(lost) {
		t.Errorf("the model was told %q", prompt)
	}
}

func TestOnlyAResetStartsBlank(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Config.AddStub("forgetful-cli", func(c *backends.Config) { c.SessionMode = backends.SessionNone })
	f.Serve()
	api := f.Operator()
	say := func(model, message string) turn.Turn {
		return api.Ask(turn.Request{Conversation: "c", Model: model, Message: message})
	}
	for index := range 8 {
		say("forgetful-cli/m", fmt.Sprint("fact-", index))
	}
	prompt := f.Stub.Started("fact-7", 1).Prompt
	if strings.Count(prompt, "echo: fact-") != 7 {
		t.Errorf("a backend without sessions got %q", prompt)
	}
	say("stub-cli/m", "in a session")
	for reason, failure := range map[turn.SessionReason]string{
		turn.ReasonExpired: "gone", turn.ReasonOverflow: "full",
	} {
		got := say("stub-cli/m", "lost FAILRESUME:"+failure)
		runs := f.Stub.Steps("start", "FAILRESUME:"+failure)
		if got.Session.Reason != reason || len(runs) != 2 || strings.Count(runs[1].Prompt, "echo: fact-0") != 1 {
			t.Errorf("after %s, the turn is %s", failure, check.Dump(got))
		}
	}
	for index, reset := range []func(){
		func() { say("", " /RESET\n") }, func() { say("", "/new") },
		func() { _, err := api.Client.Reset(check.Context(t), "c"); check.Must(t, err) },
	} {
		reset()
		message := fmt.Sprint("blank ", index)
		got := say("stub-cli/m", message)
		if got.Session.Reason != turn.ReasonReset || f.Stub.Started(message, 1).Prompt != message {
			t.Errorf("after reset %d, the turn is %s", index, check.Dump(got))
		}
	}
}

func TestHistoryGoesUncutOrIsRefusedAndAPreludeFitsTheInput(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Config.Backends["arg-cli"] = backends.Config{Command: "/bin/echo", Output: backends.OutputText}
	f.Serve(func(s *settings.Settings) { s.Limits.PreludeChars = 100_000 })
	api := f.Operator()
	history := []turn.Message{
		{Role: turn.User, Content: "oldest " + strings.Repeat("語", 400_000)}, {Role: turn.Assistant, Content: "noted"},
	}
	api.Ask(turn.Request{Conversation: "c", Model: "stub-cli/m", Message: "seeded", History: history})
	prompt := f.Stub.Started("seeded", 1).Prompt
	if strings.Count(prompt, history[0].Content) != 1 {
		t.Errorf("the history was cut to %d bytes", len(prompt))
	}
	got := api.Finish(turn.Request{Conversation: "refused", Model: "arg-cli/m", Message: "seeded", History: history})
	if got.State != turn.Failed || got.Error.Class != turn.ClassContextOverflow {
		t.Errorf("a history that cannot fit gave %s", check.Dump(got.Error))
	}
	got = api.Ask(turn.Request{Conversation: "refused", Model: "arg-cli/m", Message: "later"})
	if strings.Count(got.Text, "noted") != 1 {
		t.Errorf("after the refused history, the prelude has %d bytes", len(got.Text))
	}
	got = api.Ask(turn.Request{Conversation: "c", Model: "arg-cli/m", Message: "next"})
	if strings.Count(got.Text, "echo: seeded") != 1 || strings.Count(got.Text, "語") < 10_000 {
		t.Errorf("the prelude has %d bytes", len(got.Text))
	}
}

func TestExplicitResetPolicyCutsTheSessionAndNothingElseDoes(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Config.Set("session.resetByChannel.kiosk", object{"mode": "idle", "idleMinutes": 60})
	f.Serve()
	api := f.Operator()
	bucket := check.Value(f.Streams.JetStream().KeyValue(check.Context(t), "turnpike_sessions"))
	for channel, cut := range map[string]bool{"kiosk": true, "chat": false} {
		request := turn.Request{Conversation: channel, Channel: channel, Model: "stub-cli/m", Message: "on " + channel}
		key := string(api.Ask(request).ID.Conversation())
		check.Eventually(t, "the session to be saved", func() bool {
			_, err := bucket.Get(check.Context(t), key)
			return err == nil
		})
		saved := check.Value(bucket.Get(check.Context(t), key)).Value()
		aged := &nats.Msg{
			Subject: "$KV.turnpike_sessions." + key, Header: nats.Header{"Turnpike-Version": {"1"}},
			Data: regexp.MustCompile(`"at":"\d+`).ReplaceAll(saved, []byte(`"at":"2000`)),
		}
		check.Value(f.Streams.JetStream().PublishMsg(check.Context(t), aged))
		got := api.Ask(request)
		if got.Session.Resumed == cut || (got.Session.Reason == turn.ReasonReset) != cut ||
			f.Stub.Started(request.Message, 2).Prompt != request.Message {
			t.Errorf("on %s, the second turn is %s", channel, check.Dump(got))
		}
	}
}
