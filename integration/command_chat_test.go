package integration

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

const chatPrompt, ctrlC, ctrlD = "> ", "\x03", "\x04"

// sentTurn is a line of `export --json`.
type sentTurn struct {
	turn.Turn
	Request turn.Request `json:"request"`
}

func (w *world) exported(conversation string) []sentTurn {
	w.t.Helper()
	return printedLines[sentTurn](w, w.exits(w.run("export", conversation, "--json"), 0))
}

func TestChatEditsLinesAndOutlivesCtrlCAndFailures(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	check.Must(t, os.WriteFile(w.path("cwd", "notes.txt"), []byte("noted"), 0o600))
	chat := w.startAtTerminal("chat", "--conversation", "c", "--thinking", "high", "--file", "notes.txt")
	chat.shows("no model is given", "echo-cli/demo", chatPrompt)
	chat.types("/model nonsense\r").shows("neither provider/model nor an alias", chatPrompt)
	chat.types("/model stub-cli/m\r/think low\r").shows("Thinking level set to low", chatPrompt)
	chat.types("dropped"+ctrlC+"wrld\x1b[D\x1b[D\x1b[Do\x01hello \r").shows("echo: ", "\x1b[?2004h"+chatPrompt)
	chat.types("\x1b[A again\r").shows("echo: hello world again", chatPrompt)

	chat.types("GATE:never\r").shows("echo: ").types(ctrlC).shows("The turn was cancelled.", chatPrompt)
	chat.types("FAIL:it_broke\r").shows("The turn failed", "it broke", chatPrompt)
	chat.types("/think hard\r").shows("is not one of", chatPrompt)

	// What is pasted during an answer waits, whole, for the prompt.
	chat.types("GATE:go\r").shows("echo: ")
	chat.types("\x1b[200~first\r\n\tviệt \ufffd\r\x1b[31mred\x1b[201~")
	w.stub.Open("go")
	chat.shows(chatPrompt, "first↵⇥việt").types("!\r").shows(`echo: \u001b[31mred!`, chatPrompt)
	long := strings.Repeat("long ", 2000) + "line"
	chat.types(long+"\r").shows("echo: ", chatPrompt)

	chat.signal(syscall.SIGTSTP)
	check.Eventually(t, "the suspended chat to restore the terminal", chat.isRestored)
	check.Eventually(t, "the chat to take the terminal back", func() bool {
		chat.signal(syscall.SIGCONT)
		return !chat.isRestored()
	})
	chat.types("/new\r").shows("Conversation reset.").types("/model echo-cli/demo\rblank\r" + ctrlD)
	chat.shows("[echo-cli/demo on ", "Continue with: turnpike chat --model echo-cli/demo --conversation c").ends(0)
	if strings.Contains(chat.stdout.String(), "\x1b[31m") {
		t.Error("an escape code of the text reached the terminal")
	}

	var messages []string
	for index, sent := range w.exported("c") {
		messages = append(messages, sent.Request.Message)
		check.Equal(t, len(sent.Request.Files) > 0, index == 1)
		check.Equal(t, sent.Request.Think, "")
	}
	check.Equal(t, messages, []string{
		"/think low", "hello world", "hello world again", "GATE:never", "FAIL:it_broke", "GATE:go",
		"first\n\tviệt \ufffd\n\x1b[31mred!", long, "/new", "blank",
	})
}

func TestChatRestoresTheTerminalWhenItIsEnded(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	owner := w.startAtTerminal("chat", "--model", "stub-cli/m", "first", "words").shows("echo: first words", chatPrompt)
	guest := w.startAtTerminal("chat", "--continue", "GATE:never").shows("[continuing ", "echo: ")
	guest.signal(syscall.SIGTERM)
	guest.shows("The turn was cancelled.").ends(1)

	guest = w.startAtTerminal("chat", "--continue").shows(chatPrompt)
	guest.signal(syscall.SIGHUP)
	guest.ends(1)

	guest = w.startAtTerminal("chat", "--continue").shows(chatPrompt)
	owner.kill()
	guest.types("anyone?\r").shows("has gone").ends(1)
}

func TestChatAsksAboutApprovalsAndKeepsItsCLIWarm(t *testing.T) {
	t.Parallel()
	w, cli := askingWorld(t), askingCLIs[0]
	w.setEnv(w.login("user", w.mock(), cli.CLI, "key").Env...)
	chat := w.startAtTerminal("chat", "--model", modelOf(cli.CLI), "--conversation", "c").shows(chatPrompt)
	chat.types("go" + cli.run("touch ran-allowed") + cli.run("touch ran-refused") + "\ry\r")
	chat.shows("Allow this call").types("y\r").shows("Allow this call").types("Not that.\r")
	chat.shows("(Not that.)", "\x1b[?2004h"+chatPrompt)
	chat.types("go"+cli.run("touch ran-interrupted")+"\r").shows("touch ran-interrupted", "Allow this call")
	chat.types(ctrlC).shows("The turn was cancelled.", chatPrompt)
	chat.types("one\rtwo\r/compact\r/exit\r").shows("Compacted the conversation.").ends(0)

	w.wantFiles("ran-allowed")
	sent := w.exported("c")
	two := sent[slices.IndexFunc(sent, func(one sentTurn) bool { return one.Request.Message == "two" })]
	check.Equal(t, two.Session.Warm, true)
}

func TestChatTakesEachLineOfAPipeAsAMessage(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	pipe := func(input string, args ...string) result {
		cmd := w.command("turnpike", nil, append([]string{"chat"}, args...)...)
		cmd.Stdin = strings.NewReader(input)
		return w.launch("chat", cmd).wait()
	}
	w.exits(pipe("hi\n"), 2, "Usable now")
	w.answers(pipe("\ufeffone\r\n\r\n/help\r\ntwo", "--model", "stub-cli/m"), "echo: one\necho: two\n")
	failed := w.exits(pipe("FAIL:it_broke\n\xff\nthree\n", "--model", "stub-cli/m", "--json"), 1, "not valid UTF-8")
	turns := w.printedTurns(failed)
	check.Equal(t, []turn.State{turns[0].State, turns[1].State}, []turn.State{turn.Failed, turn.Succeeded})
}

func TestAgentContinuesTheLatestConversationWithItsChoices(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.Set("agents.list", []object{{"id": "main"}, {"id": "poet"}, {"id": "other", "model": "serial-cli/m"}})
	w.exits(w.run("agent", "--continue", "hi"), 2, "no conversation to continue")
	w.serve()
	w.exits(w.run("agent", "-m", "one", "two"), 2, "second message")
	for _, flag := range []string{"--schema", "--tools", "--fork"} {
		w.exits(w.run("agent", "--model", "stub-cli/m", flag, "", "hi"), 2, flag+": is empty")
	}
	w.exits(w.run("agent", "--model", "stub-cli/m", "--system", "Be brief.", "--thinking", "low", "hi"), 0,
		"--thinking low --system 'Be brief.' -m")
	w.answers(w.run("agent", "--model", "stub-cli/m", "--conversation", "c", "--agent", "poet",
		"--system", "Rhyme.", "--channel", "mail", "--no-fallback", "--", "two", "words,", "--too"),
		"echo: two words, --too")
	w.exits(w.run("agent", "--continue", "--account", "bot", "hi"), 2, "no conversation to continue")
	w.exits(w.run("agent", "--conversation", "c", "/think low"), 0)
	w.asAccount("bot").Finish(turn.Request{Model: "stub-cli/m", Message: "another account's"})
	w.asOperator().Finish(turn.Request{Model: "stub-cli/m", Message: "a title", Stateless: true})

	w.exits(w.run("agent", "-c", "again"), 0, "[continuing c]", "echo: again")
	w.exits(w.run("agent", "-c", "--agent", "other", "elsewhere"), 0, "[serial-cli/m on ")
	again := w.exported("c")[2].Request
	check.Equal(t, []string{again.Model, again.Agent, again.System, again.Channel},
		[]string{"stub-cli/m", "poet", "Rhyme.", "mail"})
	check.Equal(t, again.Fallbacks, []string{})
	check.Equal(t, w.stub.Started("again", 1).Resumed, true)
}
