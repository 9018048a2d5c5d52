package integration

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/turn"
)

func TestTextIsTheWholeAnswerAndLastMessageItsEnd(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve(w.login("user", w.mock(), realcli.Claude, "key").Env...)
	api := w.operator()
	request := turn.Request{Model: modelOf(realcli.Claude), Message: "look" + mockapi.Tool("Read", `{"file_path": "x"}`)}
	done := api.ask(request)
	for _, got := range []turn.Turn{done, api.get(done.ID)} {
		if !strings.HasPrefix(got.LastMessage, "tool said: ") || got.Text != "Let me check.\n\n"+got.LastMessage {
			t.Errorf("the turn is %s", dump(got))
		}
	}
	if request.Message = "plain"; api.ask(request).LastMessage != "" {
		t.Error("an answer of one message has a lastMessage")
	}
}

func TestNextTurnIsToldWhatAnUnfinishedOneStarted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	mock := w.mock()
	w.set("tools.exec.security", "allowlist")
	w.setEnv(cliLease)
	w.external()
	w.dispatcher()
	worker := w.cliWorker("a", mock, realcli.Claude, "key")
	api := w.operator()
	request := func(message string) turn.Request {
		return turn.Request{Conversation: "c", Model: modelOf(realcli.Claude), Message: message}
	}
	api.ask(request("fact-one"))

	failed := api.finish(request("first-job" + mockapi.FailAfterTools(mockapi.ServerError) + mockapi.Tool("Bash", `{"command": "touch one"}`)))
	if failed.State != turn.Failed || failed.Error.Class != turn.ClassInterrupted {
		t.Fatalf("the turn is %s", dump(failed))
	}
	got := api.ask(request("after a failure"))
	told := wantSeen(t, mock, "after a failure", "fact-one", "first-job").Prompt()
	if !got.Session.Resumed || !strings.Contains(told, "- Bash [completed]: touch one") {
		t.Errorf("the turn is %s, and was told %q", dump(got), told)
	}
	api.ask(request("once is enough"))
	wantSeen(t, mock, "once is enough", "first-job")

	lost := api.submit(request("second-job" + mockapi.Tool("Bash", `{"command": "sleep 100"}`)))
	watcher, err := api.Watch(lost.ID, turn.Cursor{})
	must(t, err)
	defer watcher.Close()
	for event := (turn.Event{}); event.Tool == nil; {
		event, err = watcher.Next(within(t))
		must(t, err)
	}
	worker.kill()
	w.cliWorker("b", mock, realcli.Claude, "key")
	api.ask(request("after a crash"))
	if told := wantSeen(t, mock, "after a crash", "second-job").Prompt(); !strings.Contains(told, "- Bash [started]: sleep 100") {
		t.Errorf("the model was told %q", told)
	}
}

func TestCancelledTurnIsMentionedOnlyIfItMayHaveActed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	api := w.operator()
	for provider, mentions := range map[string]int{"serial-cli": 1, "stub-cli": 0} {
		request := turn.Request{Conversation: provider, Model: provider + "/m", Message: "deploy GATE:" + provider}
		running := api.submit(request)
		w.started(request.Message, 1)
		_, err := api.Cancel(within(t), running.ID)
		must(t, err)
		request.Message = "next on " + provider
		api.ask(request)
		if prompt := w.started(request.Message, 1).Prompt; count(prompt, "deploy") != mentions || count(prompt, "was cancelled") != mentions {
			t.Errorf("%s was told %q", provider, prompt)
		}
	}
}

func TestChatGoesOnWhereAStoppedAnswerMayHaveActed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	server := w.serve()
	api := server.httpAs(operatorToken)
	api.stream(chatBody("serial-cli/m", "hi", "hello", "deploy GATE:never")).hangUp()
	server.logged("cancelled a turn whose caller hung up")
	api.complete(chatBody("serial-cli/m", "hi", "hello", "deploy GATE:never", "echo:", "what happened?")).answeredBy()
	if prompt := w.started("what happened?", 1).Prompt; count(prompt, "was cancelled") != 1 || count(prompt, "hello") != 1 {
		t.Errorf("the model was told %q", prompt)
	}
}

func TestPreludeReachesPastAGapInTheLog(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.external()
	w.dispatcher()
	w.worker("a")
	api := w.operator()
	request := turn.Request{Conversation: "c", Model: "stub-cli/m", History: []turn.Message{{Role: turn.User, Content: "the-seed"}}}
	var lost []turn.ID
	for _, request.Message = range []string{"fact-one", "lost-two", "lost-three", "fact-four", "lost-five"} {
		if id := api.ask(request).ID; strings.HasPrefix(request.Message, "lost") {
			lost = append(lost, id)
		}
		request.History = nil
	}
	for _, id := range lost {
		must(t, w.stream("turnpike_turns").Purge(within(t), natsjs.WithPurgeSubject("turnpike.turn."+string(id))))
	}
	request.Model, request.Message = "serial-cli/m", "and now"
	api.ask(request)
	prompt := w.started("and now", 1).Prompt
	if count(prompt, "the-seed") != 1 || count(prompt, "echo: fact-") != 2 || count(prompt, "was lost") != 2*len(lost) {
		t.Errorf("the model was told %q", prompt)
	}
}

// loseSessionFiles removes a session's files from under its running CLI, so that they cannot gain the next turn.
func (w *world) loseSessionFiles(worker, session string) {
	removed := 0
	must(w.t, filepath.WalkDir(w.path("data-"+worker, "processes"), func(path string, entry fs.DirEntry, _ error) error {
		if entry == nil || !entry.Type().IsRegular() || filepath.Ext(path) != ".jsonl" {
			return nil
		}
		if content, _ := os.ReadFile(path); !strings.Contains(string(content), session) {
			return nil
		}
		removed++
		return os.Remove(path)
	}))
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
		api := w.operator()
		say := func(message string) turn.Turn {
			return api.ask(turn.Request{Conversation: "c", Model: modelOf(cli), Message: message})
		}
		w.loseSessionFiles("a", say("fact-one").Session.ID)
		say("fact-two")
		if got := say("fact-three"); !got.Session.Resumed || got.Session.Warm {
			t.Errorf("the turn is %s", dump(got))
		}
		wantSeen(t, mock, "fact-three", "fact-one", "fact-two")
	})
}
