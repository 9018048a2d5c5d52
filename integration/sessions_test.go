package integration

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/turn"
)

// cliLease leaves room for a CLI that takes both cores while it starts.
const cliLease = "TURNPIKE_LEASE=8s"

func forEachCLI(t *testing.T, test func(t *testing.T, cli realcli.CLI)) {
	t.Parallel()
	for _, cli := range realcli.All() {
		t.Run(cli.Command, func(t *testing.T) { t.Parallel(); test(t, cli) })
	}
}

// cliWorker starts a worker in a home of its own, where only this CLI is logged in.
func (w *world) cliWorker(name string, mock *mockapi.Server, cli realcli.CLI, key string) *process {
	w.t.Helper()
	return w.worker(name, append(w.login(name, mock, cli, key).Env, "TURNPIKE_WORKER_BACKENDS="+cli.Provider)...)
}

// destroy is the loss of a host.
func (w *world) destroy(name string, worker *process) {
	worker.kill()
	eventually(w.t, "the host's files to go", func() bool {
		return os.RemoveAll(w.path("home-"+name)) == nil && os.RemoveAll(w.path("data-"+name)) == nil
	})
}

// wantSeen checks the model's latest request for a message: each fact is in it once, as the user said it.
func wantSeen(t *testing.T, mock *mockapi.Server, message string, facts ...string) mockapi.Request {
	t.Helper()
	request, err := mock.Await(within(t), message)
	must(t, err)
	said := strings.Join(request.UserTexts, "\n")
	for _, fact := range facts {
		if times := count(said, fact) - count(said, "echo: "+fact); times != 1 {
			t.Errorf("with %q, the model saw %q %d times in %q", message, fact, times, request.UserTexts)
		}
	}
	return request
}

func TestConversationOutlivesARestartAndIgnoresPlantedFiles(t *testing.T) {
	forEachCLI(t, func(t *testing.T, cli realcli.CLI) {
		w := newWorld(t)
		mock := w.mock()
		home := w.login("user", mock, cli, "key-one")
		markers, err := home.Plant(cli, w.path("cwd"))
		must(t, err)
		w.setEnv(append(home.Env, "TURNPIKE_WORKER_BACKENDS="+cli.Provider)...)
		for index, message := range []string{"fact-one", "fact-two"} {
			got := w.run("agent", "--model", modelOf(cli), "--conversation", "c", "--message", message)
			if want := mockapi.Echo(message, index+1); got.code != 0 || strings.TrimSpace(got.stdout) != want {
				t.Fatalf("turn %d gave %+v, want %q", index+1, got, want)
			}
		}
		if request := wantSeen(t, mock, "fact-two", "fact-one", "fact-two"); request.Key != "key-one" {
			t.Errorf("the CLI used the key %q", request.Key)
		}
		if leaks := markers.Leaks(mock.Requests()); len(leaks) > 0 {
			t.Errorf("planted files had an effect: %q", leaks)
		}
	})
}

func TestSessionOutlivesItsHost(t *testing.T) {
	forEachCLI(t, func(t *testing.T, cli realcli.CLI) {
		w := newWorld(t)
		mock := w.mock()
		w.setEnv(cliLease)
		w.external()
		w.dispatcher()
		api := w.operator()
		request := func(message string) turn.Request {
			return turn.Request{Conversation: "c", Model: modelOf(cli), Message: message, System: "Speak like a pirate."}
		}
		a := w.cliWorker("a", mock, cli, "key")
		first := api.ask(request("fact-one"))
		if second := api.ask(request("fact-two")); !second.Session.Warm || second.Usage != mockapi.Usage || second.Attempts[0].CLIVersion == "" {
			t.Errorf("the second turn is %s", dump(second))
		}
		bucket, err := w.jetStream().KeyValue(within(t), "turnpike_sessions")
		must(t, err)
		if value, err := bucket.Get(within(t), string(first.ID.Conversation())); err != nil || !strings.Contains(string(value.Value()), first.Session.ID) {
			t.Errorf("the bucket lacks the session id: %v", err)
		}

		w.destroy("a", a)
		b := w.cliWorker("b", mock, cli, "key")
		if third := api.ask(request("fact-three")); third.Worker != "b" || !third.Session.Resumed || third.Session.ID != first.Session.ID {
			t.Errorf("after the move, the turn is %s", dump(third))
		}
		if seen := wantSeen(t, mock, "fact-three", "fact-one", "fact-two", "fact-three"); len(seen.UserTexts) != 3 || !strings.Contains(seen.System, "pirate") {
			t.Errorf("after the move, the model got %q and the system prompt %.200q", seen.UserTexts, seen.System)
		}

		cut := api.submit(request("fact-four" + mockapi.Hang + mockapi.Once)).ID
		wantSeen(t, mock, "fact-four")
		w.destroy("b", b)
		w.cliWorker("c", mock, cli, "key")
		if fourth := api.succeeds(cut); fourth.Worker != "c" || !fourth.Session.Resumed {
			t.Errorf("after the kill in mid-turn, the turn is %s", dump(fourth))
		}
		wantSeen(t, mock, "fact-four", "fact-one", "fact-two", "fact-three", "fact-four")

		forget, err := api.Forget(within(t), "c")
		must(t, err)
		api.succeeds(forget.ID)
		eventually(t, "the worker to forget", func() bool {
			return len(filesWith(w.path("data-c"), "fact-one"))+len(filesWith(w.path("home-c"), "fact-one")) == 0
		})
	})
}

func TestAnotherLoginGetsItsOwnSessionAndNoFactIsLost(t *testing.T) {
	forEachCLI(t, func(t *testing.T, cli realcli.CLI) {
		w := newWorld(t)
		mock := w.mock()
		w.external()
		w.dispatcher()
		api := w.operator()
		var sessions []turn.Session
		facts := []string{"fact-one", "fact-two", "fact-three"}
		for index, name := range []string{"a", "b", "a"} {
			worker := w.cliWorker(name, mock, cli, "key-"+name)
			sessions = append(sessions, *api.ask(turn.Request{Conversation: "c", Model: modelOf(cli), Message: facts[index]}).Session)
			wantSeen(t, mock, facts[index], facts[:index+1]...)
			worker.stop()
		}
		if sessions[1].Reason != turn.ReasonAuthChanged || sessions[1].ID == sessions[0].ID || !sessions[2].Resumed || sessions[2].ID != sessions[0].ID {
			t.Errorf("the sessions are %s", dump(sessions))
		}
	})
}

func TestClaudesPreludeReachesAnAPIFallbackOnAnotherWorker(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	mock := w.mock()
	w.set("models.providers.local", object{"baseUrl": mock.URL + "/v1", "apiKey": "api-key", "api": "openai-completions", "models": []object{{"id": "m"}}})
	w.chain(modelOf(realcli.Claude), "local/m")
	w.external()
	w.dispatcher()
	w.cliWorker("cli", mock, realcli.Claude, "key")
	w.worker("api", "TURNPIKE_WORKER_BACKENDS=local")
	api := w.operator()
	say := func(message string) turn.Turn { return api.ask(turn.Request{Conversation: "c", Message: message}) }
	say("fact-before")
	say("filler")
	say("/compact")
	say("fact-after")

	mock.FailVendor(mockapi.Anthropic, mockapi.RateLimit)
	if got := say("fact-aside"); classesOf(got) != "rate_limit ok" || got.Worker != "api" || w.stored("KV_turnpike_preludes") != 1 {
		t.Errorf("the fallback is %s", dump(got))
	}
	if seen := wantSeen(t, mock, "fact-aside", "fact-before", "fact-after"); seen.Vendor != mockapi.OpenAIChat || !strings.Contains(seen.UserTexts[0], "Summary") {
		t.Errorf("the fallback got %q", seen.UserTexts)
	}
	mock.FailVendor(mockapi.Anthropic, mockapi.None)
	_, err := api.Resume(within(t), realcli.Claude.Provider)
	must(t, err)
	eventually(t, "the cooldown to end", func() bool { return len(api.status().Cooldowns) == 0 })
	if got := say("back again"); got.Worker != "cli" || !got.Session.Resumed {
		t.Errorf("back on Claude, the turn is %s", dump(got))
	}
	wantSeen(t, mock, "back again", "fact-before", "fact-after", "fact-aside")
}

func TestPrimaryOutOfQuotaIsTriedOnceByAFleetThatSharesAKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	mock := w.mock()
	mock.FailVendor(mockapi.Anthropic, mockapi.Quota)
	w.chain(modelOf(realcli.Claude), "stub-cli/m")
	w.external()
	w.dispatcher()
	for _, name := range []string{"a", "b", "c"} {
		w.worker(name, append(w.login(name, mock, realcli.Claude, "shared").Env, "TURNPIKE_WORKER_BACKENDS=claude-cli,stub-cli")...)
	}
	api := w.operator()
	tries := 0
	for index := range 50 {
		got := api.ask(turn.Request{Message: fmt.Sprint("turn ", index)})
		if classesOf(got) != "rate_limit ok" {
			t.Fatalf("turn %d is %s", index, dump(got))
		}
		if got.Attempts[0].Worker != "" {
			tries++
		}
	}
	if asked := slices.DeleteFunc(mock.Requests(), func(r mockapi.Request) bool { return r.Count("turn 0") > 0 }); tries != 1 || len(asked) > 0 {
		t.Errorf("the primary was tried %d times, with %d requests for later turns", tries, len(asked))
	}
}

func TestBytesStoredFollowTheTurnAndALostSnapshotGivesAPrelude(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	mock := w.mock()
	w.external()
	w.dispatcher()
	worker := w.cliWorker("a", mock, realcli.Claude, "key")
	api, log := w.operator(), w.stream("turnpike_turns")
	say := func(message string) turn.Turn {
		return api.ask(turn.Request{Conversation: "c", Model: modelOf(realcli.Claude), Message: message})
	}
	stored := func() uint64 {
		info, err := log.Info(within(t))
		must(t, err)
		return info.State.Bytes
	}
	written := map[int]uint64{}
	var first turn.Turn
	for number := 1; number <= 200; number++ {
		before := stored()
		if got := say(fmt.Sprintf("fact-%03d", number)); number == 1 {
			first = got
		}
		written[number] = stored() - before
		mock.Forget()
	}
	if written[200]*10 > written[10]*12 || w.stored("turnpike_objects") > 0 {
		t.Errorf("turn 10 wrote %d bytes, and turn 200 %d", written[10], written[200])
	}

	worker.stop()
	must(t, os.RemoveAll(w.path("data-a")))
	must(t, log.Purge(within(t), natsjs.WithPurgeSubject("turnpike.turn."+string(first.ID))))
	w.cliWorker("b", mock, realcli.Claude, "key")
	if got := say("after the loss"); got.Session.Resumed || got.Session.Reason != turn.ReasonTranscriptMissing {
		t.Errorf("the turn is %s", dump(got))
	}
	wantSeen(t, mock, "after the loss", "fact-002", "fact-200")
}

func TestConversationReturnsToItsWarmWorker(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	mock := w.mock()
	w.external()
	w.dispatcher()
	w.cliWorker("a", mock, realcli.Claude, "key")
	w.cliWorker("b", mock, realcli.Claude, "key")
	api, warm := w.operator(), 0
	for range 11 {
		if api.ask(turn.Request{Conversation: "c", Model: modelOf(realcli.Claude), Message: "hi"}).Session.Warm {
			warm++
		}
	}
	// The workers take turns at the lane, so without affinity hardly any would be. A hand-over may time out on a busy machine.
	if warm < 8 {
		t.Errorf("%d of 10 follow-ups were warm", warm)
	}
}
