package scenarios

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func forking(from turn.Turn, conversation, model, message string) turn.Request {
	return turn.Request{Fork: from.ID, Conversation: conversation, Model: model, Message: message}
}

// Each conversation's answer must be all that was said on its own branch, whatever became of the others.
func TestForksResetsAndForgetsNeverReachAnotherConversation(t *testing.T) {
	t.Parallel()
	f := recallFleet(t)
	f.Serve()
	f.Worker("other")
	api := f.Operator()
	steps := rapid.SliceOfN(rapid.IntRange(0, 1<<20), 50, 50)
	for _, model := range []string{"api/m", "cli/m"} {
		// The names and the keys come again after a forget, and so do the turns' ids.
		said, turns := map[string]string{}, map[string][]turn.Turn{}
		for index, draw := range steps.Example(15) {
			name, other := fmt.Sprint(model, draw%3), fmt.Sprint(model, draw/3%3)
			request := turn.Request{
				Conversation: name, Key: fmt.Sprint(len(turns[name])), Model: model, Message: fmt.Sprint("m", index),
			}
			switch sources := turns[other]; {
			case len(turns[name]) == 0 && len(sources) > 0:
				source := sources[draw/9%len(sources)]
				request.Fork, said[name] = source.ID, source.Text+"|"
			case len(turns[name]) > 0 && index%4 == 0:
				api.Forget(name)
				said[name], turns[name] = "", nil
				continue
			case len(turns[name]) > 0 && index%11 == 0:
				api.Ask(turn.Request{Conversation: name, Message: "/reset"})
				said[name] = ""
			}
			got := api.Ask(request)
			if got.Text != said[name]+request.Message {
				t.Fatalf("step %d: want %q: %s", index, said[name]+request.Message, check.Dump(got))
			}
			said[name], turns[name] = got.Text+"|", append(turns[name], got)
		}
	}
}

func TestAForkKeepsItsStartWhateverBecomesOfItsSourceAndItsFirstTurn(t *testing.T) {
	t.Parallel()
	f := recallFleet(t)
	f.Serve()
	api := f.Operator()
	long := strings.Repeat("swordfish ", 20_000)
	first := api.Ask(turn.Request{
		Conversation: "source", Model: "api/m", Message: "one",
		History: []turn.Message{{Role: turn.User, Content: long}},
	})
	called := api.Ask(turn.Request{Conversation: "source", Model: "api/m", Tools: lookUp, Message: "call a"})
	api.Ask(answering("source", "a"))

	results := answering("results", "x")
	results.Fork = called.ID
	wantRefused(t, api, results, turn.CodeInvalid, `unknown call "x"`)
	results.Key, results.ToolResults = "k", []turn.ToolResult{{ID: "a", Content: "else"}}
	failed := api.Finish(forking(called, "failed", "api/broken", "never"))
	api.Pause("api")
	queued, cancelled := api.Submit(results), api.Submit(forking(first, "cancelled", "api/m", "again"))
	api.Cancel(cancelled.ID)
	api.Forget("source")
	api.Resume("api")

	for want, id := range map[string]turn.ID{
		"|one|call a|a=else":  queued.ID,
		"|one|call a|a=found": api.Submit(answering("failed", "a")).ID,
		"|one|again":          api.Replay(turn.Replay{ID: cancelled.ID}).ID,
	} {
		check.Equal(t, strings.TrimPrefix(api.Succeeds(id).Text, long), want)
	}
	check.Equal(t, api.Submit(results).CreatedAt, queued.CreatedAt)
	wantRefused(t, api, forking(failed, "new", "api/m", "hi"), turn.CodeNotFound, "only a successful turn")

	for _, name := range []string{"results", "failed", "cancelled"} {
		api.Forget(name)
	}
	check.Eventually(t, "the copies to go", func() bool { return len(check.FilesWith(f.Fleet.Dir, "swordfish")) == 0 })
}

func TestAForkOutlivesTheExpiryOfItsSource(t *testing.T) {
	t.Parallel()
	f := recallFleet(t)
	f.Serve(func(s *settings.Settings) { s.Retention, s.RetentionGiven = 3*time.Second, true })
	api := f.Operator()
	source := api.Ask(turn.Request{Conversation: "source", Model: "cli/m", Message: "one"})
	api.Pause("cli")
	forked := api.Submit(forking(source, "fork", "cli/m", "two"))
	check.Eventually(t, "the source to expire", func() bool {
		_, err := api.Client.Get(check.Context(t), source.ID)
		return err != nil && turn.AsRefusal(err).Code == turn.CodeNotFound
	})
	api.Resume("cli")
	got := api.Succeeds(forked.ID)
	if got.Text != "one|two" || !got.Session.Resumed {
		t.Errorf("the fork is %s", check.Dump(got))
	}
}

func TestASessionThatIsNotPortableIsNotSharedWithAFork(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Serve()
	api := f.Operator()
	first := api.Ask(turn.Request{Conversation: "source", Model: "stub-cli/m", Message: "fact-one"})
	api.Ask(turn.Request{Conversation: "source", Model: "stub-cli/m", Message: "fact-two"})
	forked := api.Ask(forking(first, "fork", "stub-cli/m", "edited"))
	prompt := f.Stub.WantNewSession("edited", "fact-one")
	if strings.Contains(prompt, "fact-two") || forked.Session.Reason != turn.ReasonForked {
		t.Errorf("the fork is %s, and was told %q", check.Dump(forked), prompt)
	}
	for _, name := range []string{"source", "fork"} {
		api.Ask(turn.Request{Conversation: name, Model: "stub-cli/m", Message: "on in " + name})
		f.Stub.WantResumed("on in " + name)
	}
}

func TestAForkIsRefusedNamingTheCause(t *testing.T) {
	t.Parallel()
	f := recallFleet(t)
	f.Serve(func(s *settings.Settings) { s.Limits.ForkBytes = 10_000 })
	api := f.Operator()
	ask := func(caller testfleet.Caller, conversation, message string) turn.Turn {
		return caller.Ask(turn.Request{Conversation: conversation, Model: "api/m", Message: message})
	}
	source, forgotten := ask(api, "source", "one"), ask(api, "forgotten", "one")
	api.Forget("forgotten")
	unknown := turn.Turn{ID: source.ID.Conversation().Turn("unknown")}
	for _, absent := range []turn.Turn{forgotten, unknown, ask(f.Caller("other"), "source", "one")} {
		wantRefused(t, api, forking(absent, "new", "api/m", "hi"), turn.CodeNotFound, "the account has no such turn")
	}
	stateless := api.Ask(turn.Request{Model: "api/m", Message: "title", Stateless: true})
	wantRefused(t, api, forking(stateless, "new", "api/m", "hi"), turn.CodeNotFound, "no part of a dialogue")
	wantRefused(t, api, forking(source, "source", "api/m", "hi"), turn.CodeInvalid, "same conversation")
	large := ask(api, "large", strings.Repeat("x", 10_000))
	wantRefused(t, api, forking(source, "large", "api/m", "hi"), turn.CodeConflict, "this one has begun")
	wantRefused(t, api, forking(large, "new", "api/m", "hi"), turn.CodeTooLarge, "TURNPIKE_MAX_FORK_BYTES")
}

// BenchmarkFork measures how long a fork takes to be accepted and cancelled, for short turns in a portable session.
func BenchmarkFork(b *testing.B) {
	f := recallFleet(b)
	f.Serve()
	api := f.Operator()
	var source turn.Turn
	had := 0
	for _, turns := range []int{10, 100, 1000} {
		api.Resume("cli")
		for ; had < turns; had++ {
			source = api.Ask(turn.Request{Conversation: "source", Model: "cli/m", Message: "m"})
		}
		api.Pause("cli")
		b.Run(fmt.Sprint(turns, " turns"), func(b *testing.B) {
			for b.Loop() {
				api.Cancel(api.Submit(forking(source, "", "cli/m", "again")).ID)
			}
		})
	}
}
