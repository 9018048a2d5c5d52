package integration

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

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
