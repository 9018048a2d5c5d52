package integration

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

// tmpfs is the right to mount a small file system.
const tmpfs check.Tool = "tmpfs"

// smallDisk is a file system that a test can fill.
type smallDisk struct {
	t      testing.TB
	folder string
}

// smallDiskMB is a little more than what a dispatcher keeps free.
const smallDiskMB = 280

func (w *world) mountSmallDisk(names ...string) smallDisk {
	w.t.Helper()
	return w.mountDisk(smallDiskMB, names...)
}

// mountDisk mounts a disk in the world's folder.
func (w *world) mountDisk(megabytes int, names ...string) smallDisk {
	w.t.Helper()
	folder := check.Need(w.t, tmpfs, func() (string, error) {
		folder := w.path(names...)
		check.Must(w.t, os.MkdirAll(folder, 0o700))
		options := fmt.Sprintf("size=%dm,mode=700", megabytes)
		mount := exec.Command("mount", "-t", "tmpfs", "-o", options, "tmpfs", folder)
		output, err := mount.CombinedOutput()
		if err != nil {
			return "", fmt.Errorf("mount a tmpfs: %w: %s; run the tests as root on Linux", err, output)
		}
		return folder, nil
	})
	w.t.Cleanup(func() { check.Must(w.t, exec.Command("umount", "--lazy", folder).Run()) })
	return smallDisk{t: w.t, folder: folder}
}

func (d smallDisk) fill() {
	d.t.Helper()
	ballast := check.Value(os.Create(filepath.Join(d.folder, "ballast")))
	defer ballast.Close()
	for block := make([]byte, 1<<20); ; {
		if _, err := ballast.Write(block); errors.Is(err, syscall.ENOSPC) {
			return
		} else if err != nil {
			d.t.Fatal(err)
		}
	}
}

func (d smallDisk) free() { check.Must(d.t, os.Remove(filepath.Join(d.folder, "ballast"))) }

// awaitReadyz waits until /readyz has a status, and a body with the text.
func (p *process) awaitReadyz(status int, text string) {
	p.w.t.Helper()
	check.Eventually(p.w.t, fmt.Sprintf("/readyz to answer %d %s", status, text), func() bool {
		reply := p.httpAs("").Call("GET /readyz", nil)
		return strings.Contains(reply.Text(reply.StatusCode), text) && reply.StatusCode == status
	})
}

// longLease outlasts any outage in these tests, however loaded the machine is.
const longLease = "TURNPIKE_LEASE=3m"

func stubTurn(conversation, message string) turn.Request {
	return turn.Request{Model: "stub-cli/m", Conversation: conversation, Message: message}
}

func TestTurnsOutliveAFullDiskWithoutARestart(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	disk := w.mountSmallDisk("data", "store")
	serve := w.serve(longLease)
	outside := w.asOperator()
	before := outside.Ask(stubTurn("before", "kept"))
	running := outside.Submit(stubTurn("long", "running GATE:end"))
	w.stub.Started("running", 1)

	// The first result fails in the log, and the second among the objects.
	for round, size := range []int{50_000, 500_000} {
		gate := fmt.Sprint("round", round)
		finishing := outside.Submit(stubTurn(gate, fmt.Sprintf("%s BYTES:%d GATE:%s", gate, size, gate)))
		waiting := outside.Submit(stubTurn(gate, "waiting"))
		w.stub.Started(gate, 1)
		disk.fill()
		w.stub.Open(gate)
		check.Eventually(t, "the complaint", func() bool {
			return strings.Count(serve.stderr.String(), "the store cannot be written") > round
		})
		serve.awaitReadyz(http.StatusServiceUnavailable, "free some space")
		disk.free()
		serve.awaitReadyz(http.StatusOK, "ok")
		check.Equal(t, len(outside.Succeeds(finishing.ID).Attempts), 1)
		outside.Succeeds(waiting.ID)
	}

	// A process that starts now reads the stored heartbeats, and must not conclude that the worker has ended.
	late := w.dispatcher(longLease).httpAs(testfleet.OperatorToken)
	check.Equal(t, strings.Contains(late.Call("GET /v1/status", nil).Text(http.StatusOK), `"running":1`), true)
	w.stub.Open("end")
	check.Equal(t, len(outside.Succeeds(running.ID).Attempts), 1)
	check.Equal(t, outside.Get(before.ID).Text, before.Text)
	check.Eventually(t, "the stream of events to be back", func() bool {
		_, err := w.streams.JetStream().Stream(t.Context(), "turnpike_deltas")
		return err == nil
	})
	serve.stop()
}

func TestServeSaysWhyItCannotStartOnAFullDisk(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	disk := w.mountSmallDisk("data")
	disk.fill()
	w.exits(w.run("serve"), 1, "no space left")
	disk.free()

	serve := w.serve()
	answered := w.asOperator().Ask(stubTurn("c", "kept"))
	serve.stop()
	disk.fill()
	w.exits(w.run("serve"), 1, "free some space")
	disk.free()
	check.Equal(t, w.serve().httpAs(testfleet.OperatorToken).Get(answered.ID).Text, answered.Text)
}

func TestSigtermEndsServeWhileItsDiskIsFull(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	disk := w.mountSmallDisk("data", "store")
	serve := w.serve("TURNPIKE_LEASE=3s")
	accepted := serve.httpAs(testfleet.OperatorToken).Submit(stubTurn("c", "stuck BYTES:50000 GATE:go"))
	w.stub.Started("stuck", 1)
	disk.fill()
	w.stub.Open("go")
	serve.prints("the store cannot be written").stop()
	disk.free()
	check.Equal(t, w.serve("TURNPIKE_LEASE=3s").httpAs(testfleet.OperatorToken).Wait(accepted.ID).State, turn.Succeeded)
}

func TestAStoppedExternalServerIsReportedWithItsRemedy(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	disk := w.mountSmallDisk("nats")
	node := w.external()
	serve := w.serve(longLease)
	api := serve.httpAs(testfleet.OperatorToken)
	accepted := api.Submit(stubTurn("c", "stuck BYTES:50000 GATE:go"))
	w.stub.Started("stuck", 1)
	disk.fill()
	w.stub.Open("go")
	node.prints("no space left")
	disk.free()

	const remedy = "restart the NATS server"
	serve.prints(remedy).awaitReadyz(http.StatusServiceUnavailable, remedy)
	api.Call("POST /v1/turns", stubTurn("other", "new")).Refused(http.StatusServiceUnavailable, remedy)
	w.exits(w.run("status"), 0, remedy)
	node.kill()
	serve.awaitReadyz(http.StatusServiceUnavailable, "")
	node.start()
	serve.awaitReadyz(http.StatusOK, "ok")
	ended := api.Wait(accepted.ID)
	check.Equal(t, ended.State, turn.Succeeded)
	check.Equal(t, len(ended.Attempts), 1)
}
