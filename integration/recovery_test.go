package integration

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// testLease is short, yet long enough that a busy machine does not cost a healthy worker its own.
const (
	testLease  = 5 * time.Second
	shortLease = "TURNPIKE_LEASE=5s"
)

// fleetWorld has an external server, a dispatcher and a short lease.
func fleetWorld(t *testing.T) (*world, *natsNode, caller) {
	t.Helper()
	w := newWorld(t)
	w.setEnv(shortLease)
	node := w.external()
	w.dispatcher()
	return w, node, w.operator()
}

func classesOf(finished turn.Turn) string {
	var classes []string
	for _, attempt := range finished.Attempts {
		outcome := "ok"
		if attempt.Error != nil {
			outcome = string(attempt.Error.Class)
		}
		classes = append(classes, outcome)
	}
	return strings.Join(classes, " ")
}

func TestKilledWorkersTurnRunsElsewhereUnlessItMayHaveActed(t *testing.T) {
	t.Parallel()
	w, _, api := fleetWorld(t)
	doomed := w.worker("doomed")
	safe := api.submit(turn.Request{Conversation: "c", Model: "stub-cli/m", Message: "safe LOCK:c CHILD GATE:go"}).ID
	next := api.submit(turn.Request{Conversation: "c", Model: "stub-cli/m", Message: "next LOCK:c"}).ID
	risky := api.submit(turn.Request{Model: "serial-cli/m", Message: "risky GATE:go"}).ID
	first := w.started("safe", 1)
	w.started("risky", 1)
	eventually(t, "the stub's child", func() bool { return len(w.steps("child", "safe")) == 1 })
	w.worker("heir")
	doomed.kill()

	eventually(t, "the CLI and its child to be gone", func() bool { return !alive(first.PID) && !alive(w.steps("child", "safe")[0].PID) })
	w.started("safe", 2)
	w.open("go")
	if got := api.succeeds(safe); got.Worker != "heir" || classesOf(got) != "interrupted ok" {
		t.Errorf("the safe turn is %s", dump(got))
	}
	api.succeeds(next)
	if got := api.wait(risky); got.State != turn.Failed || got.Error.Class != turn.ClassInterrupted || len(w.steps("start", "risky")) != 1 {
		t.Errorf("the risky turn is %s", dump(got))
	}
	api.ask(turn.Request{Model: "serial-cli/m", Message: "the serial lane goes on"})
}

func TestFrozenWorkersCLIIsDeadBeforeTheTakerStarts(t *testing.T) {
	t.Parallel()
	w, _, api := fleetWorld(t)
	frozen := w.worker("frozen")
	id := api.submit(turn.Request{Model: "stub-cli/m", Message: "job LOCK:job GATE:go"}).ID
	w.started("job", 1)
	w.worker("taker")
	frozen.signal(syscall.SIGSTOP)
	w.started("job", 2)
	frozen.signal(syscall.SIGCONT)
	frozen.logged("the lease ran out, so the attempt was killed; the turn will be taken over")
	w.open("go")
	if got := api.succeeds(id); got.Worker != "taker" || len(w.steps("overlap", "")) > 0 {
		t.Errorf("the turn is %s, with overlaps %s", dump(got), dump(w.steps("overlap", "")))
	}
}

// An early redelivery, as after a stale Nak, must not start a second CLI beside that of a holder that cannot be reached.
func TestTakerWaitsOutTheLeaseOfASilentHolder(t *testing.T) {
	t.Parallel()
	w, node, api := fleetWorld(t)
	network := newLink(t, false, node)
	w.worker("holder", network.env())
	id := api.submit(turn.Request{Model: "stub-cli/m", Message: "job LOCK:job GATE:go"}).ID
	w.started("job", 1)
	w.worker("taker")
	network.stall(true)
	must(t, w.connect().Publish("$JS.ACK.turnpike_lanes.stub-cli.1.1.1.0.0", []byte("-NAK")))
	w.started("job", 2)
	w.open("go")
	if got := api.succeeds(id); got.Worker != "taker" || len(w.steps("overlap", "")) > 0 {
		t.Errorf("the turn is %s, with overlaps %s", dump(got), dump(w.steps("overlap", "")))
	}
}

func TestTurnOutlastsManyLeasesAndRedeliveries(t *testing.T) {
	t.Parallel()
	w, _, api := fleetWorld(t)
	w.worker("a")
	w.worker("b")
	id := api.submit(turn.Request{Model: "serial-cli/m", Message: fmt.Sprint("long SLEEP:", (5 * testLease / 2).Milliseconds())}).ID
	w.started("long", 1)
	must(t, w.connect().Publish("$JS.ACK.turnpike_lanes.serial-cli.1.1.1.0.0", []byte("-NAK")))
	if got := api.succeeds(id); classesOf(got) != "ok" || len(w.steps("start", "long")) != 1 {
		t.Errorf("the turn is %s", dump(got))
	}
	api.ask(turn.Request{Model: "serial-cli/m", Message: "the lane is free again"})
}

func TestTurnThatKeepsCrashingStopsAtTheLimit(t *testing.T) {
	t.Parallel()
	w, _, api := fleetWorld(t)
	w.setEnv("TURNPIKE_MAX_CRASHES=2")
	worker := w.worker("a")
	if got := api.finish(turn.Request{Model: "stub-cli/m", Message: "dies DIE"}); got.State != turn.Failed || len(got.Attempts) != 2 {
		t.Errorf("the turn whose CLI dies is %s", dump(got))
	}
	if got := api.finish(turn.Request{Model: "serial-cli/m", Message: "acts DIE"}); got.Error.Class != turn.ClassInterrupted || len(got.Attempts) != 1 {
		t.Errorf("the turn whose CLI dies with side effects is %s", dump(got))
	}
	poison := api.submit(turn.Request{Model: "stub-cli/m", Message: "poison GATE:never"}).ID
	for run := 1; run <= 2; run++ {
		w.started("poison", run)
		doomed := worker
		worker = w.worker(fmt.Sprint("after-", run))
		doomed.kill()
	}
	if got := api.wait(poison); got.State != turn.Failed || !strings.Contains(got.Error.Message, "TURNPIKE_MAX_CRASHES") {
		t.Errorf("the poison turn is %s", dump(got))
	}
}

func TestTimeoutFallsBackOnlyWithoutSideEffects(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	api := w.operator()
	request := turn.Request{Model: "stub-cli/m", Fallbacks: []string{"echo-cli/demo"}, Message: "hang GATE:never", TimeoutSeconds: 3}
	safe := api.submit(request).ID
	request.Model = "serial-cli/m"
	if got := api.finish(request); got.State != turn.Failed || got.Error.Class != turn.ClassInterrupted || classesOf(got) != "timeout" {
		t.Errorf("with side effects, the turn is %s", dump(got))
	}
	if got := api.succeeds(safe); classesOf(got) != "timeout ok" {
		t.Errorf("without, it is %s", dump(got))
	}
}

func TestDrainFinishesRunningTurnsAndHandsBackTheRest(t *testing.T) {
	t.Parallel()
	w, _, api := fleetWorld(t)
	leaving := w.worker("leaving")
	quick := api.submit(turn.Request{Model: "stub-cli/m", Message: "quick GATE:quick"}).ID
	safe := api.submit(turn.Request{Model: "stub-cli/m", Message: "safe GATE:late"}).ID
	risky := api.submit(turn.Request{Model: "serial-cli/m", Message: "risky GATE:late"}).ID
	w.started("GATE", 3)
	leaving.signal(syscall.SIGTERM)
	leaving.logged("draining; signal again to hand running turns back now")
	later := api.submit(turn.Request{Model: "stub-cli/m", Message: "later"}).ID
	w.open("quick")
	api.succeeds(quick)
	leaving.stop()

	if got := api.wait(risky); got.State != turn.Failed || got.Error.Class != turn.ClassInterrupted {
		t.Errorf("the risky turn is %s", dump(got))
	}
	w.open("late")
	w.worker("next")
	for _, id := range []turn.ID{safe, later} {
		if got := api.succeeds(id); got.Worker != "next" || classesOf(got) != "ok" {
			t.Errorf("the turn is %s", dump(got))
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
	api := w.operator()
	var ids []turn.ID
	load := func() {
		for index := range 4 {
			request := turn.Request{Conversation: fmt.Sprint(index), Key: fmt.Sprint(len(ids)), Model: "stub-cli/m", Message: "work SLEEP:300"}
			eventually(t, "a submit", func() bool { _, err := api.Submit(within(t), request); return err == nil })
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
		api.succeeds(id)
	}
}

func TestEverythingRecoversWhenNATSReturns(t *testing.T) {
	t.Parallel()
	w, node, api := fleetWorld(t)
	worker := w.worker("a")
	cut := api.submit(turn.Request{Model: "stub-cli/m", Message: "cut off GATE:go"}).ID
	w.started("cut off", 1)
	node.kill()
	_, err := api.Submit(within(t), turn.Request{Model: "stub-cli/m", Message: "refused"})
	wantRefusal(t, err, turn.CodeUnavailable, "NATS is unreachable")
	worker.logged("the lease ran out, so the attempt was killed; the turn will be taken over")
	node.start()
	w.open("go")
	api.succeeds(cut)
	api.ask(turn.Request{Model: "stub-cli/m", Message: "again"})
	if runs := w.steps("start", "refused"); len(runs) > 0 {
		t.Errorf("the refused turn ran: %s", dump(runs))
	}
}

func TestKilledServeLosesNoneOfTwentyOpenTurns(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.setEnv("TURNPIKE_LEASE=10m") // A worker inside an embedded server is known to have died with it.
	doomed := w.serve()
	api := w.operator()
	var ids []turn.ID
	for index := range 20 {
		ids = append(ids, api.submit(turn.Request{Conversation: fmt.Sprint(index % 10), Model: "stub-cli/m", Message: "open GATE:go"}).ID)
	}
	w.started("open", 8)
	doomed.kill()
	w.open("go")
	w.serve()
	for _, id := range ids {
		api.succeeds(id)
	}
}
