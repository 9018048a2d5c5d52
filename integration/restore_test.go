package integration

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

// The old worker's claim and the new worker's have the same sequence, each in its own history.
func TestOldWorkerCannotWriteIntoARestoredHistory(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.setEnv(longLease)
	node := w.external()
	network := newLink(t, false, node)
	dispatcher := w.dispatcher()
	api := w.asOperator()
	id := api.Submit(stubTurn("c", "contested GATE:go")).ID
	w.exits(w.run("backup", w.path("file")), 0)
	old := w.worker("old", network.env())
	w.stub.Started("contested", 1)
	network.stall(true)
	dispatcher.kill()
	node.kill()
	check.Must(t, os.RemoveAll(w.path("nats")))
	node.start()
	w.restore(nil, w.path("file"))
	w.dispatcher()
	w.worker("new")
	newRun := w.stub.Started("contested", 2)
	check.Must(t, syscall.Kill(newRun.PID, syscall.SIGSTOP))
	network.stall(false)
	old.logged("reconnected to NATS")
	w.stub.Open("go")
	check.Eventually(t, "the old worker to deal with its result", func() bool {
		return strings.Contains(old.stderr.String(), "does not count") || api.Get(id).State.Finished()
	})
	check.Must(t, syscall.Kill(newRun.PID, syscall.SIGCONT))
	check.Equal(t, api.Succeeds(id).Worker, "new")
}

func TestServiceNamesAnUnfinishedRestoreAndListsRestoredTurnsByTheirOwnTime(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.exits(w.run("agent", "--model", "stub-cli/m", "--message", "before"), 0)
	since := time.Now()
	w.exits(w.run("backup", w.path("file")), 0)
	w.external()
	_, err := w.streams.JetStream().CreateStream(check.Context(t), natsjs.StreamConfig{
		Name: "turnpike_restores", Subjects: []string{"turnpike.beat.restore.unfinished"},
	})
	check.Must(t, err)
	w.exits(w.run("serve"), 2, "run `turnpike restore` again")
	w.restore(nil, w.path("file"))
	w.serve()
	api := w.asOperator()
	check.Equal(t, api.Previews(turn.Query{}), []string{"before"})
	check.Equal(t, api.Previews(turn.Query{Since: since}), nil)
}
