package integration

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

// fingerprint describes all that a running store holds, apart from the heartbeats of its processes.
func (w *world) fingerprint() string {
	api := w.streams.JetStream()
	defer api.Conn().Close()
	var lines []string
	for info := range api.ListStreams(check.Context(w.t)).Info() {
		name := info.Config.Name
		if name != "turnpike_beats" && name != "turnpike_deltas" {
			lines = append(lines, fmt.Sprintln(name, info.Config.MaxAge, info.State.Msgs, info.State.LastSeq))
		}
	}
	for info := range w.streams.Get("turnpike_lanes").ListConsumers(check.Context(w.t)).Info() {
		lines = append(lines, fmt.Sprintln(info.Name, info.Config.MaxAckPending, info.Config.AckWait))
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

// inspect opens the data folder's store with a stock NATS server, which changes nothing, for the length of a call.
func (w *world) inspect(look func()) {
	w.t.Helper()
	_ = os.Symlink(w.path("data", "store"), w.path("inspector")) // It is there after the first call.
	node := w.natsNode("inspector", freeAddress(), tokenSetting)
	w.natsURL = "nats://" + node.address
	look()
	w.natsURL = ""
	node.signal(syscall.SIGINT)
	node.wait()
}

func TestReadingCommandsChangeNothingWhateverTheirSettings(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	serve := w.serve("TURNPIKE_RETENTION=8760h")
	api := w.asOperator()
	done := api.Ask(turn.Request{Model: "stub-cli/m", Message: "keep me"})
	api.Finish(turn.Request{Model: "stub-cli/m", Message: "FAIL:broke"})
	api.Pause("serial-cli")
	waiting := api.Submit(turn.Request{Model: "serial-cli/m", Fallbacks: []string{"stub-cli/m"}, Message: "waits"})
	serve.stop()
	var before, after string
	w.inspect(func() { before = w.fingerprint() })

	w.setEnv("TURNPIKE_RETENTION=100ms", "TURNPIKE_MAX_WAIT=1ms", "TURNPIKE_LEASE=1s")
	w.config.AddStub("serial-cli", func(c *backends.Config) { c.Serialize = new(false) })
	w.config.AddStub("new-cli", nil)
	w.exits(w.run("turns"), 0, "keep me", "queued")
	w.exits(w.run("show", string(waiting.ID)), 0, "paused")
	w.exits(w.run("watch", string(done.ID)), 0, "keep me")
	w.exits(w.run("replay", "--failed", "--dry-run"), 0, "Would replay 1")
	w.exits(w.run("status"), 0, "serial-cli")
	w.run("doctor")
	w.exits(w.runWith([]string{"TURNPIKE_NAMESPACE=other"}, "turns"), 0, "no store")
	w.inspect(func() { after = w.fingerprint() })
	if after != before {
		t.Errorf("the store was\n%s\nand is\n%s", before, after)
	}

	// A lane that the store lacks can still be paused.
	w.exits(w.run("pause", "new-cli"), 0)
	w.serve("TURNPIKE_RETENTION=", "TURNPIKE_MAX_WAIT=", "TURNPIKE_LEASE=")
	held := w.asOperator().Submit(turn.Request{Model: "new-cli/m", Message: "x"})
	if !strings.Contains(held.Waiting, "paused") {
		t.Errorf("the turn is %s", check.Dump(held))
	}
}

func TestCancelWithNoServiceEndsATurnWhoseWorkerWasKilled(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	serve := w.serve()
	id := string(w.asOperator().Submit(turn.Request{Model: "stub-cli/m", Message: "running GATE:never"}).ID)
	w.stub.Started("running", 1)
	serve.kill()
	w.exits(w.run("cancel", id), 0)
	w.exits(w.run("show", id), 0, "cancelled")
}

func TestOnlyAServiceThatIsToldToShortensTheRetention(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	wantRetention := func(want time.Duration) {
		t.Helper()
		for _, name := range []string{"turnpike_keys", "turnpike_hints"} {
			got := w.streams.Get(name).CachedInfo().Config.MaxAge
			if got != want {
				t.Errorf("%s keeps for %s, want %s", name, got, want)
			}
		}
	}
	short := []string{"TURNPIKE_RETENTION=100ms"}
	w.exits(w.runWith(short, stubAgent("keep me")...), 0)
	w.inspect(func() { wantRetention(720 * time.Hour) })
	w.serve("TURNPIKE_RETENTION=8760h").stop()
	w.exits(w.runWith(short, stubAgent("and me")...), 0)
	w.exits(w.runWith(short, "reset", "c"), 0)
	w.serve()
	wantRetention(8760 * time.Hour)
	api := w.asOperator()
	kept := api.Previews(turn.Query{})
	if len(kept) != 3 {
		t.Errorf("the store holds %q", kept)
	}

	w.dispatcher("TURNPIKE_RETENTION=1s")
	check.Eventually(t, "the idle conversations to go", func() bool { return len(api.Previews(turn.Query{})) == 0 })
}
