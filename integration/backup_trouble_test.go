package integration

import (
	"bytes"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

func TestBackupOfADamagedStoreFailsAndKeepsTheGoodFile(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	serve := w.serve()
	for _, message := range []string{"first", "to be damaged", "last"} {
		w.asOperator().Ask(inConversation("c", message))
	}
	serve.stop()
	file := w.path("file")
	w.exits(w.run("backup", file), 0)
	good := check.Value(os.ReadFile(file))

	path := filepath.Join(streamFolder(w.path("data", "store"), logStream), "msgs", "1.blk")
	block := check.Value(os.ReadFile(path))
	block[bytes.LastIndex(block, []byte("to be damaged"))] ^= 0x10
	check.Must(t, os.WriteFile(path, block, 0o600))
	w.exits(w.run("backup", file), 1, "the store is damaged", file+".damaged")
	check.Equal(t, check.Value(os.ReadFile(file)), good)

	w.loseStore()
	w.restore(nil, file+".damaged")
	check.Equal(t, strings.Contains(w.run("status").stdout, damageWarning), true)
}

func TestRestoreOntoADiskThatIsTooSmallSaysSo(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	serve := w.serve()
	for range 6 {
		w.asOperator().Ask(inConversation(rand.Text(), "large BYTES:2500000"))
	}
	serve.stop()
	w.exits(w.run("backup", w.path("file")), 0)
	w.loseStore()
	disk := w.mountSmallDisk("data")
	disk.fill()
	ballast := filepath.Join(disk.folder, "ballast")
	check.Must(t, os.Truncate(ballast, check.Value(os.Stat(ballast)).Size()-11<<20))
	w.exits(w.run("restore", w.path("file")), 1, "free some space")
	disk.free()
	w.restore(nil, w.path("file"))
}

func TestEmbeddedServerWaitsForTheWorkersThatStopWithIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	dispatcher, worker := w.dispatcher(), w.worker("a")
	id := w.asOperator().Submit(turn.Request{Model: "serial-cli/m", Message: "acts GATE:go"}).ID
	w.stub.Started("acts", 1)
	worker.signal(syscall.SIGTERM)
	check.Eventually(t, "the drain", func() bool { return w.asOperator().Status().Workers[0].Draining })
	dispatcher.signal(syscall.SIGTERM)
	dispatcher.logged("waiting for the workers that are stopping")
	w.stub.Open("go")
	w.exits(worker.wait(), 0)
	w.exits(dispatcher.wait(), 0)
	w.exits(w.run("backup", w.path("file")), 0)
	w.loseStore()
	w.restore(nil, "--stopped", w.path("file"))
	w.dispatcher()
	w.asOperator().Succeeds(id)
}
