package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// png returns an image of a size.
func png(size int) turn.Image {
	data := make([]byte, size)
	copy(data, "\x89PNG\r\n\x1a\n")
	return turn.Image{MimeType: "image/png", Data: data}
}

func TestReplayKeepsTheRequestAndHappensOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.addStub("serial-cli", func(c *backends.Config) { c.SideEffects = new(false) })
	w.set("agents.defaults.models", object{"stub-cli/m": object{}, "serial-cli/m": object{}})
	w.serve()
	api := w.caller("web")
	must(t, w.stub.Break("stub-cli", "something broke"))
	failed := api.finish(turn.Request{
		Conversation: "c", Model: "stub-cli/m", Message: "look", System: "Be brief.", Images: []turn.Image{png(700_000)},
		Metadata: json.RawMessage(`{"chat":7}`), History: []turn.Message{{Role: turn.User, Content: "the code is 4711"}},
	})
	_, err := api.Replay(within(t), turn.Replay{ID: failed.ID, Model: "echo-cli/demo"})
	wantRefusal(t, err, turn.CodeUnknownModel, "echo-cli/demo")

	replayed, err := w.operator().Replay(within(t), turn.Replay{ID: failed.ID, Model: "serial-cli/m"})
	must(t, err)
	got, run := api.succeeds(replayed.Turn.ID), w.started("look", 2)
	if got.ReplayOf != failed.ID || got.Account != "web" || string(got.Metadata) != `{"chat":7}` || got.Model != "serial-cli/m" {
		t.Errorf("the replay is %s", dump(got))
	}
	if !slices.Equal(run.Images, []int{700_000}) || count(run.Prompt, "the code is 4711") != 1 || count(run.System, "Be brief.") != 1 {
		t.Errorf("the replay's CLI got %s", dump(run))
	}
	again, err := api.Replay(within(t), turn.Replay{ID: failed.ID})
	if err != nil || again.Skipped != turn.SkipReplayed || again.Turn.ID != got.ID {
		t.Errorf("a second replay gave %s, %v", dump(again), err)
	}
	_, err = api.Replay(within(t), turn.Replay{ID: got.ID})
	wantRefusal(t, err, turn.CodeConflict, "succeeded")
}

func TestBulkReplayKeepsOrderSkipsWiselyAndIsSafeTwiceAtOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	api := w.operator()
	fail := func(conversation, message string, attended bool) turn.Turn {
		return api.finish(turn.Request{Conversation: conversation, Model: "stub-cli/m", Message: message, Attended: attended})
	}
	must(t, w.stub.Break("stub-cli", "something broke"))
	var chain turn.Turn
	for index := range 6 {
		if failed := fail("ordered", fmt.Sprint("ordered ", index), false); index == 0 {
			chain = failed
		}
	}
	fail("moved", "moved on", false)
	fail("gone", "caller gone", true)
	replayed, err := api.Replay(within(t), turn.Replay{ID: chain.ID})
	must(t, err)
	api.wait(replayed.Turn.ID)
	api.finish(turn.Request{Model: "serial-cli/m", Message: "interrupted DIE"})
	must(t, w.stub.Break("stub-cli", ""))
	api.ask(turn.Request{Conversation: "moved", Model: "stub-cli/m", Message: "a later success"})
	before := len(w.steps("start", ""))

	failures, err := api.Failures(within(t), turn.Query{})
	must(t, err)
	var mutex sync.Mutex
	var replays []turn.ID
	skips := map[turn.Skip]int{}
	var runs sync.WaitGroup
	for range 2 {
		runs.Go(func() {
			for step := range api.ReplayAll(within(t), failures, turn.Replay{Cautious: true}) {
				mutex.Lock()
				if skips[step.Skipped]++; step.Err != nil {
					t.Error(step.Err)
				} else if step.Skipped == "" {
					replays = append(replays, step.Turn.ID)
				}
				mutex.Unlock()
			}
		})
	}
	runs.Wait()
	if want := (map[turn.Skip]int{"": 6, turn.SkipReplayed: 8, turn.SkipSuperseded: 2, turn.SkipCallerGone: 2, turn.SkipInterrupted: 2}); !maps.Equal(skips, want) {
		t.Errorf("the two runs counted %v, want %v", skips, want)
	}
	for _, id := range replays {
		api.succeeds(id)
	}
	for index, run := range w.steps("start", "")[before:] {
		if run.Line != fmt.Sprint("ordered ", index) {
			t.Errorf("replay %d was %q", index, run.Line)
		}
	}
}

func TestReplayDoesNotReadACommandIntoText(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	api := w.operator()
	failed := api.finish(turn.Request{Model: "claude-cli/opus", Message: "/think high /new"})
	if got := api.succeeds(value(api.Replay(within(t), turn.Replay{ID: failed.ID, Model: "echo-cli/demo"})).Turn.ID); got.Text != "/new" {
		t.Errorf("the replay is %s", dump(got))
	}
}

func TestFallbacksAreNeitherLostNorWidenedOnAnyPath(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set("agents.defaults.model", object{"primary": "stub-cli/m", "fallbacks": []string{"serial-cli/configured"}})
	web := w.serve().httpAs(operatorToken)
	api := w.operator()
	must(t, errors.Join(w.stub.Break("stub-cli", "something broke"), w.stub.Break("serial-cli", "something broke")))
	wantTried := func(what string, id turn.ID, want string) {
		t.Helper()
		var models []string
		for _, attempt := range api.wait(id).Attempts {
			models = append(models, attempt.Model)
		}
		if got := strings.Join(models, " "); got != want {
			t.Errorf("%s tried %q, want %q", what, got, want)
		}
	}
	const alone, configured = "stub-cli/m", "stub-cli/m serial-cli/configured"
	for _, test := range []struct {
		fallbacks, flags   []string
		want, onOtherModel string
	}{
		{nil, nil, configured, configured},
		{[]string{}, []string{"--no-fallback"}, alone, alone},
		{[]string{"serial-cli/own"}, []string{"--fallback", "serial-cli/own"}, "stub-cli/m serial-cli/own", alone},
	} {
		request := turn.Request{Message: "hi", Fallbacks: test.fallbacks}
		for path, id := range map[string]turn.ID{
			"the client":  api.submit(request).ID,
			"HTTP":        web.call("POST /v1/turns", request).turn(http.StatusAccepted).ID,
			"the command": w.printedTurns(w.run(append([]string{"agent", "-m", "hi", "--json"}, test.flags...)...))[0].ID,
		} {
			wantTried(path, id, test.want)
			id = value(api.Replay(within(t), turn.Replay{ID: id})).Turn.ID
			wantTried("a replay from "+path, id, test.want)
			id = value(api.Replay(within(t), turn.Replay{ID: id, Model: "stub-cli/m"})).Turn.ID
			wantTried("a replay on a named model from "+path, id, test.onOtherModel)
		}
	}
	for index, pair := range [][2][]string{{nil, {}}, {{}, nil}} {
		request := turn.Request{Key: fmt.Sprint(index), Message: "hi", Fallbacks: pair[0]}
		if api.submit(request).ID != api.submit(request).ID {
			t.Error("a repeat is another turn")
		}
		request.Fallbacks = pair[1]
		_, err := api.Submit(within(t), request)
		wantRefusal(t, err, turn.CodeKeyReused, "another body")
	}
}

func TestReplayKeepsTheRequestsPatience(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	api := w.operator()
	failed := api.finish(turn.Request{Model: "stub-cli/m", Message: "FAIL:overloaded", RetrySeconds: new(0)})
	if got := api.wait(value(api.Replay(within(t), turn.Replay{ID: failed.ID})).Turn.ID); len(got.Attempts) != 1 {
		t.Errorf("the replay is %s", dump(got))
	}
}
