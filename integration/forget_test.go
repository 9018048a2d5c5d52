package integration

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/client"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestForgetErasesEveryPreludeAndSparesThoseOfOthers(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.setEnv(w.login("user", w.mock(), realcli.Claude, "key").Env...)
	w.serve("TURNPIKE_WORKER_BACKENDS=claude-cli,stub-cli,serial-cli")
	api, claude := w.asOperator(), modelOf(realcli.Claude)
	// Each change from Claude to a provider without a session stores a prelude, so the second replaces the first.
	for _, model := range []string{claude, "stub-cli/m", claude, "serial-cli/m"} {
		api.Ask(turn.Request{Conversation: "private", Model: model, Message: "swordfish"})
	}
	api.Ask(turn.Request{Conversation: "other", Model: claude, Message: "harmless"})
	other := api.Ask(turn.Request{Conversation: "other", Model: "stub-cli/m", Message: "go on"})
	stored := w.streams.Count("KV_turnpike_preludes")
	if stored != 3 {
		t.Fatalf("%d preludes are stored", stored)
	}

	api.Forget("private")
	left := check.FilesWith(w.path("data", "store"), "swordfish")
	if len(left) > 0 {
		t.Errorf("the secret is still in %q", left)
	}
	bucket := check.Value(w.streams.JetStream().KeyValue(check.Context(t), "turnpike_preludes"))
	kept := check.Value(bucket.Get(check.Context(t), string(other.ID.Conversation())))
	keys := check.Value(bucket.Keys(check.Context(t)))
	if len(keys) != 1 || !strings.Contains(string(kept.Value()), "harmless") {
		t.Errorf("a KV client finds the keys %q, and the value %s", keys, kept.Value())
	}
	api.Ask(turn.Request{Conversation: "private", Model: "stub-cli/m", Message: "anew"})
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
		conn := check.Value(nats.Connect(urlOf(user), append(options, nats.Timeout(check.Timeout))...))
		t.Cleanup(conn.Close)
		return conn
	}
	inbox := nats.CustomInboxPrefix("turnpike.inbox")
	admin, worker := check.Value(natsjs.New(as("dispatcher", inbox))), check.Value(natsjs.New(as("worker", inbox)))
	api := testfleet.NewCaller(t, check.Value(client.New(as("operator"), client.Options{})))

	for _, denies := range []bool{false, true} {
		if denies {
			check.Value(admin.UpdateKeyValue(check.Context(t), natsjs.KeyValueConfig{
				Bucket: "turnpike_preludes", Replicas: 3,
			}))
		}
		asked := api.Ask(turn.Request{Conversation: "c", Model: "stub-cli/m", Message: "large BYTES:150000"})
		check.Value(worker.Publish(check.Context(t), "$KV.turnpike_preludes."+string(asked.ID.Conversation()),
			[]byte("swordfish")))
		api.Forget("c")
		// The other dispatcher may still be replacing the bucket.
		check.Eventually(t, "an empty bucket that allows deletes", func() bool {
			stream, err := admin.Stream(check.Context(t), "KV_turnpike_preludes")
			return err == nil && stream.CachedInfo().State.Msgs == 0 && !stream.CachedInfo().Config.DenyDelete
		})
	}
}

func TestReplayIsRefusedWhileAForgetWaitsAndASupersededWorkerLeavesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.setEnv("TURNPIKE_LEASE=3s")
	w.external()
	w.dispatcher()
	worker := w.worker("a")
	api := w.asOperator()
	failed := api.Finish(turn.Request{Conversation: "c", Model: "stub-cli/m", Message: "swordfish FAIL:broke"})
	running := api.Submit(turn.Request{
		Conversation: "c", Model: "stub-cli/m", Message: "swordfish BYTES:150000 GATE:go",
	})
	w.stub.Started("GATE:go", 1)
	worker.signal(syscall.SIGSTOP)
	w.stub.Open("go")
	forget := check.Value(api.Client.Forget(check.Context(t), "c"))
	for _, replay := range []turn.Replay{{ID: failed.ID}, {ID: failed.ID, Cautious: true, DryRun: true}} {
		_, err := api.Client.Replay(check.Context(t), replay)
		testfleet.WantRefusal(t, err, turn.CodeNotFound, "forgotten")
	}
	api.Succeeds(forget.ID)
	worker.signal(syscall.SIGCONT)
	worker.stop()

	// These stand for writes that had passed the worker's checks when it froze.
	streams := w.streams.JetStream()
	for _, subject := range []string{
		"turnpike.live." + string(running.ID), "turnpike.object." + string(running.ID),
		"$KV.turnpike_preludes." + string(running.ID.Conversation()),
	} {
		header := nats.Header{"Turnpike-Version": {"1"}, "Turnpike-Order": {fmt.Sprint(running.Order)}}
		check.Value(streams.PublishMsg(check.Context(t),
			&nats.Msg{Subject: subject, Header: header, Data: []byte(`"swordfish"`)}))
	}
	deltas := check.Value(streams.Stream(check.Context(t), "turnpike_deltas"))
	check.Eventually(t, "the late writes to go", func() bool {
		_, err := deltas.GetLastMsgForSubject(check.Context(t), "turnpike.live."+string(running.ID))
		return errors.Is(err, natsjs.ErrMsgNotFound) && len(check.FilesWith(w.path("nats"), "swordfish")) == 0
	})
}

func TestRepeatedResetOrForgetSparesNewerTurnsEvenAfterALaterForget(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	serve := w.serve()
	api, web := w.asOperator(), serve.httpAs(testfleet.OperatorToken)
	overHTTP := func(operation string) func(string) turn.Turn {
		return func(name string) turn.Turn {
			return web.Call(fmt.Sprintf(operation, name), nil, "Idempotency-Key", "k").Turn(http.StatusAccepted)
		}
	}
	byCommand := func(command string) func(string) turn.Turn {
		return func(name string) turn.Turn {
			return w.printedTurns(w.exits(w.run(command, name, "--key", "k", "--json"), 0))[0]
		}
	}
	for name, send := range map[string]func(conversation string) turn.Turn{
		"http-forget":    overHTTP("DELETE /v1/conversations/%s"),
		"http-reset":     overHTTP("POST /v1/conversations/%s/reset"),
		"command-forget": byCommand("forget"), "command-reset": byCommand("reset"),
	} {
		request := turn.Request{Conversation: name, Model: "stub-cli/m", Message: "newer"}
		first := api.Succeeds(send(name).ID)
		for _, erased := range []bool{false, true} {
			if erased {
				api.Forget(name)
			}
			newer := api.Ask(request)
			again := send(name)
			if again.ID != first.ID || again.State != turn.Succeeded || again.Conversation != name {
				t.Errorf("%s was repeated as %s", name, check.Dump(again))
			}
			next := api.Ask(request)
			if next.Session.ID != newer.Session.ID || api.Get(newer.ID).Text == "" {
				t.Errorf("after %s was repeated, the turn is %s", name, check.Dump(next))
			}
		}
		if slices.Contains(api.Previews(turn.Query{Conversation: name}), "/reset") {
			t.Errorf("the forget left the turn of %s", name)
		}
	}
	_, err := api.Client.ForgetWithKey(check.Context(t), "http-reset", "k")
	testfleet.WantRefusal(t, err, turn.CodeKeyReused, "use a new key")
	_, err = api.Client.Forget(check.Context(t), "not \xff text")
	testfleet.WantRefusal(t, err, turn.CodeInvalid, "UTF-8")
}
