package scenarios

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestReplayKeepsTheRequestAndHappensOnce(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Config.AddStub("serial-cli", testfleet.Harmless)
	f.Config.Set("agents.defaults.models", object{"stub-cli/m": object{}, "serial-cli/m": object{}})
	f.Serve()
	api := f.Caller("web")
	f.Stub.Break("stub-cli", "something broke")
	failed := api.Finish(turn.Request{
		Conversation: "c", Model: "stub-cli/m", Message: "look", System: "Be brief.",
		Images:   []turn.Image{testfleet.PNG(700_000)},
		Metadata: json.RawMessage(`{"chat":7}`),
		History:  []turn.Message{{Role: turn.User, Content: "the code is 4711"}},
	})
	_, err := api.Client.Replay(check.Context(t), turn.Replay{ID: failed.ID, Model: "echo-cli/demo"})
	testfleet.WantRefusal(t, err, turn.CodeUnknownModel, "echo-cli/demo")

	replayed, err := f.Operator().Client.Replay(check.Context(t), turn.Replay{ID: failed.ID, Model: "serial-cli/m"})
	check.Must(t, err)
	got, run := api.Succeeds(replayed.Turn.ID), f.Stub.Started("look", 2)
	if got.ReplayOf != failed.ID || got.Account != "web" || string(got.Metadata) != `{"chat":7}` ||
		got.Model != "serial-cli/m" {
		t.Errorf("the replay is %s", check.Dump(got))
	}
	if !slices.Equal(run.Images, []int{700_000}) || strings.Count(run.Prompt, "the code is 4711") != 1 ||
		strings.Count(run.System, "Be brief.") != 1 {
		t.Errorf("the replay's CLI got %s", check.Dump(run))
	}
	again, err := api.Client.Replay(check.Context(t), turn.Replay{ID: failed.ID})
	if err != nil || again.Skipped != turn.SkipReplayed || again.Turn.ID != got.ID {
		t.Errorf("a second replay gave %s, %v", check.Dump(again), err)
	}
	_, err = api.Client.Replay(check.Context(t), turn.Replay{ID: got.ID})
	testfleet.WantRefusal(t, err, turn.CodeConflict, "succeeded")
}

func TestBulkReplayKeepsOrderSkipsWiselyAndIsSafeTwiceAtOnce(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Serve()
	api := f.Operator()
	fail := func(conversation, message string, attended bool) turn.Turn {
		return api.Finish(turn.Request{
			Conversation: conversation, Model: "stub-cli/m", Message: message, Attended: attended,
		})
	}
	f.Stub.Break("stub-cli", "something broke")
	var chain turn.Turn
	for index := range 6 {
		failed := fail("ordered", fmt.Sprint("ordered ", index), false)
		if index == 0 {
			chain = failed
		}
	}
	fail("moved", "moved on", false)
	fail("gone", "caller gone", true)
	replayed, err := api.Client.Replay(check.Context(t), turn.Replay{ID: chain.ID})
	check.Must(t, err)
	api.Wait(replayed.Turn.ID)
	api.Finish(turn.Request{Model: "serial-cli/m", Message: "interrupted DIE"})
	f.Stub.Break("stub-cli", "")
	api.Ask(turn.Request{Conversation: "moved", Model: "stub-cli/m", Message: "a later success"})
	before := len(f.Stub.Steps("start", ""))

	failures, err := api.Client.Failures(check.Context(t), turn.Query{})
	check.Must(t, err)
	var mutex sync.Mutex
	var replays []turn.ID
	skips := map[turn.Skip]int{}
	var runs sync.WaitGroup
	for range 2 {
		runs.Go(func() {
			for step := range api.Client.ReplayAll(check.Context(t), failures, turn.Replay{Cautious: true}) {
				mutex.Lock()
				skips[step.Skipped]++
				if step.Err != nil {
					t.Error(step.Err)
				} else if step.Skipped == "" {
					replays = append(replays, step.Turn.ID)
				}
				mutex.Unlock()
			}
		})
	}
	runs.Wait()
	want := map[turn.Skip]int{
		"": 6, turn.SkipReplayed: 8, turn.SkipSuperseded: 2, turn.SkipCallerGone: 2, turn.SkipInterrupted: 2,
	}
	if !maps.Equal(skips, want) {
		t.Errorf("the two runs counted %v, want %v", skips, want)
	}
	for _, id := range replays {
		api.Succeeds(id)
	}
	for index, run := range f.Stub.Steps("start", "")[before:] {
		if run.Line != fmt.Sprint("ordered ", index) {
			t.Errorf("replay %d was %q", index, run.Line)
		}
	}
}

func TestReplayDoesNotReadACommandIntoText(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Serve()
	api := f.Operator()
	f.Stub.Break("stub-cli", "something broke")
	failed := api.Finish(turn.Request{Model: "stub-cli/m", Message: "/think high /new"})
	got := api.Succeeds(api.Replay(turn.Replay{ID: failed.ID, Model: "echo-cli/demo"}).ID)
	if got.Text != "/new" {
		t.Errorf("the replay is %s", check.Dump(got))
	}
}

func TestReplayKeepsTheRequestsPatience(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Serve()
	api := f.Operator()
	failed := api.Finish(turn.Request{Model: "stub-cli/m", Message: "FAIL:overloaded", RetrySeconds: new(0)})
	got := api.Wait(api.Replay(turn.Replay{ID: failed.ID}).ID)
	if len(got.Attempts) != 1 {
		t.Errorf("the replay is %s", check.Dump(got))
	}
}
