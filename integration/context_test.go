package integration

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/turn"
)

func TestTextIsTheWholeAnswerAndLastMessageItsEnd(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve(w.login("user", w.mock(), realcli.Claude, "key").Env...)
	api := w.asOperator()
	request := turn.Request{
		Model: modelOf(realcli.Claude), Message: "look" + mockapi.Tool("Read", `{"file_path": "x"}`),
	}
	done := api.Ask(request)
	for _, got := range []turn.Turn{done, api.Get(done.ID)} {
		if !strings.HasPrefix(got.LastMessage, "tool said: ") || got.Text != "Let me check.\n\n"+got.LastMessage {
			t.Errorf("the turn is %s", check.Dump(got))
		}
	}
	request.Message = "plain"
	if api.Ask(request).LastMessage != "" {
		t.Error("an answer of one message has a lastMessage")
	}
}

func TestNextTurnIsToldWhatAnUnfinishedOneStarted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	mock := w.mock()
	w.config.Set("tools.exec.security", "allowlist")
	w.setEnv(cliLease)
	w.external()
	w.dispatcher()
	worker := w.cliWorker("a", mock, realcli.Claude, "key")
	api := w.asOperator()
	request := func(message string) turn.Request {
		return turn.Request{Conversation: "c", Model: modelOf(realcli.Claude), Message: message}
	}
	api.Ask(request("fact-one"))

	failed := api.Finish(request("first-job" + mockapi.FailAfterTools(mockapi.ServerError) +
		mockapi.Tool("Bash", `{"command": "touch one"}`)))
	if failed.State != turn.Failed || failed.Error.Class != turn.ClassInterrupted {
		t.Fatalf("the turn is %s", check.Dump(failed))
	}
	got := api.Ask(request("after a failure"))
	told := wantSeen(t, mock, "after a failure", "fact-one", "first-job").Prompt()
	if !got.Session.Resumed || !strings.Contains(told, "- Bash [completed]: touch one") {
		t.Errorf("the turn is %s, and was told %q", check.Dump(got), told)
	}
	api.Ask(request("once is enough"))
	wantSeen(t, mock, "once is enough", "first-job")

	lost := api.Submit(request("second-job" + mockapi.Tool("Bash", `{"command": "sleep 100"}`)))
	watcher, err := api.Client.Watch(lost.ID, turn.Cursor{})
	check.Must(t, err)
	defer watcher.Close()
	for event := (turn.Event{}); event.Tool == nil; {
		event, err = watcher.Next(check.Context(t))
		check.Must(t, err)
	}
	worker.kill()
	w.cliWorker("b", mock, realcli.Claude, "key")
	api.Ask(request("after a crash"))
	told = wantSeen(t, mock, "after a crash", "second-job").Prompt()
	if !strings.Contains(told, "- Bash [started]: sleep 100") {
		t.Errorf("the model was told %q", told)
	}
}

// loseSessionFiles removes a session's files from under its running CLI, so that they cannot gain the next turn.
func (w *world) loseSessionFiles(worker, session string) {
	removed := 0
	remove := func(path string, entry fs.DirEntry, _ error) error {
		if entry == nil || !entry.Type().IsRegular() || filepath.Ext(path) != ".jsonl" {
			return nil
		}
		content, _ := os.ReadFile(path)
		if !strings.Contains(string(content), session) {
			return nil
		}
		removed++
		return os.Remove(path)
	}
	check.Must(w.t, filepath.WalkDir(w.path("data-"+worker, "processes"), remove))
	if removed == 0 {
		w.t.Fatal("the worker has no file of session", session)
	}
}

func TestTurnThatASessionFileMissedIsAnsweredAndNotForgotten(t *testing.T) {
	forEachCLI(t, func(t *testing.T, cli realcli.CLI) {
		w := newWorld(t)
		mock := w.mock()
		w.setEnv(cliLease)
		w.external()
		w.dispatcher()
		w.cliWorker("a", mock, cli, "key")
		api := w.asOperator()
		say := func(message string) turn.Turn {
			return api.Ask(turn.Request{Conversation: "c", Model: modelOf(cli), Message: message})
		}
		w.loseSessionFiles("a", say("fact-one").Session.ID)
		say("fact-two")
		got := say("fact-three")
		if !got.Session.Resumed || got.Session.Warm {
			t.Errorf("the turn is %s", check.Dump(got))
		}
		wantSeen(t, mock, "fact-three", "fact-one", "fact-two")
	})
}
