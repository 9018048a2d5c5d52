package scenarios

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestForgetCancelsOpenTurnsAndErasesTheConversationFromDisk(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Dispatcher()
	worker := f.Worker("a")
	api := f.Operator()
	request := func(conversation, message string) turn.Request {
		return turn.Request{Conversation: conversation, Model: "stub-cli/m", Message: message}
	}
	kept := api.Ask(request("other", "harmless"))
	old := api.Ask(request("private", "the secret is swordfish BYTES:150000"))
	api.Submit(request("private", "swordfish running GATE:never"))
	api.Submit(request("private", "swordfish waiting"))
	f.Stub.Started("running", 1)

	api.Forget("private")
	_, err := api.Client.Get(check.Context(t), old.ID)
	testfleet.WantRefusal(t, err, turn.CodeNotFound, "forgotten")
	left := slices.Concat(
		check.FilesWith(f.Fleet.StoreDir(), "swordfish"), check.FilesWith(worker.DataDir, "swordfish"))
	if len(left) > 0 || len(f.Stub.Steps("start", "waiting")) > 0 {
		t.Errorf("the secret is still in %q, or the waiting turn ran", left)
	}
	after := api.Ask(request("private", "anew"))
	if after.Session.Resumed || f.Stub.Started("anew", 1).Prompt != "anew" {
		t.Errorf("the next turn is %s", check.Dump(after))
	}
	if api.Get(kept.ID).Text != kept.Text {
		t.Error("another conversation was touched")
	}
}

// A dispatcher that was frozen with a call may carry it out long after the caller's resend has.
func TestLateCopyOfAResetOrForgetChangesNothing(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Serve()
	api, conn := f.Operator(), f.Connect()
	for _, call := range []string{"reset", "forget"} {
		send := func() {
			var queued turn.Turn
			reply := check.Value(conn.RequestWithContext(check.Context(t), "turnpike.api.default."+call,
				[]byte(`{"conversation":"`+call+`","key":"k"}`)))
			check.Must(t, json.Unmarshal(reply.Data, &queued))
			api.Succeeds(queued.ID)
		}
		send()
		running := api.Submit(turn.Request{Conversation: call, Model: "stub-cli/m", Message: "running GATE:" + call}).ID
		f.Stub.Started("GATE:"+call, 1)
		send()
		f.Stub.Open(call)
		first := api.Succeeds(running)
		next := api.Ask(turn.Request{Conversation: call, Model: "stub-cli/m", Message: "next"})
		if next.Session.ID != first.Session.ID {
			t.Errorf("after a late %s, the turn is %s", call, check.Dump(next))
		}
	}
}

func TestNoReplayOutlivesAForget(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Serve()
	api := f.Operator()
	f.Stub.Break("serial-cli", "something broke")
	for round := range 6 {
		conversation := fmt.Sprint("c", round)
		var failures []turn.Turn
		for index := range 6 {
			// Every other request is large enough to be an object.
			message := "swordfish" + strings.Repeat(".", index%2*150_000)
			request := turn.Request{Conversation: conversation, Model: "serial-cli/m", Message: message}
			failures = append(failures, api.Finish(request))
		}
		var replays sync.WaitGroup
		for _, failed := range failures {
			replays.Go(func() {
				_, err := api.Client.Replay(check.Context(t), turn.Replay{ID: failed.ID, Model: "echo-cli/demo"})
				if err != nil && turn.AsRefusal(err).Code != turn.CodeNotFound {
					t.Errorf("a replay gave %v", err)
				}
			})
		}
		api.Forget(conversation)
		replays.Wait()
		for step := range api.Client.ReplayAll(check.Context(t), failures, turn.Replay{}) {
			testfleet.WantRefusal(t, step.Err, turn.CodeNotFound, "forgotten")
		}
		left := check.FilesWith(f.Fleet.StoreDir(), "swordfish")
		if len(left) > 0 {
			t.Fatalf("the secret is still in %q; the turns are %q", left, api.Previews(turn.Query{}))
		}
		next := api.Ask(turn.Request{Conversation: conversation, Model: "echo-cli/demo", Message: "anew"})
		if next.Text != "anew" {
			t.Errorf("the next turn is %s", check.Dump(next))
		}
	}
}
