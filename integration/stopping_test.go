package integration

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/turnpike/turnpike/integration/internal/httpcaller"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestALoneServeThatDrainsTellsCallersWhoseTurnsCannotRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	serve := w.serve()
	api := serve.httpAs(testfleet.OperatorToken)
	request := turn.Request{Model: "serial-cli/m", Key: "running", Message: "running GATE:go"}
	running := api.Submit(request)
	w.stub.Started("running", 1)
	following := api.Watch(running.ID)
	waiting := api.Submit(turn.Request{Model: "serial-cli/m", Message: "waiting"})
	stranded := api.Watch(waiting.ID)
	chat := make(chan httpcaller.Reply, 1)
	go func() { chat <- api.Complete(httpcaller.ChatBody("serial-cli/m", "early chat")) }()
	check.Eventually(t, "the chat to be stored", func() bool { return len(api.Listed("")) == 3 })

	serve.signal(syscall.SIGTERM)
	serve.awaitReadyz(http.StatusServiceUnavailable, "stopping")
	(<-chat).Refused(http.StatusServiceUnavailable, "is stored")
	check.Equal(t, strings.Contains(string(check.Value(io.ReadAll(stranded.Body))), "event: error"), true)
	api.Complete(httpcaller.ChatBody("stub-cli/m", "late chat")).Refused(http.StatusServiceUnavailable, "stopping")
	api.Call("POST /v1/turns?wait=true", stubTurn("c", "late")).Refused(http.StatusServiceUnavailable, "stopping")
	check.Equal(t, len(api.Listed("")), 3)

	w.stub.Open("go")
	_, done := following.Deltas(func(string) bool { return false })
	check.Equal(t, done.Turn.State, turn.Succeeded)
	w.exits(serve.wait(), 0)
	check.Equal(t, w.serve().httpAs(testfleet.OperatorToken).Wait(waiting.ID).State, turn.Succeeded)
}

func TestADrainingServeAnswersThroughAnotherWorker(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	serve := w.serve()
	api := serve.httpAs(testfleet.OperatorToken)
	api.Submit(stubTurn("long", "running GATE:go"))
	w.stub.Started("running", 1)
	w.worker("other")
	serve.signal(syscall.SIGTERM)
	serve.awaitReadyz(http.StatusServiceUnavailable, "stopping")
	check.Equal(t, api.Finish(stubTurn("c", "late SLEEP:400")).State, turn.Succeeded)
}

// A SIGSEGV from outside takes the Go runtime down the same path as a panic.
func TestUnderEachUnitACrashDoesNotLookLikeABadSetting(t *testing.T) {
	t.Parallel()
	units := check.Value(filepath.Glob("../deploy/*.service"))
	check.Equal(t, len(units), 3)
	for _, unit := range units {
		text := string(check.Value(os.ReadFile(unit)))
		check.Equal(t, strings.Contains(text, "\nLimitCORE=0\n"), true)
		var env []string
		for _, match := range regexp.MustCompile(`(?m)^Environment=(.*)$`).FindAllStringSubmatch(text, -1) {
			env = append(env, match[1])
		}
		w := newWorld(t)
		cmd := w.command("dispatcher", env)
		cmd.Args = []string{"sh", "-c", `ulimit -c 0; exec "$0"`, cmd.Path}
		cmd.Path = check.Value(exec.LookPath("sh"))
		crashing := w.launch("dispatcher", cmd).awaitDispatcher()
		crashing.signal(syscall.SIGSEGV)
		crashing.wait()
		status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus)
		check.Equal(t, status.Signal(), syscall.SIGABRT)
	}
}
