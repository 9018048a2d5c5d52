package integration

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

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
		return func(t *testing.T, folder string, _ func()) {
			paths := check.Value(filepath.Glob(filepath.Join(folder, pattern)))
			if len(paths) == 0 {
				t.Fatalf("no file is named %s", pattern)
			}
			for _, path := range paths {
				check.Must(t, spoil(path))
			}
		}
	}
	zero := func(path string) error {
		return os.WriteFile(path, make([]byte, len(check.Value(os.ReadFile(path)))), 0)
	}
	for name, lose := range map[string]func(t *testing.T, folder string, putBackOlder func()){
		"missing":          eachFile("msgs/*", os.Remove),
		"zeroed":           eachFile("msgs/*", zero),
		"deliveries empty": eachFile("obs/*/o.dat", func(path string) error { return os.Truncate(path, 0) }),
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
			ran := []turn.Turn{api.Succeeds(running), api.Succeeds(first), api.Succeeds(second)}
			for index, later := range ran[1:] {
				if later.StartedAt.Before(ran[index].FinishedAt) {
					t.Errorf("%q started before %q had finished", later.Preview, ran[index].Preview)
				}
			}
			check.Equal(t, len(w.stub.Steps("start", "done")), 1)
			api.AwaitWaiting(held, "paused")
			api.Resume("serial-cli")
			api.Succeeds(held)
			check.Equal(t, reportsDamage(api), false)
		})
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
