package integration

import (
	"strings"
	"syscall"
	"testing"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/client"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

// screen is what a reader of a turn's events has in front of it.
type screen struct {
	printer turn.Printer
	text    string
	cursor  turn.Cursor
	voids   int
}

// readUntil applies events up to and including the first of a type.
func (s *screen) readUntil(t *testing.T, watcher *client.Watcher, last turn.EventType) {
	t.Helper()
	for {
		event, err := watcher.Next(check.Context(t))
		check.Must(t, err)
		text, voided := s.printer.Print(event)
		if voided {
			s.text, s.voids = "", s.voids+1
		}
		s.text, s.cursor = s.text+text, event.Cursor
		if event.Type == last {
			return
		}
	}
}

func TestWatcherResumesAtItsCursorAndEndsWithTheRightText(t *testing.T) {
	t.Parallel()
	w, _, api := fleetWorld(t)
	worker := w.worker("a")
	for _, trouble := range []string{"none", "lost", "takeover"} {
		line := trouble + " DELTAS:50:1 GATE:" + trouble
		accepted, watcher, err := api.Client.Stream(check.Context(t), turn.Request{Model: "stub-cli/m", Message: line})
		check.Must(t, err)
		var seen screen
		seen.readUntil(t, watcher, turn.EventDelta)
		watcher.Close()
		if seen.text != "echo: " {
			t.Fatalf("before the gate, the text is %q", seen.text)
		}
		if trouble == "takeover" {
			worker.kill()
			w.worker("b")
		}
		w.stub.Open(trouble)
		api.Succeeds(accepted.ID)
		if trouble == "lost" {
			check.Must(t, w.streams.Get("turnpike_deltas").Purge(check.Context(t), natsjs.WithPurgeKeep(2)))
		}
		watcher, err = api.Client.Watch(accepted.ID, seen.cursor)
		check.Must(t, err)
		seen.readUntil(t, watcher, turn.EventDone)
		watcher.Close()
		want := "echo: " + line + strings.Repeat(" .", 50)
		if seen.text != want || (seen.voids == 1) != (trouble == "takeover") {
			t.Errorf("with trouble %q, the text is %q after %d voids", trouble, seen.text, seen.voids)
		}
	}
}

func TestCancelStopsWaitingAndRunningTurns(t *testing.T) {
	t.Parallel()
	w, _, api := fleetWorld(t)
	worker := w.worker("a")
	submit := func(message string) turn.ID {
		return api.Submit(turn.Request{Conversation: "c", Model: "serial-cli/m", Message: message}).ID
	}
	running, waiting, kept := submit("running GATE:never"), submit("waiting"), submit("kept")
	pid := w.stub.Started("running", 1).PID
	_, err := w.asAccount("web").Client.Cancel(check.Context(t), running)
	testfleet.WantRefusal(t, err, turn.CodeNotFound, "no turn")
	for _, id := range []turn.ID{waiting, running, running} {
		api.Cancel(id)
		got := api.Wait(id)
		if got.State != turn.Cancelled {
			t.Errorf("the turn is %s", check.Dump(got))
		}
	}
	if alive(pid) {
		t.Error("the cancelled turn's CLI lives on")
	}
	api.Succeeds(kept)
	if len(w.stub.Steps("start", "waiting")) > 0 {
		t.Error("the cancelled turn ran")
	}

	orphaned := submit("orphaned GATE:never")
	w.stub.Started("orphaned", 1)
	// A killed worker's guard would end the turn at once, so this one only falls silent.
	worker.signal(syscall.SIGSTOP)
	api.Cancel(orphaned)
	got := api.Wait(orphaned)
	if got.State != turn.Cancelled {
		t.Errorf("with no worker left, the turn is %s", check.Dump(got))
	}
	worker.kill()
	w.worker("b")
	api.Succeeds(submit("the lane goes on"))
}

func TestTurnThatALiveWorkerLetGoOfCanBeCancelledOnAPausedLane(t *testing.T) {
	t.Parallel()
	w, _, api := fleetWorld(t)
	worker := w.worker("a")
	id := api.Submit(turn.Request{Model: "stub-cli/m", Message: "job GATE:never"}).ID
	pid := w.stub.Started("job", 1).PID
	api.Pause("stub-cli")
	worker.signal(syscall.SIGSTOP)
	check.Eventually(t, "the guard to end the CLI", func() bool { return !alive(pid) })
	worker.signal(syscall.SIGCONT)
	worker.logged("the lease ran out, so the attempt was killed; the turn will be taken over")
	api.Cancel(id)
	got := api.Wait(id)
	if got.State != turn.Cancelled {
		t.Errorf("the turn is %s", check.Dump(got))
	}
}
