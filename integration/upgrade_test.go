package integration

import (
	"archive/zip"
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

	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/turn"
)

var (
	release         = flag.String("release", "", "the name of the release whose store TestWriteStore adds")
	releasePrograms = flag.String("release-programs", "", "the folder with that release's built programs")
)

const (
	storesFolder = "testdata/stores"
	// listingFile lies beside the store in an archive, and has every turn as its release listed it.
	listingFile = "turns.json"
	// century keeps anything in an archive from ageing out.
	century       = "876000h"
	forgottenText = "swordfish"
)

// What a store is written with, and what is repeated once it is opened.
var (
	keyedRequest = turn.Request{
		Conversation: "keyed", Key: "k", Model: "echo-cli/demo", Message: "keyed", Images: []turn.Image{png(100_000)},
	}
	failedRequest = turn.Request{
		Conversation: "failed", Key: "k", Model: "stub-cli/m", Fallbacks: []string{}, Message: "failed",
	}
	chatTexts = []string{"chat-one", "echo: chat-one", "chat-two"}
)

// releaseWorld sets a world up alike for writing a store and for opening it.
func (w *world) releaseWorld() *mockapi.Server {
	mock := w.mock()
	var home realcli.Home
	for _, cli := range realcli.All() {
		home = w.login("user", mock, cli, "key")
	}
	w.set("agents.defaults.model", object{"primary": "stub-cli/m", "fallbacks": []string{"echo-cli/demo"}})
	w.setEnv(home.Env...)
	w.setEnv("TURNPIKE_WORKER_NAME=host", "TURNPIKE_RETENTION="+century, "TURNPIKE_MAX_WAIT="+century)
	return mock
}

func (c httpCaller) chatTurn(texts []string, headers ...string) turn.Turn {
	c.t.Helper()
	reply := c.call("POST /v1/chat/completions", chatBody("stub-cli/m", texts...), headers...)
	reply.text(http.StatusOK)
	return c.get(turn.ID(reply.Header.Get("X-Request-Id")))
}

func TestStoresOfEarlierReleasesOpenWholeAndGoOn(t *testing.T) {
	t.Parallel()
	for _, archive := range value(os.ReadDir(storesFolder)) {
		t.Run(archive.Name(), func(t *testing.T) {
			t.Parallel()
			openStore(t, filepath.Join(storesFolder, archive.Name()))
		})
	}
}

func openStore(t *testing.T, path string) {
	w := newWorld(t)
	mock := w.releaseWorld()
	archive := value(zip.OpenReader(path))
	defer archive.Close()
	var listing []turn.Turn
	must(t, json.Unmarshal(value(fs.ReadFile(archive, listingFile)), &listing))
	must(t, os.CopyFS(w.path("data", "store"), value(fs.Sub(archive, "store"))))
	turnsOf := func(conversation string) []turn.Turn {
		return slices.DeleteFunc(slices.Clone(listing), func(old turn.Turn) bool { return old.Conversation != conversation })
	}
	if read := w.printedTurns(w.exits(w.run("turns", "--json", "--limit", "0"), 0)); len(read) != len(listing) {
		t.Errorf("the command lists %d turns of %d", len(read), len(listing))
	}
	web := w.serve().httpAs(operatorToken)
	api := w.operator()

	forgotten := turn.NewConversationID(turn.Operator, "private")
	api.succeeds(forgotten.Turn("k"))
	eventually(t, "the forgotten text to go", func() bool { return len(filesWith(w.path("data"), forgottenText)) == 0 })
	for _, old := range listing {
		if old.ID.Conversation() == forgotten {
			continue
		}
		got := api.get(old.ID)
		got.Waiting, old.Waiting = "", ""
		if string(value(json.Marshal(got))) != string(value(json.Marshal(old))) {
			t.Errorf("the turn was %s\nand is %s", dump(old), dump(got))
		}
	}

	for _, cli := range realcli.All() {
		message := "fact-three for " + cli.Command
		got := api.ask(turn.Request{Conversation: cli.Command, Model: modelOf(cli), Message: message})
		if !got.Session.Resumed || got.Session.ID != turnsOf(cli.Command)[0].Session.ID {
			t.Errorf("%s did not resume its session: %s", cli.Command, dump(got))
		}
		if seen := wantSeen(t, mock, message, "fact-one", "fact-two"); len(seen.UserTexts) != 3 {
			t.Errorf("the model of %s got %q", cli.Command, seen.UserTexts)
		}
	}
	api.ask(turn.Request{Conversation: realcli.Claude.Command, Model: "stub-cli/m", Message: "told"})
	w.seeds("told", "fact-one", "fact-three")

	repeated := web.chatTurn(chatTexts, "Idempotency-Key", "k")
	extended := web.chatTurn(append(slices.Clone(chatTexts), repeated.Text, "chat-three"))
	if w.extends("chat-three"); len(turnsOf(extended.Conversation)) != 2 || len(w.steps("start", "chat-two")) > 0 {
		t.Errorf("the chat's key or conversation was lost: %s", dump(extended))
	}
	for _, request := range []turn.Request{keyedRequest, failedRequest} {
		if got := api.submit(request); !got.CreatedAt.Equal(turnsOf(request.Conversation)[0].CreatedAt) {
			t.Errorf("a repeated key gave %s", dump(got))
		}
	}

	must(t, w.stub.Break("stub-cli", "something broke"))
	again := api.wait(value(api.Replay(within(t), turn.Replay{ID: failedRequest.ID(turn.Operator)})).Turn.ID)
	if again.State != turn.Failed {
		t.Fatalf("a turn without fallbacks was replayed as %s", dump(again))
	}
	must(t, w.stub.Break("stub-cli", ""))
	api.succeeds(value(api.Replay(within(t), turn.Replay{ID: again.ID})).Turn.ID)

	if runs := w.steps("start", "waiting"); len(runs) > 0 {
		t.Errorf("the paused lane ran %s", dump(runs))
	}
	value(api.Resume(within(t), "serial-cli"))
	for _, waiting := range turnsOf("waiting") {
		api.succeeds(waiting.ID)
	}
	if first, second := w.started("waiting", 1), w.started("waiting", 2); first.Line != "waiting-one" || !second.Resumed {
		t.Errorf("the waiting turns ran as %s and %s", dump(first), dump(second))
	}
}

// TestWriteStore adds the store of a release to those above. docs/storage.md has the command.
func TestWriteStore(t *testing.T) {
	if *release == "" || *releasePrograms == "" {
		t.Skip("it runs only with -release and -release-programs")
	}
	// The CLIs write their folders into their sessions, and an archive must tell nothing of this machine.
	w, neutral := newWorld(t), "/tmp/turnpike-release"
	must(t, os.Mkdir(neutral, 0o700))
	t.Cleanup(func() { _ = os.RemoveAll(neutral) })
	w.dir = neutral
	must(t, os.Mkdir(w.path("cwd"), 0o700))
	w.setEnv("TURNPIKE_CONFIG="+w.path("config.json5"), "TURNPIKE_DATA_DIR="+w.path("data"))
	w.releaseWorld()
	cmd := w.command("turnpike", nil, "serve")
	cmd.Path = value(filepath.Abs(filepath.Join(*releasePrograms, "turnpike")))
	serve := w.launch("serve", cmd).awaitDispatcher()
	api, web := w.operator(), serve.httpAs(operatorToken)

	for _, cli := range realcli.All() {
		for _, message := range []string{"fact-one", "fact-two"} {
			api.ask(turn.Request{Conversation: cli.Command, Model: modelOf(cli), Message: message})
		}
	}
	web.chatTurn(chatTexts[:1])
	web.chatTurn(chatTexts, "Idempotency-Key", "k")
	api.ask(keyedRequest)
	must(t, w.stub.Break("stub-cli", "something broke"))
	if failed := api.finish(failedRequest); failed.State != turn.Failed {
		t.Fatalf("the turn is %s", dump(failed))
	}
	must(t, w.stub.Break("stub-cli", ""))
	value(api.Pause(within(t), "serial-cli"))
	for _, message := range []string{"waiting-one", "waiting-two"} {
		api.submit(turn.Request{Conversation: "waiting", Model: "serial-cli/m", Message: message})
	}
	// This conversation has a prelude, on which the forget of release 2430ae1 sticks.
	for _, model := range []string{modelOf(realcli.Claude), "stub-cli/m"} {
		api.ask(turn.Request{Conversation: "private", Model: model, Message: forgottenText})
	}
	forget := value(api.ForgetWithKey(within(t), "private", "k"))
	eventually(t, "the forget to end or stick", func() bool {
		return api.get(forget.ID).State.Finished() || strings.Contains(serve.stderr.String(), "delete not permitted")
	})
	listing := value(api.List(within(t), turn.Query{})).Turns
	serve.stop()

	must(t, os.Mkdir(w.path("archive"), 0o700))
	must(t, os.Rename(w.path("data", "store"), w.path("archive", "store")))
	must(t, os.WriteFile(w.path("archive", listingFile), value(json.Marshal(listing)), 0o600))
	file := value(os.Create(filepath.Join(storesFolder, *release+".zip")))
	archive := zip.NewWriter(file)
	must(t, errors.Join(archive.AddFS(os.DirFS(w.path("archive"))), archive.Close(), file.Close()))
}
