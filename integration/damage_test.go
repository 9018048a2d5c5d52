package integration

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

const (
	logStream      = "turnpike_turns"
	objectStream   = "turnpike_objects"
	sessionsStream = "KV_turnpike_sessions"
	damageWarning  = "the store is damaged"
)

// streamFolder returns where the server with the given store folder keeps a stream.
func streamFolder(store, stream string) string {
	return filepath.Join(store, "jetstream", "$G", "streams", stream)
}

// keepCopy copies streams of a stopped server, and returns the function that puts the copies back.
func keepCopy(t *testing.T, store string, streams ...string) (putBack func()) {
	t.Helper()
	copies := t.TempDir()
	for _, stream := range streams {
		check.Must(t, os.CopyFS(filepath.Join(copies, stream), os.DirFS(streamFolder(store, stream))))
	}
	return func() {
		for _, stream := range streams {
			check.Must(t, os.RemoveAll(streamFolder(store, stream)))
			check.Must(t, os.CopyFS(streamFolder(store, stream), os.DirFS(filepath.Join(copies, stream))))
		}
	}
}

func inConversation(conversation, message string) turn.Request {
	return turn.Request{Conversation: conversation, Model: "stub-cli/m", Message: message}
}

func reportsDamage(api testfleet.Caller) bool {
	return strings.Contains(check.Dump(api.Status().Warnings), damageWarning)
}

func listForward(t *testing.T, api testfleet.Caller, cursor string) (turn.Page, error) {
	t.Helper()
	return api.Client.List(check.Context(t), turn.Query{Forward: true, Cursor: cursor})
}

func TestAnOlderLogIsTakenUpWhereItEnds(t *testing.T) {
	t.Parallel()
	for name, streams := range map[string][]string{
		"log alone": {logStream}, "with sessions": {logStream, objectStream, sessionsStream},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			serve := w.serve()
			api := w.asOperator()
			api.Ask(inConversation("c", "kept"))
			early := check.Value(listForward(t, api, "")).Next
			api.Pause("serial-cli")
			acts := api.Submit(turn.Request{Model: "serial-cli/m", Message: "acts"}).ID
			serve.stop()
			putBack := keepCopy(t, w.path("data", "store"), streams...)
			serve = w.serve()
			api = w.asOperator()
			api.Resume("serial-cli")
			api.Succeeds(acts)
			api.Ask(inConversation("c", "dropped"))
			late := check.Value(listForward(t, api, early)).Next
			serve.stop()
			putBack()

			w.serve().logged(damageWarning)
			api = w.asOperator()
			for index := range 4 {
				_, err := listForward(t, api, late)
				testfleet.WantRefusal(t, err, turn.CodeInvalid, "another history")
				api.Ask(inConversation("c", fmt.Sprint("after ", index)))
			}
			check.Equal(t, api.Wait(acts).Error.Class, turn.ClassInterrupted)
			w.stub.WantStarts("acts", 1)
			api.Forget("c")
			check.Value(listForward(t, api, early))
			_, err := listForward(t, api, late)
			testfleet.WantRefusal(t, err, turn.CodeInvalid, "another history")
			_, err = listForward(t, api, "a999")
			testfleet.WantRefusal(t, err, turn.CodeInvalid, "another history")
			check.Value(listForward(t, api, "a3"))
		})
	}
}

func TestOnlyTheCursorsThatABackupCoversOutliveItsRestore(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	serve := w.serve()
	api := w.asOperator()
	api.Ask(inConversation("c", "kept"))
	early := check.Value(listForward(t, api, "")).Next
	check.Equal(t, w.run("backup", w.path("backup")).code, 0)
	api.Ask(inConversation("c", "dropped"))
	late := check.Value(listForward(t, api, early)).Next
	serve.stop()
	check.Must(t, os.RemoveAll(w.path("data")))
	check.Equal(t, w.run("restore", w.path("backup")).code, 0)

	w.serve()
	api = w.asOperator()
	after := api.Ask(inConversation("c", "after"))
	check.Equal(t, check.Value(listForward(t, api, early)).Turns[0].ID, after.ID)
	_, err := listForward(t, api, late)
	testfleet.WantRefusal(t, err, turn.CodeInvalid, "another history")
	check.Equal(t, reportsDamage(api), false)
}

func TestRunningDispatchersFollowAServerThatComesBackOlder(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	server := w.external()
	dispatchers := []*process{w.dispatcher(), w.dispatcher()}
	w.worker("a")
	api := w.asOperator()
	restart := func(meanwhile func()) {
		server.kill()
		meanwhile()
		server.start()
		check.Eventually(t, "the dispatchers to answer", func() bool {
			_, err := api.Client.Status(check.Context(t))
			return err == nil && strings.Count(dispatchers[0].stderr.String(), "reconnected to NATS") ==
				strings.Count(dispatchers[1].stderr.String(), "reconnected to NATS")
		})
	}
	api.Ask(inConversation("c", "kept"))
	var putBack func()
	restart(func() { putBack = keepCopy(t, w.path("nats"), logStream) })
	for range 3 {
		api.Ask(inConversation("c", "dropped"))
	}
	restart(putBack)
	for _, dispatcher := range dispatchers {
		dispatcher.logged("checking the store, and reading the log again")
	}
	api.Ask(inConversation("c", "after"))
	check.Equal(t, api.Previews(turn.Query{}), []string{"after", "kept"})
	check.Equal(t, reportsDamage(api), true)
	check.Equal(t, w.run("status", "--dismiss-damage").code, 0)
	check.Equal(t, reportsDamage(api), false)
}

func TestSessionsThatAreOlderOrMissingAreRebuilt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	serve := w.serve()
	w.asOperator().Ask(inConversation("c", "first"))
	serve.stop()
	older := keepCopy(t, w.path("data", "store"), sessionsStream)
	missing := func() { check.Must(t, os.RemoveAll(streamFolder(w.path("data", "store"), sessionsStream))) }
	for index, spoil := range []func(){func() {}, older, missing} {
		spoil()
		serve = w.serve()
		api, line := w.asOperator(), fmt.Sprint("next ", index)
		api.Ask(inConversation("c", line))
		w.stub.WantResumed(line)
		api.Ask(inConversation("other", "to forget"))
		api.Forget("other")
		check.Equal(t, reportsDamage(api), index > 0)
		serve.stop()
	}
}

func TestDamageIsReportedUntilDismissedAndNewTurnsRun(t *testing.T) {
	t.Parallel()
	flip := func(text string) func([]byte) []byte {
		return func(block []byte) []byte {
			block[bytes.LastIndex(block, []byte(text))] ^= 0x10
			return block
		}
	}
	flipLength := func(block []byte) []byte {
		block[binary.LittleEndian.Uint32(block)&0x7fffffff+2] ^= 0x10
		return block
	}
	cut := func(block []byte) []byte { return block[:len(block)-100] }
	remove := func([]byte) []byte { return nil }
	for name, damage := range map[string]struct {
		stream string
		spoil  func([]byte) []byte
	}{
		"a result":       {logStream, flip("acts")},
		"a head":         {logStream, flip("waits ahead")},
		"the last entry": {logStream, flip("waits behind")},
		"log length":     {logStream, flipLength},
		"log cut":        {logStream, cut},
		"log block":      {logStream, remove},
		"object body":    {objectStream, flip("large")},
		"object cut":     {objectStream, cut},
		"session body":   {sessionsStream, flip("serial-cli")},
		"session length": {sessionsStream, flipLength},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			serve := w.serve()
			api := w.asOperator()
			serial := func(message string) turn.Request {
				return turn.Request{Conversation: "c", Model: "serial-cli/m", Message: message}
			}
			large := inConversation("d", "hello")
			large.System = strings.Repeat("large ", 20_000)
			api.Ask(large)
			api.Ask(serial("acts"))
			api.Pause("serial-cli")
			api.Submit(serial("waits ahead"))
			api.Submit(serial("waits behind"))
			serve.stop()
			path := filepath.Join(streamFolder(w.path("data", "store"), damage.stream), "msgs", "1.blk")
			block := damage.spoil(check.Value(os.ReadFile(path)))
			check.Must(t, os.Remove(path))
			if block != nil {
				check.Must(t, os.WriteFile(path, block, 0o600))
			}

			serve = w.serve()
			serve.logged(damageWarning)
			api = w.asOperator()
			api.Resume("serial-cli")
			api.Ask(serial("new"))
			w.stub.WantStarts("acts", 1)
			serve.stop()
			check.Equal(t, strings.Contains(w.run("status").stdout, damageWarning), true)
			check.Equal(t, w.run("status", "--dismiss-damage").code, 0)
			w.serve()
			check.Equal(t, w.asOperator().Status().Warnings, []string{})
		})
	}
}
