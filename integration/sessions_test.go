package integration

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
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

// destroy acts out the loss of a host: it kills the worker, and removes its home and its data folder.
func (w *world) destroy(name string, worker *process) {
	worker.kill()
	check.Eventually(w.t, "the host's files to go", func() bool {
		return os.RemoveAll(w.path("home-"+name)) == nil && os.RemoveAll(w.path("data-"+name)) == nil
	})
}

// wantSeen checks the model's latest request for a message: each fact is in it once, as the user said it.
func wantSeen(t testing.TB, mock *mockapi.Server, message string, facts ...string) mockapi.Request {
	t.Helper()
	request, err := mock.Await(check.Context(t), message)
	check.Must(t, err)
	said := strings.Join(request.UserTexts, "\n")
	for _, fact := range facts {
		times := strings.Count(said, fact) - strings.Count(said, "echo: "+fact)
		if times != 1 {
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
		check.Must(t, err)
		w.setEnv(append(home.Env, "TURNPIKE_WORKER_BACKENDS="+cli.Provider)...)
		for index, message := range []string{"fact-one", "fact-two"} {
			got := w.run("agent", "--model", modelOf(cli), "--conversation", "c", "--message", message)
			want := mockapi.Echo(message, index+1)
			if got.code != 0 || strings.TrimSpace(got.stdout) != want {
				t.Fatalf("turn %d gave %+v, want %q", index+1, got, want)
			}
		}
		request := wantSeen(t, mock, "fact-two", "fact-one", "fact-two")
		if request.Key != "key-one" {
			t.Errorf("the CLI used the key %q", request.Key)
		}
		leaks := markers.Leaks(mock.Requests())
		if len(leaks) > 0 {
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
		api := w.asOperator()
		request := func(message string) turn.Request {
			return turn.Request{
				Conversation: "c", Model: modelOf(cli), Message: message, System: "Speak like a pirate.",
			}
		}
		a := w.cliWorker("a", mock, cli, "key")
		first := api.Ask(request("fact-one"))
		second := api.Ask(request("fact-two"))
		if !second.Session.Warm || second.Usage != mockapi.Usage || second.Attempts[0].CLIVersion == "" {
			t.Errorf("the second turn is %s", check.Dump(second))
		}
		bucket, err := w.streams.JetStream().KeyValue(check.Context(t), "turnpike_sessions")
		check.Must(t, err)
		value, err := bucket.Get(check.Context(t), string(first.ID.Conversation()))
		if err != nil || !strings.Contains(string(value.Value()), first.Session.ID) {
			t.Errorf("the bucket lacks the session id: %v", err)
		}

		w.destroy("a", a)
		b := w.cliWorker("b", mock, cli, "key")
		third := api.Ask(request("fact-three"))
		if third.Worker != "b" || !third.Session.Resumed || third.Session.ID != first.Session.ID {
			t.Errorf("after the move, the turn is %s", check.Dump(third))
		}
		seen := wantSeen(t, mock, "fact-three", "fact-one", "fact-two", "fact-three")
		if len(seen.UserTexts) != 3 || !strings.Contains(seen.System, "pirate") {
			t.Errorf("after the move, the model got %q and the system prompt %.200q", seen.UserTexts, seen.System)
		}

		cut := api.Submit(request("fact-four" + mockapi.Hang + mockapi.Once)).ID
		wantSeen(t, mock, "fact-four")
		w.destroy("b", b)
		w.cliWorker("c", mock, cli, "key")
		fourth := api.Succeeds(cut)
		if fourth.Worker != "c" || !fourth.Session.Resumed {
			t.Errorf("after the kill in mid-turn, the turn is %s", check.Dump(fourth))
		}
		wantSeen(t, mock, "fact-four", "fact-one", "fact-two", "fact-three", "fact-four")

		api.Forget("c")
		check.Eventually(t, "the worker to forget", func() bool {
			return len(check.FilesWith(w.path("data-c"), "fact-one"))+
				len(check.FilesWith(w.path("home-c"), "fact-one")) == 0
		})
	})
}

func TestAnotherLoginGetsItsOwnSessionAndNoFactIsLost(t *testing.T) {
	forEachCLI(t, func(t *testing.T, cli realcli.CLI) {
		w := newWorld(t)
		mock := w.mock()
		w.external()
		w.dispatcher()
		api := w.asOperator()
		var sessions []turn.Session
		facts := []string{"fact-one", "fact-two", "fact-three"}
		for index, name := range []string{"a", "b", "a"} {
			worker := w.cliWorker(name, mock, cli, "key-"+name)
			got := api.Ask(turn.Request{Conversation: "c", Model: modelOf(cli), Message: facts[index]})
			sessions = append(sessions, *got.Session)
			wantSeen(t, mock, facts[index], facts[:index+1]...)
			worker.stop()
		}
		if sessions[1].Reason != turn.ReasonAuthChanged || sessions[1].ID == sessions[0].ID || !sessions[2].Resumed ||
			sessions[2].ID != sessions[0].ID {
			t.Errorf("the sessions are %s", check.Dump(sessions))
		}
	})
}

func TestClaudesPreludeReachesAnAPIFallbackOnAnotherWorker(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	mock := w.mock()
	w.config.Set("models.providers.local", object{
		"baseUrl": mock.URL + "/v1", "apiKey": "api-key", "api": "openai-completions", "models": []object{{"id": "m"}},
	})
	w.config.SetModels(modelOf(realcli.Claude), "local/m")
	w.external()
	w.dispatcher()
	w.cliWorker("cli", mock, realcli.Claude, "key")
	w.worker("api", "TURNPIKE_WORKER_BACKENDS=local")
	api := w.asOperator()
	say := func(message string) turn.Turn { return api.Ask(turn.Request{Conversation: "c", Message: message}) }
	say("fact-before")
	say("filler")
	say("/compact")
	say("fact-after")

	mock.FailVendor(mockapi.Anthropic, mockapi.RateLimit)
	got := say("fact-aside")
	if testfleet.Outcomes(got) != "rate_limit ok" || got.Worker != "api" ||
		w.streams.Count("KV_turnpike_preludes") != 1 {
		t.Errorf("the fallback is %s", check.Dump(got))
	}
	seen := wantSeen(t, mock, "fact-aside", "fact-before", "fact-after")
	if seen.Vendor != mockapi.OpenAIChat || !strings.Contains(seen.UserTexts[0], "Summary") {
		t.Errorf("the fallback got %q", seen.UserTexts)
	}
	mock.FailVendor(mockapi.Anthropic, mockapi.None)
	api.Resume(realcli.Claude.Provider)
	check.Eventually(t, "the cooldown to end", func() bool { return len(api.Status().Cooldowns) == 0 })
	got = say("back again")
	if got.Worker != "cli" || !got.Session.Resumed {
		t.Errorf("back on Claude, the turn is %s", check.Dump(got))
	}
	wantSeen(t, mock, "back again", "fact-before", "fact-after", "fact-aside")
}

func TestPrimaryOutOfQuotaIsTriedOnceByAFleetThatSharesAKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	mock := w.mock()
	mock.FailVendor(mockapi.Anthropic, mockapi.Quota)
	w.config.SetModels(modelOf(realcli.Claude), "stub-cli/m")
	w.external()
	w.dispatcher()
	for _, name := range []string{"a", "b", "c"} {
		home := w.login(name, mock, realcli.Claude, "shared")
		w.worker(name, append(home.Env,
			"TURNPIKE_WORKER_BACKENDS=claude-cli,stub-cli")...)
	}
	api := w.asOperator()
	tries := 0
	for index := range 50 {
		got := api.Ask(turn.Request{Message: fmt.Sprint("turn ", index)})
		if testfleet.Outcomes(got) != "rate_limit ok" {
			t.Fatalf("turn %d is %s", index, check.Dump(got))
		}
		if got.Attempts[0].Worker != "" {
			tries++
		}
	}
	asked := slices.DeleteFunc(mock.Requests(), func(r mockapi.Request) bool { return r.Count("turn 0") > 0 })
	if tries != 1 || len(asked) > 0 {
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
	api, log := w.asOperator(), w.streams.Get("turnpike_turns")
	say := func(message string) turn.Turn {
		return api.Ask(turn.Request{Conversation: "c", Model: modelOf(realcli.Claude), Message: message})
	}
	stored := func() uint64 {
		info, err := log.Info(check.Context(t))
		check.Must(t, err)
		return info.State.Bytes
	}
	written := map[int]uint64{}
	var first turn.Turn
	for number := 1; number <= 200; number++ {
		before := stored()
		got := say(fmt.Sprintf("fact-%03d", number))
		if number == 1 {
			first = got
		}
		written[number] = stored() - before
		mock.Forget()
	}
	if written[200]*10 > written[10]*12 || w.streams.Count("turnpike_objects") > 0 {
		t.Errorf("turn 10 wrote %d bytes, and turn 200 %d", written[10], written[200])
	}

	worker.stop()
	check.Must(t, os.RemoveAll(w.path("data-a")))
	check.Must(t, log.Purge(check.Context(t), natsjs.WithPurgeSubject("turnpike.turn."+string(first.ID))))
	w.cliWorker("b", mock, realcli.Claude, "key")
	got := say("after the loss")
	if got.Session.Resumed || got.Session.Reason != turn.ReasonTranscriptMissing {
		t.Errorf("the turn is %s", check.Dump(got))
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
	api, warm := w.asOperator(), 0
	for range 11 {
		if api.Ask(turn.Request{Conversation: "c", Model: modelOf(realcli.Claude), Message: "hi"}).Session.Warm {
			warm++
		}
	}
	// The workers take turns at the lane, so without affinity hardly any turn would be warm. A few may still be cold,
	// since handing a turn to the warm worker can time out on a busy machine.
	if warm < 8 {
		t.Errorf("%d of 10 follow-ups were warm", warm)
	}
}
