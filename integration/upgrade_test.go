package integration

import (
	"archive/zip"
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/integration/internal/httpcaller"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

var release = flag.String("release", "", "the name of the release whose store TestWriteStore adds")

const (
	storesFolder = "testdata/stores"
	// listingFile lies beside the store in an archive, and has every turn as its release listed it.
	listingFile = "turns.json"
	// century keeps anything in an archive from ageing out.
	century       = "876000h"
	forgottenText = "swordfish"
)

// These requests go into a store when it is written, and are repeated after it is opened.
var (
	keyedRequest = turn.Request{
		Conversation: "keyed", Key: "k", Model: "echo-cli/demo", Message: "keyed",
		Images: []turn.Image{testfleet.PNG(100_000)},
	}
	failedRequest = turn.Request{
		Conversation: "failed", Key: "k", Model: "stub-cli/m", Fallbacks: []string{}, Message: "failed",
	}
	chatTexts = []string{"chat-one", "echo: chat-one", "chat-two"}
)

// releaseWorld gives a world the config and the logins that a store is both written and opened with.
func (w *world) releaseWorld() *mockapi.Server {
	mock := w.mock()
	var home realcli.Home
	for _, cli := range realcli.All() {
		home = w.login("user", mock, cli, "key")
	}
	w.config.Set("agents.defaults.model", object{"primary": "stub-cli/m", "fallbacks": []string{"echo-cli/demo"}})
	w.setEnv(home.Env...)
	w.setEnv("TURNPIKE_WORKER_NAME=host", "TURNPIKE_RETENTION="+century, "TURNPIKE_MAX_WAIT="+century)
	return mock
}

// chatTurn sends a chat to the stub, and returns the turn that answered it.
func chatTurn(c httpcaller.Caller, texts []string, headers ...string) turn.Turn {
	reply := c.Call("POST /v1/chat/completions", httpcaller.ChatBody("stub-cli/m", texts...), headers...)
	reply.Text(http.StatusOK)
	return c.Get(reply.TurnID())
}

func TestStoresOfEarlierReleasesOpenWholeAndGoOn(t *testing.T) {
	t.Parallel()
	for _, archive := range check.Value(os.ReadDir(storesFolder)) {
		t.Run(archive.Name(), func(t *testing.T) {
			t.Parallel()
			openStore(t, filepath.Join(storesFolder, archive.Name()))
		})
	}
}

func openStore(t *testing.T, path string) {
	w := newWorld(t)
	mock := w.releaseWorld()
	archive := check.Value(zip.OpenReader(path))
	defer archive.Close()
	var listing []turn.Turn
	check.Must(t, json.Unmarshal(check.Value(fs.ReadFile(archive, listingFile)), &listing))
	check.Must(t, os.CopyFS(w.path("data", "store"), check.Value(fs.Sub(archive, "store"))))
	turnsOf := func(conversation string) []turn.Turn {
		return slices.DeleteFunc(slices.Clone(listing), func(old turn.Turn) bool {
			return old.Conversation != conversation
		})
	}
	read := w.printedTurns(w.exits(w.run("turns", "--json", "--limit", "0"), 0))
	if len(read) != len(listing) {
		t.Errorf("the command lists %d turns of %d", len(read), len(listing))
	}
	web := w.serve().httpAs(testfleet.OperatorToken)
	api := w.asOperator()

	forgotten := turn.NewConversationID(turn.Operator, "private")
	api.Succeeds(forgotten.Turn("k"))
	check.Eventually(t, "the forgotten text to go", func() bool {
		return len(check.FilesWith(w.path("data"), forgottenText)) == 0
	})
	for _, old := range listing {
		if old.ID.Conversation() == forgotten {
			continue
		}
		got := api.Get(old.ID)
		got.Waiting, old.Waiting = "", ""
		if old.State == turn.Succeeded {
			old.StopReason = cmp.Or(old.StopReason, turn.StopEnd) // The first release gave none.
		}
		if string(check.Value(json.Marshal(got))) != string(check.Value(json.Marshal(old))) {
			t.Errorf("the turn was %s\nand is %s", check.Dump(old), check.Dump(got))
		}
	}

	for _, cli := range realcli.All() {
		message := "fact-three for " + cli.Command
		got := api.Ask(turn.Request{Conversation: cli.Command, Model: modelOf(cli), Message: message})
		if !got.Session.Resumed || got.Session.ID != turnsOf(cli.Command)[0].Session.ID {
			t.Errorf("%s did not resume its session: %s", cli.Command, check.Dump(got))
		}
		seen := wantSeen(t, mock, message, "fact-one", "fact-two")
		if len(seen.UserTexts) != 3 {
			t.Errorf("the model of %s got %q", cli.Command, seen.UserTexts)
		}
	}
	api.Ask(turn.Request{Conversation: realcli.Claude.Command, Model: "stub-cli/m", Message: "told"})
	w.stub.WantNewSession("told", "fact-one", "fact-three")

	repeated := chatTurn(web, chatTexts, "Idempotency-Key", "k")
	extended := chatTurn(web, append(slices.Clone(chatTexts), repeated.Text, "chat-three"))
	w.stub.WantResumed("chat-three")
	if len(turnsOf(extended.Conversation)) != 2 || len(w.stub.Steps("start", "chat-two")) > 0 {
		t.Errorf("the chat's key or conversation was lost: %s", check.Dump(extended))
	}
	for _, request := range []turn.Request{keyedRequest, failedRequest} {
		got := api.Submit(request)
		if !got.CreatedAt.Equal(turnsOf(request.Conversation)[0].CreatedAt) {
			t.Errorf("a repeated key gave %s", check.Dump(got))
		}
	}

	w.stub.Break("stub-cli", "something broke")
	again := api.Wait(api.Replay(turn.Replay{ID: failedRequest.ID(turn.Operator)}).ID)
	if again.State != turn.Failed {
		t.Fatalf("a turn without fallbacks was replayed as %s", check.Dump(again))
	}
	w.stub.Break("stub-cli", "")
	api.Succeeds(api.Replay(turn.Replay{ID: again.ID}).ID)

	runs := w.stub.Steps("start", "waiting")
	if len(runs) > 0 {
		t.Errorf("the paused lane ran %s", check.Dump(runs))
	}
	api.Resume("serial-cli")
	for _, waiting := range turnsOf("waiting") {
		api.Succeeds(waiting.ID)
	}
	first, second := w.stub.Started("waiting", 1), w.stub.Started("waiting", 2)
	if first.Line != "waiting-one" || !second.Resumed {
		t.Errorf("the waiting turns ran as %s and %s", check.Dump(first), check.Dump(second))
	}
}

// TestWriteStore adds the store of a release to those above. docs/storage.md has the command.
func TestWriteStore(t *testing.T) {
	if *release == "" || *releasePrograms == "" {
		t.Skip("it runs only with -release and -release-programs")
	}
	// The CLIs write their folders into their sessions, and an archive must tell nothing of this machine.
	w, neutral := newWorld(t), "/tmp/turnpike-release"
	check.Must(t, os.Mkdir(neutral, 0o700))
	t.Cleanup(func() { _ = os.RemoveAll(neutral) })
	w.dir = neutral
	check.Must(t, os.Mkdir(w.path("cwd"), 0o700))
	w.setEnv("TURNPIKE_CONFIG="+w.path("config.json5"), "TURNPIKE_DATA_DIR="+w.path("data"))
	w.releaseWorld()
	w.programs = givenPrograms(t)
	serve := w.serve()
	api, web := w.asOperator(), serve.httpAs(testfleet.OperatorToken)

	for _, cli := range realcli.All() {
		for _, message := range []string{"fact-one", "fact-two"} {
			api.Ask(turn.Request{Conversation: cli.Command, Model: modelOf(cli), Message: message})
		}
	}
	chatTurn(web, chatTexts[:1])
	chatTurn(web, chatTexts, "Idempotency-Key", "k")
	api.Ask(keyedRequest)
	w.stub.Break("stub-cli", "something broke")
	failed := api.Finish(failedRequest)
	if failed.State != turn.Failed {
		t.Fatalf("the turn is %s", check.Dump(failed))
	}
	w.stub.Break("stub-cli", "")
	api.Pause("serial-cli")
	for _, message := range []string{"waiting-one", "waiting-two"} {
		api.Submit(turn.Request{Conversation: "waiting", Model: "serial-cli/m", Message: message})
	}
	// This conversation has a prelude, on which the forget of release 2430ae1 sticks.
	for _, model := range []string{modelOf(realcli.Claude), "stub-cli/m"} {
		api.Ask(turn.Request{Conversation: "private", Model: model, Message: forgottenText})
	}
	forget := check.Value(api.Client.ForgetWithKey(check.Context(t), "private", "k"))
	check.Eventually(t, "the forget to end or stick", func() bool {
		return api.Get(forget.ID).State.Finished() || strings.Contains(serve.stderr.String(), "delete not permitted")
	})
	listing := check.Value(api.Client.List(check.Context(t), turn.Query{})).Turns
	serve.stop()

	check.Must(t, os.Mkdir(w.path("archive"), 0o700))
	check.Must(t, os.Rename(w.path("data", "store"), w.path("archive", "store")))
	check.Must(t, os.WriteFile(w.path("archive", listingFile), check.Value(json.Marshal(listing)), 0o600))
	file := check.Value(os.Create(filepath.Join(storesFolder, *release+".zip")))
	archive := zip.NewWriter(file)
	check.Must(t, errors.Join(archive.AddFS(os.DirFS(w.path("archive"))), archive.Close(), file.Close()))
}
