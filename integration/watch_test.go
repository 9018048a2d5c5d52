package integration

import (
	"strings"
	"syscall"
	"testing"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/client"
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
		event, err := watcher.Next(within(t))
		must(t, err)
		text, voided := s.printer.Print(event)
		if voided {
			s.text, s.voids = "", s.voids+1
		}
		if s.text, s.cursor = s.text+text, event.Cursor; event.Type == last {
			return
		}
	}
}

func (w *world) jetStream() natsjs.JetStream {
	api, err := natsjs.New(w.connect())
	must(w.t, err)
	return api
}

func (w *world) stream(name string) natsjs.Stream {
	w.t.Helper()
	stream, err := w.jetStream().Stream(within(w.t), name)
	must(w.t, err)
	return stream
}

func TestWatcherResumesAtItsCursorAndEndsWithTheRightText(t *testing.T) {
	t.Parallel()
	w, _, api := fleetWorld(t)
	worker := w.worker("a")
	for _, trouble := range []string{"none", "lost", "takeover"} {
		line := trouble + " DELTAS:50:1 GATE:" + trouble
		accepted, watcher, err := api.Stream(within(t), turn.Request{Model: "stub-cli/m", Message: line})
		must(t, err)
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
		w.open(trouble)
		api.succeeds(accepted.ID)
		if trouble == "lost" {
			must(t, w.stream("turnpike_deltas").Purge(within(t), natsjs.WithPurgeKeep(2)))
		}
		watcher, err = api.Watch(accepted.ID, seen.cursor)
		must(t, err)
		seen.readUntil(t, watcher, turn.EventDone)
		watcher.Close()
		if want := "echo: " + line + strings.Repeat(" .", 50); seen.text != want || (seen.voids == 1) != (trouble == "takeover") {
			t.Errorf("with trouble %q, the text is %q after %d voids", trouble, seen.text, seen.voids)
		}
	}
}

func TestCancelStopsWaitingAndRunningTurns(t *testing.T) {
	t.Parallel()
	w, _, api := fleetWorld(t)
	worker := w.worker("a")
	submit := func(message string) turn.ID {
		return api.submit(turn.Request{Conversation: "c", Model: "serial-cli/m", Message: message}).ID
	}
	running, waiting, kept := submit("running GATE:never"), submit("waiting"), submit("kept")
	pid := w.started("running", 1).PID
	_, err := w.caller("web").Cancel(within(t), running)
	wantRefusal(t, err, turn.CodeNotFound, "no turn")
	for _, id := range []turn.ID{waiting, running, running} {
		_, err := api.Cancel(within(t), id)
		must(t, err)
		if got := api.wait(id); got.State != turn.Cancelled {
			t.Errorf("the turn is %s", dump(got))
		}
	}
	if alive(pid) {
		t.Error("the cancelled turn's CLI lives on")
	}
	if api.succeeds(kept); len(w.steps("start", "waiting")) > 0 {
		t.Error("the cancelled turn ran")
	}

	orphaned := submit("orphaned GATE:never")
	w.started("orphaned", 1)
	worker.kill()
	_, err = api.Cancel(within(t), orphaned)
	must(t, err)
	if got := api.wait(orphaned); got.State != turn.Cancelled {
		t.Errorf("with no worker left, the turn is %s", dump(got))
	}
	w.worker("b")
	api.succeeds(submit("the lane goes on"))
}

func TestTurnThatALiveWorkerLetGoOfCanBeCancelledOnAPausedLane(t *testing.T) {
	t.Parallel()
	w, _, api := fleetWorld(t)
	worker := w.worker("a")
	id := api.submit(turn.Request{Model: "stub-cli/m", Message: "job GATE:never"}).ID
	pid := w.started("job", 1).PID
	value(api.Pause(within(t), "stub-cli"))
	worker.signal(syscall.SIGSTOP)
	eventually(t, "the guard to end the CLI", func() bool { return !alive(pid) })
	worker.signal(syscall.SIGCONT)
	worker.logged("the lease ran out, so the attempt was killed; the turn will be taken over")
	value(api.Cancel(within(t), id))
	if got := api.wait(id); got.State != turn.Cancelled {
		t.Errorf("the turn is %s", dump(got))
	}
}
