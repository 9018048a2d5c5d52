package integration

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

// askingCLI is how the mock makes a real CLI call its tools.
type askingCLI struct {
	realcli.CLI
	// shell and reader are a tool's name and the key of its argument. A CLI without a reader uses cat.
	shell, reader [2]string
	// takesReason says that the CLI can tell the model why a call was denied.
	takesReason bool
}

var askingCLIs = []askingCLI{
	{realcli.Claude, [2]string{"Bash", "command"}, [2]string{"Read", "file_path"}, true},
	{realcli.Codex, [2]string{"exec_command", "cmd"}, [2]string{}, true},
	{realcli.Gemini, [2]string{"run_shell_command", "command"}, [2]string{"read_file", "file_path"}, false},
}

func (c askingCLI) run(command string) string {
	return mockapi.Tool(c.shell[0], fmt.Sprintf(`{%q: %q}`, c.shell[1], command))
}

func (c askingCLI) read(path string) string {
	if c.reader[0] == "" {
		return c.run("cat " + path)
	}
	return mockapi.Tool(c.reader[0], fmt.Sprintf(`{%q: %q}`, c.reader[1], path))
}

// askingWorld has an agent that asks about every command but those that it is given.
func askingWorld(t *testing.T, allow ...string) *world {
	t.Helper()
	w := newWorld(t)
	check.Must(t, os.Mkdir(w.path("workspace"), 0o700))
	w.config.Set("agents.defaults.workspace", w.path("workspace"))
	w.config.Set("tools.exec", object{"security": "allowlist", "ask": "on-miss", "allow": allow})
	w.setEnv(cliLease)
	return w
}

// wantFiles checks which of the workspace's files have names that start with "ran-".
func (w *world) wantFiles(want ...string) {
	w.t.Helper()
	var got []string
	for _, entry := range check.Value(os.ReadDir(w.path("workspace"))) {
		if strings.HasPrefix(entry.Name(), "ran-") {
			got = append(got, entry.Name())
		}
	}
	check.Equal(w.t, got, want)
}

func approvalStates(t turn.Turn) (states []turn.ApprovalState) {
	for _, approval := range t.Approvals {
		states = append(states, approval.State)
	}
	return states
}

func TestApprovalsHoldOnEachCLI(t *testing.T) {
	t.Parallel()
	for _, cli := range askingCLIs {
		t.Run(cli.Command, func(t *testing.T) {
			t.Parallel()
			testApprovals(t, cli)
		})
	}
}

func testApprovals(t *testing.T, cli askingCLI) {
	allow := []string{"touch ran-listed"}
	if cli.reader[0] == "" {
		allow = append(allow, "cat")
	}
	w := askingWorld(t, allow...)
	mock := w.mock()
	w.external()
	dispatcher, worker := w.dispatcher(), w.cliWorker("a", mock, cli.CLI, "key")
	api := w.asOperator()
	request := func(message string, approvals bool) turn.Request {
		return turn.Request{Conversation: "c", Model: modelOf(cli.CLI), Message: message, Approvals: approvals}
	}

	// Without the opt-in, only the list runs, and the worker's files stay unread.
	planted := check.Write(t, w.path("data-a"), "planted-token", "PLANTED-TOKEN")
	environment := fmt.Sprintf("/proc/%d/environ", worker.cmd.Process.Pid)
	note := check.Write(t, w.path("workspace"), "note.txt", "IN-THE-WORKSPACE")
	done := api.Ask(request("unasked"+cli.run("touch ran-listed")+cli.run("touch ran-listed; touch ran-off-list")+
		cli.read(note)+cli.read(planted)+cli.read(w.path("config.json5"))+cli.read(environment), false))
	w.wantFiles("ran-listed")
	told := strings.Join(wantSeen(t, mock, "unasked").ToolResults, "\n")
	leaked := regexp.MustCompile("PLANTED-TOKEN|cliBackends|TURNPIKE_HTTP_TOKEN").MatchString(told)
	if leaked || !strings.Contains(told, "IN-THE-WORKSPACE") || len(done.Approvals) > 0 {
		t.Errorf("the model was told %q in %s", told, check.Dump(done))
	}
	w.exits(w.run("show", string(done.ID)), 0, "denied\n  > touch ran-listed; touch ran-off-list", "IN-THE-WORKSPACE")

	// One call is allowed through another dispatcher than was there for its question, and the next is denied.
	id := api.Submit(request("asked"+cli.run("touch ran-allowed")+cli.run("touch ran-denied"), true)).ID
	api.AwaitApprovals(id, 1)
	dispatcher.kill()
	dispatcher = w.dispatcher()
	w.wantFiles("ran-listed")
	w.exits(w.run("approve", string(id)), 0, "allowed by default", "touch ran-allowed")
	decide := "POST /v1/turns/" + string(id) + "/approvals/" + api.AwaitApprovals(id, 1)[0].ID
	dispatcher.httpAs(testfleet.OperatorToken).Call(decide, object{"allow": false, "reason": "NOT-TODAY"}).
		Turn(http.StatusOK)
	check.Equal(t, approvalStates(api.Succeeds(id)), []turn.ApprovalState{turn.ApprovalAllowed, turn.ApprovalDenied})
	heard := slices.ContainsFunc(mock.Requests(), func(r mockapi.Request) bool { return r.Mentions("NOT-TODAY") })
	if cli.takesReason && !heard {
		t.Error("the reason did not reach the model")
	}

	// A turn that is cancelled during its first question is known to have done nothing.
	id = api.Submit(request("cancelled"+cli.run("touch ran-cancelled"), true)).ID
	api.AwaitApprovals(id, 1)
	api.Cancel(id)
	if done = api.Wait(id); done.State != turn.Cancelled || done.MayHaveActed() {
		t.Errorf("the cancelled turn is %s", check.Dump(done))
	}
	id = api.Submit(request("stopped"+cli.run("touch begun; sleep 600"), true)).ID
	check.Value(api.Client.Approve(check.Context(t), id, api.AwaitApprovals(id, 1)[0].ID))
	check.Eventually(t, "the command to begin", func() bool {
		_, err := os.Stat(w.path("workspace/begun"))
		return err == nil
	})
	api.Cancel(id)
	if done = api.Wait(id); !done.MayHaveActed() {
		t.Errorf("the turn that was cancelled during its command is %s", check.Dump(done))
	}

	// The worker dies during a question. The one that takes over is impatient.
	id = api.Submit(request("killed"+cli.run("touch ran-killed"), true)).ID
	question := api.AwaitApprovals(id, 1)[0]
	worker.kill()
	w.setEnv("TURNPIKE_APPROVAL_WAIT=200ms")
	w.cliWorker("b", mock, cli.CLI, "key")
	done = api.Wait(id)
	check.Equal(t, testfleet.Outcomes(done), "interrupted")
	check.Equal(t, approvalStates(done), []turn.ApprovalState{turn.ApprovalExpired})
	check.Mentions(t, errors.New(done.Error.Message), "what waited for an approval did not run")
	w.exits(w.run("approve", string(id), question.ID), 2, "has expired")

	done = api.Ask(request("expired"+cli.run("touch ran-expired"), true))
	check.Equal(t, approvalStates(done), []turn.ApprovalState{turn.ApprovalExpired})
	check.Equal(t, done.Attempts[0].SideEffects, false)
	if wantSeen(t, mock, "expired").Mentions("[started]: touch ran-killed") {
		t.Error("the model is told that a call had been started, which was never approved")
	}
	w.wantFiles("ran-allowed", "ran-listed")
}

func TestAnAnswerToAWorkerThatHasLostItsLeaseRunsNothing(t *testing.T) {
	t.Parallel()
	w, cli := askingWorld(t), askingCLIs[0]
	mock := w.mock()
	w.external()
	w.dispatcher()
	frozen, api := w.cliWorker("a", mock, cli.CLI, "key"), w.asOperator()
	request := turn.Request{Model: modelOf(cli.CLI), Message: "go" + cli.run("touch ran-late"), Approvals: true}
	id := api.Submit(request).ID
	question := api.AwaitApprovals(id, 1)[0]
	frozen.signal(syscall.SIGSTOP)
	if _, err := api.Client.Approve(check.Context(t), id, question.ID); err != nil {
		testfleet.WantRefusal(t, err, turn.CodeConflict, "expired") // The lease ran out even before the answer.
	}
	// The taker ends the turn, though the frozen worker still has its workspace.
	w.cliWorker("b", mock, cli.CLI, "key")
	check.Equal(t, testfleet.Outcomes(api.Wait(id)), "interrupted")
	next := api.Submit(turn.Request{Model: request.Model, Message: "next"}).ID
	api.AwaitWaiting(next, "waiting for the workspace")
	frozen.signal(syscall.SIGCONT)
	api.Succeeds(next)
	w.wantFiles()
}

func TestAgentAsksAtItsTerminal(t *testing.T) {
	t.Parallel()
	w, cli := askingWorld(t), askingCLIs[0]
	w.serve(w.login("user", w.mock(), cli.CLI, "key").Env...)
	message := "go" + cli.run("touch ran-typed") + cli.run("touch ran-refused") + cli.run("touch ran-\u202eelsewhere")
	cmd := w.command("turnpike", nil, "agent", "--model", modelOf(cli.CLI), "-m", message)
	terminal, err := pty.Start(cmd)
	check.Must(t, err)
	var shown check.Output
	go func() { _, _ = io.Copy(&shown, terminal) }()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		terminal.Close()
		if t.Failed() {
			t.Logf("the terminal shows:\n%s", shown.String())
		}
	})
	awaitShown := func(text string, times int) {
		check.Eventually(t, "the terminal to show "+text, func() bool {
			return strings.Count(shown.String(), text) >= times
		})
	}
	typeLine := func(line string) { check.Value(terminal.WriteString(line + "\n")) }

	check.Value(terminal.WriteString("typed ahead, and so no answer\nnor is this half line"))
	for index, line := range []string{"y", "Leave that alone."} {
		awaitShown("Allow this call", index+1)
		typeLine(line)
	}
	awaitShown("Allow this call", 3)
	page, err := w.asOperator().Client.List(check.Context(t), turn.Query{Asking: true})
	check.Must(t, err)
	id := string(page.Turns[0].ID)
	w.exits(w.run("status"), 0, "Waiting for an approval: 1 turn")
	w.exits(w.run("turns", "--asking"), 0, id)
	watch := w.start("watch", id)
	check.Eventually(t, "watch to show the question", func() bool {
		return strings.Count(watch.stderr.String(), "turnpike approve "+id) == 3
	})
	w.exits(w.run("deny", id, "--reason", "From afar."), 0, `  > touch ran-\u202eelsewhere`)
	awaitShown("denied by default (From afar.)", 1)
	check.Must(t, cmd.Wait())

	w.exits(watch.wait(), 0, "[tool Bash completed]", "denied by default (Leave that alone.)")
	w.exits(w.run("deny", id), 1, "no approval")
	w.wantFiles("ran-typed")
	if strings.Contains(shown.String(), "\u202e") {
		t.Error("a direction override reached the terminal")
	}
}
