package jetstream

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/jetstream/embedded"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
)

// openStoreIn starts a server on a folder that may hold a store already.
func openStoreIn(t *testing.T, dir string) (_ *Store, stop func()) {
	options := embedded.Options{Addr: "127.0.0.1:0", StoreDir: dir, Access: embedded.Access{Token: "token"}}
	server := must(embedded.Start(options))
	conn := must(Connect(server.URL(), "test", zerolog.Nop(), server.InProcess()...))
	store := must(New(conn, "test", zerolog.Nop()))
	check.Must(t, store.Prepare(t.Context(), Layout{Lease: time.Minute, Retention: time.Hour}))
	return store, func() {
		conn.Close()
		server.Close()
	}
}

func appendRequest(t *testing.T, store *Store, conversation string, key int, message string) lanes.Entry {
	entry := accepted("")
	entry.Turn.ID = turn.NewConversationID("a", conversation).Turn(fmt.Sprint(key))
	return must(store.Append(t.Context(), entry, &lanes.Payload{Request: &turn.Request{Message: message}}, 0))
}

// bytesWritten counts what the whole process has written, so a test that uses it must not be parallel.
func bytesWritten(t *testing.T) (written int) {
	counters, err := os.ReadFile("/proc/self/io")
	if err != nil {
		t.Skip("this system does not count a process's writes")
	}
	var read int
	must(fmt.Sscanf(string(counters), "rchar: %d\nwchar: %d", &read, &written))
	return written
}

func TestForgetWritesInProportionToTheConversation(t *testing.T) {
	const turns, bytesPerTurn = 40, 64 << 10
	for name, othersBetween := range map[string]int{"together": 0, "spread thinly": 3} {
		t.Run(name, func(t *testing.T) {
			dir, ctx := t.TempDir(), t.Context()
			store, stop := openStoreIn(t, dir)
			defer stop()
			conversation := turn.NewConversationID("a", "private")
			var others []lanes.Entry
			for key := range turns {
				message := strings.Repeat("swordfish ", 1000)
				if key == turns/2 {
					message = strings.Repeat(message, 15) // This one is stored as an object.
				}
				entry := appendRequest(t, store, "private", key, message)
				if key%10 == 0 {
					past := transcript.Past{Summary: "swordfish"}
					check.Must(t, store.SavePrelude(ctx, conversation, entry.Seq, past))
				}
				for range othersBetween {
					others = append(others, appendRequest(t, store, "other", len(others), strings.Repeat(".", 9000)))
				}
			}
			forget := appendRequest(t, store, "private", turns, "")

			before := bytesWritten(t)
			check.Must(t, store.Erase(ctx, conversation, forget.Seq, true))
			if written := bytesWritten(t) - before; written > turns*bytesPerTurn {
				t.Errorf("forgetting %d turns wrote %d bytes", turns, written)
			}
			check.Equal(t, len(check.FilesWith(dir, "swordfish")), 0)
			for _, other := range others {
				check.Equal(t, len(must(store.Request(ctx, other)).Message), 9000)
			}
		})
	}
}

func TestStartFinishesAnOverwriteThatACrashInterrupted(t *testing.T) {
	t.Parallel()
	const records = 12
	for _, secret := range []int{0, 4, 5, records - 1} {
		dir := t.TempDir()
		store, stop := openStoreIn(t, dir)
		var entries []lanes.Entry
		for key := range records {
			word := "harmless "
			if key == secret {
				word = "swordfish"
			}
			entries = append(entries, appendRequest(t, store, "c", key, strings.Repeat(word, 1000)))
		}
		// This takes the first step of an overwrite and not the second.
		check.Must(t, store.deleteMessage(t.Context(), turnArea, deletion{Seq: entries[secret].Seq, KeepBytes: true}))
		stop()
		check.Equal(t, len(check.FilesWith(dir, "swordfish")), 1)
		// Without the index that a clean stop leaves, the server verifies every record.
		check.Must(t, os.Remove(filepath.Join(dir, "jetstream/$G/streams/test_turns/msgs/index.db")))

		store, stop = openStoreIn(t, dir)
		check.Equal(t, len(check.FilesWith(dir, "swordfish")), 0)
		state := must(store.info(t.Context(), turnArea)).State
		check.Equal(t, []uint64{state.Msgs, state.LastSeq}, []uint64{records - 1, records})
		stop()
	}
}
