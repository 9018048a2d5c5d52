package integration

import (
	"strings"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestAnEarlierWorkerLeavesWholeHistoryAloneAndStillAnswersLongChats(t *testing.T) {
	t.Parallel()
	mock := mockapi.Start()
	defer mock.Close()
	w := newWorld(t)
	w.config.Set("models.providers.api", object{"baseUrl": mock.URL + "/v1", "apiKey": "k"})
	w.external()
	web := w.dispatcher().httpAs(testfleet.OperatorToken)
	w.programs = earlierPrograms(t)
	w.worker("old")
	w.programs = ""
	plain := turn.Request{Conversation: "plain", Model: "api/m", Message: "hello"}
	web.Finish(plain)

	whole := web.Submit(turn.Request{Conversation: "whole", Model: "api/m", Message: "all", WholeHistory: true}).ID
	check.Eventually(t, "the turn to wait for an upgrade", func() bool {
		return strings.Contains(web.Get(whole).Waiting, "wholeHistory; upgrade one")
	})
	chat := web.Chat("api/m")
	chat.Say(strings.Repeat("word ", 6000) + mockapi.Say("noted"))
	_, stored := chat.Say("more")
	check.Equal(t, stored.Worker, "old")

	w.worker("new")
	if got := web.Wait(whole); got.State != turn.Succeeded || got.Worker != "new" {
		t.Errorf("the turn with wholeHistory is %s", check.Dump(got))
	}
}

func TestAReleaseWithoutNeedsLeavesTheirTurnsAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	earlier := earlierPrograms(t)
	w.external()
	web := w.dispatcher().httpAs(testfleet.OperatorToken)
	w.programs = earlier
	w.dispatcher()
	w.worker("old")
	w.programs = ""
	say := func(conversation, message string) turn.Request {
		return turn.Request{Conversation: conversation, Model: "serial-cli/m", Message: message}
	}
	plainRunsOnOld := func(message string) turn.Turn {
		t.Helper()
		got := web.Finish(say("plain", message))
		if got.State != turn.Succeeded || got.Worker != "old" {
			t.Fatalf("a plain turn is %s", check.Dump(got))
		}
		return got
	}
	awaitUpgrade := func(id turn.ID) {
		t.Helper()
		check.Eventually(t, "the turn to wait for an upgrade", func() bool {
			return strings.Contains(web.Get(id).Waiting, "upgrade one")
		})
	}

	source := plainRunsOnOld("first")
	stopped, forked := say("stopped", "needy before END after"), say("forked", "needy fork")
	stopped.Stop, forked.Fork = []string{"END"}, source.ID
	waiting := []turn.ID{web.Submit(stopped).ID, web.Submit(forked).ID}
	for _, id := range waiting {
		awaitUpgrade(id)
	}
	plainRunsOnOld("second")

	upgraded := w.worker("new")
	for index, want := range []string{"echo: needy before ", "echo: needy fork"} {
		if got := web.Wait(waiting[index]); got.Text != want || got.Worker != "new" {
			t.Errorf("a turn with needs is %s", check.Dump(got))
		}
	}
	upgraded.stop()

	// These plain turns continue conversations that the old worker would misread.
	waiting = []turn.ID{web.Submit(say("stopped", "needy later")).ID, web.Submit(say("forked", "needy later")).ID}
	plainRunsOnOld("third")
	for _, id := range waiting {
		awaitUpgrade(id)
	}
	w.worker("new")
	for _, id := range waiting {
		if got := web.Wait(id); got.State != turn.Succeeded || got.Worker != "new" {
			t.Errorf("a later turn is %s", check.Dump(got))
		}
	}
	w.stub.WantStarts("needy", 4)
}
