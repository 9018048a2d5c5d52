package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/integration/internal/httpcaller"
	"github.com/turnpike/turnpike/internal/backup"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

// loseStore acts out the loss of the data folder, on which nothing may run.
func (w *world) loseStore() {
	check.Eventually(w.t, "the data folder to go", func() bool { return os.RemoveAll(w.path("data")) == nil })
}

// restore runs a restore that must work, and returns its report.
func (w *world) restore(env []string, args ...string) (restored backup.Restored) {
	w.t.Helper()
	ended := w.exits(w.runWith(env, append([]string{"restore", "--json"}, args...)...), 0)
	check.Must(w.t, json.Unmarshal([]byte(ended.stdout), &restored))
	return restored
}

func wantInterruptedByRestore(t *testing.T, ended turn.Turn) {
	t.Helper()
	if ended.Error == nil || ended.Error.Class != turn.ClassInterrupted ||
		!strings.Contains(ended.Error.Message, "restored from a backup") {
		t.Errorf("the turn was not interrupted by the restore: %s", check.Dump(ended))
	}
}

func TestRestoredSystemGoesOnWhereTheBackupWasTaken(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.AddStub("paused-cli", testfleet.Harmless)
	w.config.AddStub("tools-cli", func(c *backends.Config) { c.Serialize = new(false) })
	old := w.serve("TURNPIKE_RETENTION=1000h")
	api := w.asOperator()
	say := func(conversation, provider, message string) turn.Request {
		return turn.Request{Conversation: conversation, Key: message, Model: provider + "/m", Message: message}
	}
	// The forgets leave gaps at the start and in the middle of the log and of the objects.
	api.Ask(say("secret", "stub-cli", "first secret BYTES:200000"))
	first := api.Ask(say("kept", "stub-cli", "first"))
	api.Ask(say("kept", "stub-cli", "small BYTES:150000"))
	api.Ask(say("secret", "stub-cli", "second secret BYTES:200000"))
	large := api.Ask(say("kept", "stub-cli", "large BYTES:1200000"))
	api.Forget("secret")
	chat := old.httpAs(testfleet.OperatorToken).Chat("stub-cli/m")
	chat.Say("chat one")
	keyed := httpcaller.ChatBody("stub-cli/m", "keyed chat")
	keyedID := old.httpAs(testfleet.OperatorToken).Complete(keyed, httpcaller.IdempotencyKey, "k").AnsweredBy()
	api.Pause("paused-cli")
	held := api.Submit(say("held", "paused-cli", "held"))
	running := api.Submit(say("harmless", "stub-cli", "harmless GATE:go"))
	behind := api.Submit(say("harmless", "stub-cli", "behind"))
	acting := api.Submit(say("tools", "tools-cli", "acting GATE:go"))
	waiting := api.Submit(say("tools", "tools-cli", "waiting with tools"))
	fallsBack := say("tools", "stub-cli", "tools as a fallback")
	fallsBack.Fallbacks = []string{"tools-cli/m"}
	mayFallBack := api.Submit(fallsBack)
	w.stub.Started("harmless", 1)
	w.stub.Started("acting", 1)

	file := w.path("turnpike.backup")
	w.exits(w.run("backup", file), 0, "Backing up")
	check.Equal(t, check.Value(os.Stat(file)).Mode(), 0o600)
	w.exits(w.run("restore", file), 2, "in use")
	w.stub.Open("go")
	api.Succeeds(mayFallBack.ID)
	old.stop()
	w.exits(w.run("restore", file), 2, "holds turns")
	w.loseStore()
	w.exits(w.run("restore", "--stopped", file), 2, "workers were running")
	w.serve().stop()
	restored := w.restore(nil, file)
	check.Equal(t, []int{restored.Finished, restored.Waiting, restored.Interrupted}, []int{6, 3, 3})

	server := w.serve()
	api = w.asOperator()
	check.Equal(t, api.Get(large.ID).Text, large.Text)
	check.Equal(t, api.Ask(say("kept", "stub-cli", "first")).FinishedAt, first.FinishedAt)
	api.Ask(say("kept", "stub-cli", "goes on"))
	w.stub.WantResumed("goes on")
	chat.Use(server.httpAs(testfleet.OperatorToken))
	chat.Say("chat two")
	w.stub.WantResumed("chat two")
	check.Equal(t, server.httpAs(testfleet.OperatorToken).Complete(keyed, httpcaller.IdempotencyKey, "k").AnsweredBy(),
		keyedID)
	api.Succeeds(running.ID)
	api.Succeeds(behind.ID)
	for _, unsafe := range []turn.Turn{acting, waiting, mayFallBack} {
		wantInterruptedByRestore(t, api.Get(unsafe.ID))
	}
	w.stub.WantStarts("waiting with tools", 1)
	api.Succeeds(api.Replay(turn.Replay{ID: waiting.ID}).ID)
	api.AwaitWaiting(held.ID, "paused")
	api.Resume("paused-cli")
	api.Succeeds(held.ID)
	check.Equal(t, w.streams.Get("turnpike_keys").CachedInfo().Config.MaxAge.Hours(), 1000)
	check.Equal(t, check.FilesWith(w.path("data"), "second secret"), nil)
}

func TestSessionOfARealCLIResumesAfterARestore(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	mock := w.mock()
	onHost := func(name string) []string {
		return append(w.login(name, mock, realcli.Claude, "key").Env, "TURNPIKE_WORKER_NAME="+name,
			"TURNPIKE_WORKER_BACKENDS="+realcli.Claude.Provider)
	}
	old := w.serve(onHost("a")...)
	api := w.asOperator()
	request := turn.Request{Conversation: "c", Model: modelOf(realcli.Claude), Message: "first words"}
	api.Ask(request)
	api.Pause(realcli.Claude.Provider)
	request.Message = "second words"
	waiting := api.Submit(request)
	w.exits(w.run("backup", w.path("file")), 0)
	old.stop()
	w.loseStore()

	w.restore(nil, w.path("file"))
	w.serve(onHost("b")...)
	api = w.asOperator()
	api.Resume(realcli.Claude.Provider)
	if second := api.Succeeds(waiting.ID); !second.Session.Resumed {
		t.Errorf("the session was not resumed: %s", check.Dump(second))
	}
	wantSeen(t, mock, "second words", "first words")
}

func TestMoveToAClusterRunsEveryWaitingTurnWithTheBackupUser(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.setEnv("TURNPIKE_NAMESPACE=old", "TURNPIKE_WORKER_NAME=a")
	old := w.serve()
	ask := func(env []string, conversation, message string, more ...string) {
		t.Helper()
		w.exits(w.runWith(env, append([]string{
			"agent", "--model", "serial-cli/m", "--conversation", conversation, "--message", message,
		}, more...)...), 0)
	}
	ask(nil, "c", "first BYTES:200000")
	ask(nil, "gone", "secret BYTES:200000")
	w.exits(w.run("forget", "gone"), 0)
	w.exits(w.run("pause", "serial-cli"), 0)
	ask(nil, "c", "waiting with tools", "--detach")
	old.stop()
	w.exits(w.run("backup", w.path("file")), 0)

	w.setEnv("TURNPIKE_NAMESPACE=turnpike")
	urlOf := w.leastPrivilege()
	as := func(user string) []string { return []string{"TURNPIKE_NATS_URL=" + urlOf(user)} }
	w.dispatcher(as("dispatcher")...).stop()
	w.exits(w.runWith(as("operator"), "restore", w.path("file")), 1, "deploy/nats.conf")
	restored := w.restore(as("backup"), "--stopped", w.path("file"))
	check.Equal(t, []int{restored.Finished, restored.Waiting, restored.Interrupted}, []int{2, 1, 0})
	w.dispatcher(as("dispatcher")...)
	w.worker("a", as("worker")...)
	w.exits(w.runWith(as("operator"), "resume", "serial-cli"), 0)
	w.stub.WantResumed("waiting with tools")
	w.exits(w.runWith(as("backup"), "backup", w.path("again")), 0)
	w.exits(w.runWith(as("backup"), "restore", w.path("again")), 2, "in use")
}

func TestBadFilesAreRefusedAndAFailedBackupKeepsTheOldOne(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	file := w.path("file")
	w.exits(w.run("backup", file), 2, "no store")
	w.exits(w.run("agent", "--model", "stub-cli/m", "--message", "hi"), 0)
	w.exits(w.run("backup", file), 0)
	whole := check.Value(os.ReadFile(file))
	w.exits(w.runWith([]string{"TURNPIKE_NAMESPACE=other"}, "backup", file), 1, "no store to back up")
	w.exits(w.run("backup", w.path("cwd")), 1, "not a regular file")
	check.Equal(t, check.Value(os.ReadFile(file)), whole)
	check.Equal(t, check.Value(filepath.Glob(w.path(".*partial*"))), nil)

	w.loseStore()
	flipped := slices.Clone(whole)
	flipped[len(whole)/2] ^= 1
	for index, bad := range []struct {
		content []byte
		want    string
	}{
		{flipped, "damaged"}, {whole[:len(whole)-1], "cut short"}, {nil, "cut short"},
		{[]byte("a file of some other program"), "not a Turnpike backup"},
		{bytes.Replace(whole, []byte("1\n"), []byte("2\n"), 1), "format is unknown"},
		{bytes.ReplaceAll(whole, []byte("\n"), []byte("\r\n")), "line ends"},
	} {
		w.exits(w.run("restore", check.Write(t, w.dir, fmt.Sprint("bad-", index), string(bad.content))), 2, bad.want)
	}
	if _, err := os.Stat(w.path("data")); err == nil {
		t.Error("a refused restore made the data folder")
	}
}
