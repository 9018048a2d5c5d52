package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// filesWith returns the files under a folder that hold text.
func filesWith(folder, text string) (paths []string) {
	_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(text)) {
				paths = append(paths, path)
			}
		}
		return nil
	})
	return paths
}

func (w *world) stored(streams ...string) (messages uint64) {
	api := w.jetStream()
	defer api.Conn().Close()
	for _, name := range streams {
		stream, err := api.Stream(within(w.t), name)
		must(w.t, err)
		messages += stream.CachedInfo().State.Msgs
	}
	return messages
}

func TestForgetCancelsOpenTurnsAndErasesTheConversationFromDisk(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	api := w.operator()
	request := func(conversation, message string) turn.Request {
		return turn.Request{Conversation: conversation, Model: "stub-cli/m", Message: message}
	}
	kept := api.ask(request("other", "harmless"))
	old := api.ask(request("private", "the secret is swordfish BYTES:150000"))
	api.submit(request("private", "swordfish running GATE:never"))
	api.submit(request("private", "swordfish waiting"))
	w.started("running", 1)

	forget, err := api.Forget(within(t), "private")
	must(t, err)
	api.succeeds(forget.ID)
	_, err = api.Get(within(t), old.ID)
	wantRefusal(t, err, turn.CodeNotFound, "forgotten")
	if left := filesWith(w.path("data"), "swordfish"); len(left) > 0 || len(w.steps("start", "waiting")) > 0 {
		t.Errorf("the secret is still in %q, or the waiting turn ran", left)
	}
	if after := api.ask(request("private", "anew")); after.Session.Resumed || w.started("anew", 1).Prompt != "anew" {
		t.Errorf("the next turn is %s", dump(after))
	}
	if api.get(kept.ID).Text != kept.Text {
		t.Error("another conversation was touched")
	}
}

func TestSweepRemovesIdleConversationsAndSparesThoseInUse(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.setEnv("TURNPIKE_RETENTION=3s")
	w.external()
	w.dispatcher()
	w.dispatcher()
	w.worker("a")
	api := w.operator()
	beginning := api.submit(turn.Request{Conversation: "busy", Model: "stub-cli/m", Message: "the beginning"})
	open := api.submit(turn.Request{Conversation: "busy", Model: "stub-cli/m", Message: "open GATE:go"})
	later := api.submit(turn.Request{Conversation: "busy", Model: "serial-cli/m", Message: "later", Images: []turn.Image{png(200_000)}})
	w.started("open", 1)
	idle := api.ask(turn.Request{Conversation: "idle", Model: "stub-cli/m", Message: "idle BYTES:200000"})
	unserved := api.submit(turn.Request{Model: "claude-cli/opus", Message: "no worker has this"})
	_, err := api.Cancel(within(t), unserved.ID)
	must(t, err)

	eventually(t, "the idle conversation to go", func() bool {
		_, err := api.Get(within(t), idle.ID)
		return err != nil && turn.AsRefusal(err).Code == turn.CodeNotFound
	})
	api.succeeds(beginning.ID)
	w.open("go")
	api.succeeds(open.ID)
	api.succeeds(later.ID)
	if run := w.started("later", 1); !strings.Contains(run.Prompt, "the beginning") || len(run.Images) != 1 {
		t.Errorf("the last turn's CLI got %s", dump(run))
	}
	eventually(t, "the store to be empty", func() bool {
		return w.stored("turnpike_turns", "turnpike_objects", "turnpike_lanes", "KV_turnpike_sessions", "KV_turnpike_preludes") == 0 && w.stored("turnpike_pages") <= 1
	})
}

func TestFullStoreRefusesNewTurnsAndFinishesAcceptedOnes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve("TURNPIKE_MAX_STORE_BYTES=300000")
	api := w.operator()
	request := turn.Request{Conversation: "big", Key: "k", Model: "stub-cli/m", Message: "accepted BYTES:100000 GATE:go", Images: []turn.Image{png(300_000)}}
	accepted := api.submit(request)
	eventually(t, "the warning", func() bool { return strings.Contains(dump(api.status().Warnings), "TURNPIKE_MAX_STORE_BYTES") })
	_, err := api.Submit(within(t), turn.Request{Model: "stub-cli/m", Message: "one more"})
	wantRefusal(t, err, turn.CodeStoreFull, "TURNPIKE_MAX_STORE_BYTES")
	api.submit(request)
	w.open("go")
	api.succeeds(accepted.ID)

	_, err = api.Forget(within(t), "big")
	must(t, err)
	eventually(t, "room", func() bool {
		_, err := api.Submit(within(t), turn.Request{Model: "stub-cli/m", Message: "one more"})
		return err == nil
	})
}

// A dispatcher that was frozen with a call may carry it out long after the caller's resend has.
func TestLateCopyOfAResetOrForgetChangesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	api, conn := w.operator(), w.connect()
	for _, call := range []string{"reset", "forget"} {
		send := func() {
			var queued turn.Turn
			reply := value(conn.RequestWithContext(within(t), "turnpike.api.default."+call, []byte(`{"conversation":"`+call+`","key":"k"}`)))
			must(t, json.Unmarshal(reply.Data, &queued))
			api.succeeds(queued.ID)
		}
		send()
		running := api.submit(turn.Request{Conversation: call, Model: "stub-cli/m", Message: "running GATE:" + call}).ID
		w.started("GATE:"+call, 1)
		send()
		w.open(call)
		first := api.succeeds(running)
		if next := api.ask(turn.Request{Conversation: call, Model: "stub-cli/m", Message: "next"}); next.Session.ID != first.Session.ID {
			t.Errorf("after a late %s, the turn is %s", call, dump(next))
		}
	}
}

// fingerprint describes all that a running store holds, apart from the beats of its processes.
func (w *world) fingerprint() string {
	api := w.jetStream()
	defer api.Conn().Close()
	var lines []string
	for info := range api.ListStreams(within(w.t)).Info() {
		if name := info.Config.Name; name != "turnpike_beats" && name != "turnpike_deltas" {
			lines = append(lines, fmt.Sprintln(name, info.Config.MaxAge, info.State.Msgs, info.State.LastSeq))
		}
	}
	for info := range value(api.Stream(within(w.t), "turnpike_lanes")).ListConsumers(within(w.t)).Info() {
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
	api := w.operator()
	done := api.ask(turn.Request{Model: "stub-cli/m", Message: "keep me"})
	api.finish(turn.Request{Model: "stub-cli/m", Message: "FAIL:broke"})
	value(api.Pause(within(t), "serial-cli"))
	waiting := api.submit(turn.Request{Model: "serial-cli/m", Fallbacks: []string{"stub-cli/m"}, Message: "waits"})
	serve.stop()
	var before, after string
	w.inspect(func() { before = w.fingerprint() })

	w.setEnv("TURNPIKE_RETENTION=100ms", "TURNPIKE_MAX_WAIT=1ms", "TURNPIKE_LEASE=1s")
	w.addStub("serial-cli", func(c *backends.Config) { c.Serialize = new(false) })
	w.addStub("new-cli", nil)
	w.exits(w.run("turns"), 0, "keep me", "queued")
	w.exits(w.run("show", string(waiting.ID)), 0, "paused")
	w.exits(w.run("watch", string(done.ID)), 0, "keep me")
	w.exits(w.run("replay", "--failed", "--dry-run"), 0, "Would replay 1")
	w.exits(w.run("status"), 0, "serial-cli")
	w.run("doctor")
	w.exits(w.runWith([]string{"TURNPIKE_NAMESPACE=other"}, "turns"), 0, "no store")
	if w.inspect(func() { after = w.fingerprint() }); after != before {
		t.Errorf("the store was\n%s\nand is\n%s", before, after)
	}

	// A lane that the store lacks can still be paused.
	w.exits(w.run("pause", "new-cli"), 0)
	w.serve("TURNPIKE_RETENTION=", "TURNPIKE_MAX_WAIT=", "TURNPIKE_LEASE=")
	held := w.operator().submit(turn.Request{Model: "new-cli/m", Message: "x"})
	if !strings.Contains(held.Waiting, "paused") {
		t.Errorf("the turn is %s", dump(held))
	}
}

func TestCancelWithNoServiceEndsATurnWhoseWorkerWasKilled(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	serve := w.serve()
	id := string(w.operator().submit(turn.Request{Model: "stub-cli/m", Message: "running GATE:never"}).ID)
	w.started("running", 1)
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
			if got := w.stream(name).CachedInfo().Config.MaxAge; got != want {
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
	api := w.operator()
	if kept := api.previews(turn.Query{}); len(kept) != 3 {
		t.Errorf("the store holds %q", kept)
	}

	w.dispatcher("TURNPIKE_RETENTION=1s")
	eventually(t, "the idle conversations to go", func() bool { return len(api.previews(turn.Query{})) == 0 })
}
