package integration

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/client"
	"github.com/turnpike/turnpike/internal/signals"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

// testLease is short, yet long enough that a busy machine does not cost a healthy worker its own.
const (
	testLease  = 5 * time.Second
	shortLease = "TURNPIKE_LEASE=5s"
	// endlessLease outlasts a test, so a takeover under it owes nothing to the lease.
	endlessLease = "TURNPIKE_LEASE=1h"
)

// fleetWorld has an external server, a dispatcher and a short lease.
func fleetWorld(t *testing.T) (*world, *natsNode, testfleet.Caller) {
	t.Helper()
	w := newWorld(t)
	w.setEnv(shortLease)
	node := w.external()
	w.dispatcher()
	return w, node, w.asOperator()
}

func TestKilledWorkersTurnRunsElsewhereUnlessItMayHaveActed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.setEnv(endlessLease)
	urlOf := w.leastPrivilege()
	w.dispatcher("TURNPIKE_NATS_URL=" + urlOf("dispatcher"))
	w.setEnv("TURNPIKE_NATS_URL=" + urlOf("worker"))
	conn := check.Value(nats.Connect(urlOf("operator"), nats.Timeout(check.Timeout)))
	t.Cleanup(conn.Close)
	api := testfleet.NewCaller(t, check.Value(client.New(conn, client.Options{Account: turn.Operator})))
	doomed := w.worker("doomed")
	safe := api.Submit(turn.Request{Conversation: "c", Model: "stub-cli/m", Message: "safe LOCK:c CHILD GATE:go"}).ID
	next := api.Submit(turn.Request{Conversation: "c", Model: "stub-cli/m", Message: "next LOCK:c"}).ID
	risky := api.Submit(turn.Request{Model: "serial-cli/m", Message: "risky GATE:go"}).ID
	first := w.stub.Started("safe", 1)
	w.stub.Started("risky", 1)
	check.Eventually(t, "the stub's child", func() bool { return len(w.stub.Steps("child", "safe")) == 1 })
	w.worker("heir")
	doomed.kill()

	check.Eventually(t, "the CLI and its child to be gone", func() bool {
		return !alive(first.PID) && !alive(w.stub.Steps("child", "safe")[0].PID)
	})
	w.stub.Started("safe", 2)
	w.stub.Open("go")
	got := api.Succeeds(safe)
	if got.Worker != "heir" || testfleet.Outcomes(got) != "interrupted ok" {
		t.Errorf("the safe turn is %s", check.Dump(got))
	}
	api.Succeeds(next)
	got = api.Wait(risky)
	if got.State != turn.Failed || got.Error.Class != turn.ClassInterrupted ||
		len(w.stub.Steps("start", "risky")) != 1 {
		t.Errorf("the risky turn is %s", check.Dump(got))
	}
	api.Ask(turn.Request{Model: "serial-cli/m", Message: "the serial lane goes on"})
	check.Equal(t, len(w.stub.Steps("overlap", "")), 0)
}

func TestKilledWorkersTurnsSayWhatBecameOfThemWithNoOtherWorker(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.setEnv(endlessLease)
	w.dispatcher()
	api := w.asOperator()
	doomed := w.worker("doomed")
	safe := api.Submit(turn.Request{Model: "stub-cli/m", Message: "safe GATE:go"}).ID
	risky := api.Submit(turn.Request{Model: "serial-cli/m", Message: "risky GATE:go"}).ID
	w.stub.Started("GATE", 2)
	doomed.kill()
	check.Equal(t, api.Wait(risky).Error.Class, turn.ClassInterrupted)
	api.AwaitWaiting(safe, "take over from doomed")
	status := api.Status()
	if len(status.Workers) > 0 || len(status.Lost) != 1 || !status.Lost[0].Killed {
		t.Errorf("the status is %s", check.Dump(status))
	}
	w.stub.Open("go")
	w.worker("heir")
	api.Succeeds(safe)
}

// The test takes the ticket itself. To the lane, that is the same as a worker that dies between its pull and its claim.
func TestTicketThatAKilledWorkerNeverClaimedReturnsToItsSerialLane(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.setEnv(endlessLease)
	w.external()
	w.dispatcher()
	api := w.asOperator()
	first := api.Submit(turn.Request{Model: "serial-cli/m", Message: "first"}).ID
	second := api.Submit(turn.Request{Model: "serial-cli/m", Message: "second"}).ID
	pull := "$JS.API.CONSUMER.MSG.NEXT.turnpike_lanes.serial-cli"
	check.Value(w.connect().Request(pull, []byte(`{"batch":1}`), check.Timeout))
	doomed := w.worker("doomed")
	w.worker("heir")
	doomed.kill()
	earlier, later := api.Succeeds(first), api.Succeeds(second)
	if later.StartedAt.Before(earlier.StartedAt) {
		t.Errorf("the lane lost its order: %s", check.Dump([]turn.Turn{earlier, later}))
	}
}

func TestFrozenWorkersCLIIsDeadBeforeTheTakerStarts(t *testing.T) {
	t.Parallel()
	w, _, api := fleetWorld(t)
	frozen := w.worker("frozen")
	id := api.Submit(turn.Request{Model: "stub-cli/m", Message: "job LOCK:job GATE:go"}).ID
	w.stub.Started("job", 1)
	w.worker("taker")
	frozen.signal(syscall.SIGSTOP)
	w.stub.Started("job", 2)
	frozen.signal(syscall.SIGCONT)
	frozen.logged("the lease ran out, so the attempt was killed; the turn will be taken over")
	w.stub.Open("go")
	got := api.Succeeds(id)
	if got.Worker != "taker" || len(w.stub.Steps("overlap", "")) > 0 {
		t.Errorf("the turn is %s, with overlaps %s", check.Dump(got), check.Dump(w.stub.Steps("overlap", "")))
	}
}

func TestTurnOfASilentWorkerShowsAsWaitingForIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.setEnv(endlessLease)
	w.dispatcher()
	api := w.asOperator()
	frozen := w.worker("frozen")
	id := api.Submit(turn.Request{Model: "stub-cli/m", Message: "job GATE:go"}).ID
	w.stub.Started("job", 1)
	frozen.signal(syscall.SIGSTOP)
	api.AwaitWaiting(id, "waiting for worker frozen, which is silent, until")
	check.Equal(t, api.Get(id).State, turn.Queued)
	check.Equal(t, api.Previews(turn.Query{State: turn.Queued}), []string{"job GATE:go"})
	check.Equal(t, len(api.Previews(turn.Query{State: turn.Running})), 0)
	w.exits(w.run("show", string(id)), 0, "frozen, which is silent")
	frozen.signal(syscall.SIGCONT)
	check.Eventually(t, "the turn to show as running", func() bool { return api.Get(id).State == turn.Running })
	w.stub.Open("go")
	check.Equal(t, testfleet.Outcomes(api.Succeeds(id)), "ok")
}

// NATS may deliver a ticket again early, as after a stale Nak. While the worker that holds the turn cannot be reached,
// the worker that gets the ticket must not start a second CLI beside the first.
func TestTakerWaitsOutTheLeaseOfASilentHolder(t *testing.T) {
	t.Parallel()
	w, node, api := fleetWorld(t)
	network := newLink(t, false, node)
	w.worker("holder", network.env())
	id := api.Submit(turn.Request{Model: "stub-cli/m", Message: "job LOCK:job GATE:go"}).ID
	w.stub.Started("job", 1)
	w.worker("taker")
	network.stall(true)
	check.Must(t, w.connect().Publish("$JS.ACK.turnpike_lanes.stub-cli.1.1.1.0.0", []byte("-NAK")))
	w.stub.Started("job", 2)
	w.stub.Open("go")
	got := api.Succeeds(id)
	if got.Worker != "taker" || len(w.stub.Steps("overlap", "")) > 0 {
		t.Errorf("the turn is %s, with overlaps %s", check.Dump(got), check.Dump(w.stub.Steps("overlap", "")))
	}
}

func TestTurnThatKeepsCrashingStopsAtTheLimit(t *testing.T) {
	t.Parallel()
	w, _, api := fleetWorld(t)
	w.setEnv("TURNPIKE_MAX_CRASHES=2")
	worker := w.worker("a")
	got := api.Finish(turn.Request{Model: "stub-cli/m", Message: "dies DIE"})
	if got.State != turn.Failed || len(got.Attempts) != 2 {
		t.Errorf("the turn whose CLI dies is %s", check.Dump(got))
	}
	got = api.Finish(turn.Request{Model: "serial-cli/m", Message: "acts DIE"})
	if got.Error.Class != turn.ClassInterrupted || len(got.Attempts) != 1 {
		t.Errorf("the turn whose CLI dies with side effects is %s", check.Dump(got))
	}
	poison := api.Submit(turn.Request{Model: "stub-cli/m", Message: "poison GATE:never"}).ID
	for run := 1; run <= 2; run++ {
		w.stub.Started("poison", run)
		doomed := worker
		worker = w.worker(fmt.Sprint("after-", run))
		doomed.kill()
	}
	got = api.Wait(poison)
	if got.State != turn.Failed || !strings.Contains(got.Error.Message, "TURNPIKE_MAX_CRASHES") {
		t.Errorf("the poison turn is %s", check.Dump(got))
	}
}

func TestDrainFinishesRunningTurnsAndHandsBackTheRest(t *testing.T) {
	t.Parallel()
	w, _, api := fleetWorld(t)
	leaving := w.worker("leaving")
	quick := api.Submit(turn.Request{Model: "stub-cli/m", Message: "quick GATE:quick"}).ID
	safe := api.Submit(turn.Request{Model: "stub-cli/m", Message: "safe GATE:late"}).ID
	risky := api.Submit(turn.Request{Model: "serial-cli/m", Message: "risky GATE:late"}).ID
	w.stub.Started("GATE", 3)
	leaving.signal(syscall.SIGTERM)
	leaving.logged("draining; signal again to hand running turns back now")
	later := api.Submit(turn.Request{Model: "stub-cli/m", Message: "later"}).ID
	w.stub.Open("quick")
	api.Succeeds(quick)
	time.Sleep(3 * signals.EchoWindow)
	leaving.stop()

	got := api.Wait(risky)
	if got.State != turn.Failed || got.Error.Class != turn.ClassInterrupted {
		t.Errorf("the risky turn is %s", check.Dump(got))
	}
	w.stub.Open("late")
	w.worker("next")
	for _, id := range []turn.ID{safe, later} {
		got := api.Succeeds(id)
		if got.Worker != "next" || testfleet.Outcomes(got) != "ok" {
			t.Errorf("the turn is %s", check.Dump(got))
		}
	}
}

func TestRollingRestartOfEverythingFailsNoTurn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.setEnv("TURNPIKE_LEASE=20s", "TURNPIKE_DRAIN=100ms")
	nodes := w.cluster()
	dispatchers := []*process{w.dispatcher(), w.dispatcher()}
	workers := []*process{w.worker("a"), w.worker("b")}
	api := w.asOperator()
	var ids []turn.ID
	load := func() {
		for index := range 4 {
			request := turn.Request{
				Conversation: fmt.Sprint(index), Key: fmt.Sprint(len(ids)), Model: "stub-cli/m",
				Message: "work SLEEP:300",
			}
			check.Eventually(t, "a submit", func() bool {
				_, err := api.Client.Submit(check.Context(t), request)
				return err == nil
			})
			ids = append(ids, request.ID(turn.Operator))
		}
	}
	for _, node := range nodes {
		load()
		node.signal(syscall.SIGTERM)
		node.wait()
		node.start()
	}
	for index, name := range []string{"a", "b"} {
		load()
		dispatchers[index].stop()
		w.dispatcher()
		load()
		workers[index].stop()
		w.worker(name)
	}
	for _, id := range ids {
		api.Succeeds(id)
	}
}

func TestEverythingRecoversWhenNATSReturns(t *testing.T) {
	t.Parallel()
	w, node, api := fleetWorld(t)
	worker := w.worker("a")
	cut := api.Submit(turn.Request{Model: "stub-cli/m", Message: "cut off GATE:go"}).ID
	w.stub.Started("cut off", 1)
	node.kill()
	_, err := api.Client.Submit(check.Context(t), turn.Request{Model: "stub-cli/m", Message: "refused"})
	testfleet.WantRefusal(t, err, turn.CodeUnavailable, "NATS is unreachable")
	worker.logged("the lease ran out, so the attempt was killed; the turn will be taken over")
	node.start()
	w.stub.Open("go")
	api.Succeeds(cut)
	api.Ask(turn.Request{Model: "stub-cli/m", Message: "again"})
	runs := w.stub.Steps("start", "refused")
	if len(runs) > 0 {
		t.Errorf("the refused turn ran: %s", check.Dump(runs))
	}
}

func TestKilledServeLosesNoneOfTwentyOpenTurns(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.setEnv("TURNPIKE_LEASE=10m") // A worker inside an embedded server is known to have died with it.
	doomed := w.serve()
	api := w.asOperator()
	var ids []turn.ID
	for index := range 20 {
		request := turn.Request{Conversation: fmt.Sprint(index % 10), Model: "stub-cli/m", Message: "open GATE:go"}
		ids = append(ids, api.Submit(request).ID)
	}
	w.stub.Started("open", 8)
	doomed.kill()
	w.stub.Open("go")
	w.serve()
	for _, id := range ids {
		api.Succeeds(id)
	}
}
