package integration

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

const lanesStream = "turnpike_lanes"

// The embedded server does not sync tickets, so a power failure may leave their files in any of these states.
func TestTurnsGoOnInOrderWhateverACrashDidToTheTickets(t *testing.T) {
	t.Parallel()
	eachFile := func(pattern string, spoil func(path string) error) func(*testing.T, string, func()) {
		return func(t *testing.T, folder string, _ func()) { spoilFiles(t, filepath.Join(folder, pattern), spoil) }
	}
	zero := func(path string) error {
		return os.WriteFile(path, make([]byte, len(check.Value(os.ReadFile(path)))), 0)
	}
	for name, lose := range map[string]func(t *testing.T, folder string, putBackOlder func()){
		"missing":          eachFile("msgs/*", os.Remove),
		"zeroed":           eachFile("msgs/*", zero),
		"deliveries empty": eachFile("obs/*/o.dat", emptyFile),
		"older":            func(_ *testing.T, _ string, putBackOlder func()) { putBackOlder() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.config.AddStub("line-cli", testfleet.Harmless)
			w.setEnv(endlessLease)
			inLine := func(message string) turn.Request {
				return turn.Request{Model: "line-cli/m", Message: message + " LOCK:line"}
			}
			serve := w.serve()
			api := w.asOperator()
			api.Pause("serial-cli")
			held := api.Submit(turn.Request{Model: "serial-cli/m", Message: "held"}).ID
			done := api.Submit(inLine("done GATE:early")).ID
			w.stub.Started("done", 1)
			store := w.path("data", "store")
			var putBackOlder func()
			serve.whileFrozen(func() { putBackOlder = keepCopy(t, store, lanesStream) })
			w.stub.Open("early")
			api.Succeeds(done)
			// Once a checkpoint is stored, the next dispatcher does not read the whole log.
			awaitCheckpoint(t, w)
			running := api.Submit(inLine("running GATE:go")).ID
			w.stub.Started("running", 1)
			first, second := api.Submit(inLine("first")).ID, api.Submit(inLine("second")).ID
			serve.kill()

			lose(t, streamFolder(store, lanesStream), putBackOlder)
			w.serve()
			api = w.asOperator()
			w.stub.Started("running", 2)
			w.stub.Open("go")
			wantInOrder(t, api, []turn.ID{running, first, second})
			check.Equal(t, len(w.stub.Steps("start", "done")), 1)
			api.AwaitWaiting(held, "paused")
			api.Resume("serial-cli")
			api.Succeeds(held)
			check.Equal(t, reportsDamage(api), false)
		})
	}
}

// Unless a lane is paused, not even the lanes' settings are synced.
func TestTurnsGoOnAfterACrashHasEmptiedEveryFileOfTheLanes(t *testing.T) {
	t.Parallel()
	for name, pattern := range map[string]string{"stream": "meta.*", "consumers": "obs/*/meta.*"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.setEnv(endlessLease)
			serve := w.serve()
			api := w.asOperator()
			api.Ask(inConversation("c", "done"))
			awaitCheckpoint(t, w)
			running := api.Submit(inConversation("c", "running GATE:go")).ID
			next := api.Submit(inConversation("c", "next")).ID
			w.stub.Started("running", 1)
			serve.kill()
			folder := streamFolder(w.path("data", "store"), lanesStream)
			for _, files := range []string{pattern, "msgs/*", "obs/*/o.dat"} {
				spoilFiles(t, filepath.Join(folder, files), emptyFile)
			}
			w.serve()
			w.stub.Open("go")
			wantInOrder(t, w.asOperator(), []turn.ID{running, next})
		})
	}
}

func spoilFiles(t *testing.T, pattern string, spoil func(path string) error) {
	t.Helper()
	paths := check.Value(filepath.Glob(pattern))
	if len(paths) == 0 {
		t.Fatalf("no file is named %s", pattern)
	}
	for _, path := range paths {
		check.Must(t, spoil(path))
	}
}

func emptyFile(path string) error { return os.Truncate(path, 0) }

// This is why a cluster keeps its lanes on disk. What NATS keeps in memory elects no leader until every node is back.
func TestLanesGoOnWhenTwoOfThreeNodesReturnFromAnOutage(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.setEnv("TURNPIKE_LEASE=60s")
	nodes := w.cluster()
	w.dispatcher()
	w.worker("a")
	w.worker("b")
	api := w.asOperator()
	inLine := func(message string) turn.ID {
		return api.Submit(turn.Request{Model: "serial-cli/m", Message: message + " LOCK:line"}).ID
	}
	api.Succeeds(inLine("done"))
	api.Pause("stub-cli")
	held := api.Submit(turn.Request{Model: "stub-cli/m", Message: "held"}).ID
	ids := []turn.ID{inLine("running GATE:go"), inLine("first"), inLine("second")}
	w.stub.Started("running", 1)
	for _, node := range nodes {
		node.kill()
	}
	for _, node := range nodes[:2] {
		node.start()
	}
	streams := check.Value(natsjs.New(w.connect()))
	for lane, paused := range map[string]bool{"serial-cli": false, "stub-cli": true} {
		check.Eventually(t, "the lane of "+lane+" as it was", func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			consumer, err := streams.Consumer(ctx, lanesStream, lane)
			return err == nil && consumer.CachedInfo().Paused == paused
		})
	}
	w.stub.Open("go")
	wantInOrder(t, api, ids)
	check.Equal(t, len(w.stub.Steps("start", "running")), 1)
	check.Equal(t, len(w.stub.Steps("start", "held")), 0)
	api.Resume("stub-cli")
	api.Succeeds(held)
}

// wantInOrder checks that the turns succeed, each only after the one before has finished.
func wantInOrder(t *testing.T, api testfleet.Caller, ids []turn.ID) {
	t.Helper()
	var before turn.Turn
	for _, id := range ids {
		done := api.Succeeds(id)
		if done.StartedAt.Before(before.FinishedAt) {
			t.Errorf("%q started before %q had finished", done.Preview, before.Preview)
		}
		before = done
	}
}

// whileFrozen calls do while every thread of the process is stopped.
func (p *process) whileFrozen(do func()) {
	p.signal(syscall.SIGSTOP)
	defer p.signal(syscall.SIGCONT)
	check.Eventually(p.w.t, "the process to stop", func() bool {
		state, _ := exec.Command("ps", "-o", "stat=", "-p", strconv.Itoa(p.cmd.Process.Pid)).Output()
		return bytes.Contains(state, []byte("T"))
	})
	do()
}

func awaitCheckpoint(t *testing.T, w *world) {
	t.Helper()
	streams := check.Value(natsjs.New(w.connect()))
	check.Eventually(t, "a page of the index", func() bool {
		return check.Value(streams.Stream(check.Context(t), "turnpike_pages")).CachedInfo().State.Msgs > 0
	})
}
