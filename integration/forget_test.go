package integration

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/client"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/turn"
)

func (c caller) forget(conversation string) turn.Turn {
	c.t.Helper()
	return c.succeeds(value(c.Forget(within(c.t), conversation)).ID)
}

func TestForgetErasesEveryPreludeAndSparesThoseOfOthers(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.setEnv(w.login("user", w.mock(), realcli.Claude, "key").Env...)
	w.serve("TURNPIKE_WORKER_BACKENDS=claude-cli,stub-cli,serial-cli")
	api, claude := w.operator(), modelOf(realcli.Claude)
	// Each change from Claude to a provider without a session stores a prelude, so the second replaces the first.
	for _, model := range []string{claude, "stub-cli/m", claude, "serial-cli/m"} {
		api.ask(turn.Request{Conversation: "private", Model: model, Message: "swordfish"})
	}
	api.ask(turn.Request{Conversation: "other", Model: claude, Message: "harmless"})
	other := api.ask(turn.Request{Conversation: "other", Model: "stub-cli/m", Message: "go on"})
	if stored := w.stored("KV_turnpike_preludes"); stored != 3 {
		t.Fatalf("%d preludes are stored", stored)
	}

	api.forget("private")
	if left := filesWith(w.path("data", "store"), "swordfish"); len(left) > 0 {
		t.Errorf("the secret is still in %q", left)
	}
	bucket := value(w.jetStream().KeyValue(within(t), "turnpike_preludes"))
	kept := value(bucket.Get(within(t), string(other.ID.Conversation())))
	if keys := value(bucket.Keys(within(t))); len(keys) != 1 || !strings.Contains(string(kept.Value()), "harmless") {
		t.Errorf("a KV client finds the keys %q, and the value %s", keys, kept.Value())
	}
	api.ask(turn.Request{Conversation: "private", Model: "stub-cli/m", Message: "anew"})
}

func TestForgetReplacesABucketThatDeniesDeletesOnAClusterWithLeastPrivilege(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	urlOf := w.leastPrivilege()
	w.natsURL = urlOf("dispatcher")
	w.dispatcher("TURNPIKE_NATS_URL=" + w.natsURL)
	w.dispatcher("TURNPIKE_NATS_URL=" + w.natsURL)
	w.worker("a", "TURNPIKE_NATS_URL="+urlOf("worker"))
	as := func(user string, options ...nats.Option) *nats.Conn {
		conn := value(nats.Connect(urlOf(user), append(options, nats.Timeout(patience))...))
		t.Cleanup(conn.Close)
		return conn
	}
	inbox := nats.CustomInboxPrefix("turnpike.inbox")
	admin, worker := value(natsjs.New(as("dispatcher", inbox))), value(natsjs.New(as("worker", inbox)))
	api := caller{Client: value(client.New(as("operator"), client.Options{})), t: t}

	for _, denies := range []bool{false, true} {
		if denies {
			value(admin.UpdateKeyValue(within(t), natsjs.KeyValueConfig{Bucket: "turnpike_preludes", Replicas: 3}))
		}
		asked := api.ask(turn.Request{Conversation: "c", Model: "stub-cli/m", Message: "large BYTES:150000"})
		value(worker.Publish(within(t), "$KV.turnpike_preludes."+string(asked.ID.Conversation()), []byte("swordfish")))
		api.forget("c")
		// The other dispatcher may still be replacing the bucket.
		eventually(t, "an empty bucket that allows deletes", func() bool {
			stream, err := admin.Stream(within(t), "KV_turnpike_preludes")
			return err == nil && stream.CachedInfo().State.Msgs == 0 && !stream.CachedInfo().Config.DenyDelete
		})
	}
}

func TestNoReplayOutlivesAForget(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	api := w.operator()
	must(t, w.stub.Break("serial-cli", "something broke"))
	for round := range 6 {
		conversation := fmt.Sprint("c", round)
		var failures []turn.Turn
		for index := range 6 {
			// Every other request is large enough to be an object.
			message := "swordfish" + strings.Repeat(".", index%2*150_000)
			request := turn.Request{Conversation: conversation, Model: "serial-cli/m", Message: message}
			failures = append(failures, api.finish(request))
		}
		var replays sync.WaitGroup
		for _, failed := range failures {
			replays.Go(func() {
				_, err := api.Replay(within(t), turn.Replay{ID: failed.ID, Model: "echo-cli/demo"})
				if err != nil && turn.AsRefusal(err).Code != turn.CodeNotFound {
					t.Errorf("a replay gave %v", err)
				}
			})
		}
		api.forget(conversation)
		replays.Wait()
		for step := range api.ReplayAll(within(t), failures, turn.Replay{}) {
			wantRefusal(t, step.Err, turn.CodeNotFound, "forgotten")
		}
		if left := filesWith(w.path("data", "store"), "swordfish"); len(left) > 0 {
			t.Fatalf("the secret is still in %q; the turns are %q", left, api.previews(turn.Query{}))
		}
		next := api.ask(turn.Request{Conversation: conversation, Model: "echo-cli/demo", Message: "anew"})
		if next.Text != "anew" {
			t.Errorf("the next turn is %s", dump(next))
		}
	}
}

func TestReplayIsRefusedWhileAForgetWaitsAndASupersededWorkerLeavesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.setEnv("TURNPIKE_LEASE=3s")
	w.external()
	w.dispatcher()
	worker := w.worker("a")
	api := w.operator()
	failed := api.finish(turn.Request{Conversation: "c", Model: "stub-cli/m", Message: "swordfish FAIL:broke"})
	running := api.submit(turn.Request{Conversation: "c", Model: "stub-cli/m", Message: "swordfish BYTES:150000 GATE:go"})
	w.started("GATE:go", 1)
	worker.signal(syscall.SIGSTOP)
	w.open("go")
	forget := value(api.Forget(within(t), "c"))
	for _, replay := range []turn.Replay{{ID: failed.ID}, {ID: failed.ID, Cautious: true, DryRun: true}} {
		_, err := api.Replay(within(t), replay)
		wantRefusal(t, err, turn.CodeNotFound, "forgotten")
	}
	api.succeeds(forget.ID)
	worker.signal(syscall.SIGCONT)
	worker.stop()

	// These stand for writes that had passed the worker's checks when it froze.
	streams := w.jetStream()
	for _, subject := range []string{
		"turnpike.live." + string(running.ID), "turnpike.object." + string(running.ID),
		"$KV.turnpike_preludes." + string(running.ID.Conversation()),
	} {
		header := nats.Header{"Turnpike-Version": {"1"}, "Turnpike-Order": {fmt.Sprint(running.Order)}}
		value(streams.PublishMsg(within(t), &nats.Msg{Subject: subject, Header: header, Data: []byte(`"swordfish"`)}))
	}
	deltas := value(streams.Stream(within(t), "turnpike_deltas"))
	eventually(t, "the late writes to go", func() bool {
		_, err := deltas.GetLastMsgForSubject(within(t), "turnpike.live."+string(running.ID))
		return errors.Is(err, natsjs.ErrMsgNotFound) && len(filesWith(w.path("nats"), "swordfish")) == 0
	})
}

func TestRepeatedResetOrForgetSparesNewerTurnsEvenAfterALaterForget(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	serve := w.serve()
	api, web := w.operator(), serve.httpAs(operatorToken)
	overHTTP := func(operation string) func(string) turn.Turn {
		return func(name string) turn.Turn {
			return web.call(fmt.Sprintf(operation, name), nil, "Idempotency-Key", "k").turn(http.StatusAccepted)
		}
	}
	byCommand := func(command string) func(string) turn.Turn {
		return func(name string) turn.Turn {
			return w.printedTurns(w.exits(w.run(command, name, "--key", "k", "--json"), 0))[0]
		}
	}
	for name, send := range map[string]func(conversation string) turn.Turn{
		"http-forget": overHTTP("DELETE /v1/conversations/%s"), "http-reset": overHTTP("POST /v1/conversations/%s/reset"),
		"command-forget": byCommand("forget"), "command-reset": byCommand("reset"),
	} {
		request := turn.Request{Conversation: name, Model: "stub-cli/m", Message: "newer"}
		first := api.succeeds(send(name).ID)
		for _, erased := range []bool{false, true} {
			if erased {
				api.forget(name)
			}
			newer := api.ask(request)
			if again := send(name); again.ID != first.ID || again.State != turn.Succeeded || again.Conversation != name {
				t.Errorf("%s was repeated as %s", name, dump(again))
			}
			if next := api.ask(request); next.Session.ID != newer.Session.ID || api.get(newer.ID).Text == "" {
				t.Errorf("after %s was repeated, the turn is %s", name, dump(next))
			}
		}
		if slices.Contains(api.previews(turn.Query{Conversation: name}), "/reset") {
			t.Errorf("the forget left the turn of %s", name)
		}
	}
	_, err := api.ForgetWithKey(within(t), "http-reset", "k")
	wantRefusal(t, err, turn.CodeKeyReused, "use a new key")
	_, err = api.Forget(within(t), "not \xff text")
	wantRefusal(t, err, turn.CodeInvalid, "UTF-8")
}
