package integration

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/turnpike/turnpike/internal/datadir"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/jetstream/embedded"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

var (
	storedTurns = flag.Int("turns", 100_000, "how many turns the large store has")
	keptFill    = flag.String("fill", "", "a data folder that keeps the large store from one run to the next")
)

// The large store has the turns of four weeks. One in twenty is in the operator's conversation "long", which lasts all
// that time. The others are in conversations of 1 to 19 turns, spread over the accounts.
const (
	manyAccounts = 1000
	filledPeriod = 28 * 24 * time.Hour
	longShare    = 20
	// Only the first conversations have this prefix, this model and this user.
	earlyPrefix, earlyModel, earlyUser = "early-", "stub-cli/early", "founder"
	earlyConversations                 = 10
)

func accountName(number int) string { return fmt.Sprint("account-", number%manyAccounts) }

// filledFolder returns a data folder with the large store. It is in memory if it can be, where a sync costs nothing.
func filledFolder(b *testing.B) string {
	folder := *keptFill
	if folder == "" {
		scratch, err := os.MkdirTemp("/dev/shm", "turnpike-")
		if err != nil {
			scratch = b.TempDir()
		}
		b.Cleanup(func() { check.Must(b, os.RemoveAll(scratch)) })
		folder = filepath.Join(scratch, "data")
	}
	if !datadir.Folder(folder).HasStore() {
		check.Must(b, datadir.Folder(folder).Create())
		fillLog(b, datadir.Folder(folder).StoreDir())
	}
	return folder
}

// fillLog writes the entries that a fleet would, in a fraction of the time. The first dispatcher derives the rest.
func fillLog(b *testing.B, storeDir string) {
	server := check.Value(embedded.Start(embedded.Options{
		Addr: "127.0.0.1:0", StoreDir: storeDir, Access: embedded.Access{Token: testfleet.NATSToken},
	}))
	defer server.Close()
	conn := check.Value(jetstream.Connect(server.URL(), "turnpike", zerolog.Nop(), server.InProcess()...))
	defer conn.Close()
	f := filler{store: check.Value(jetstream.New(conn, "turnpike", zerolog.Nop()))}
	f.start = time.Now().Add(-filledPeriod - time.Hour)
	check.Must(b, f.store.Prepare(b.Context(), jetstream.Layout{Lease: time.Minute, Retention: 2 * filledPeriod}))
	long := &filledConversation{account: turn.Operator, name: "long", model: instant}
	var begun atomic.Int64
	fillers, ctx := errgroup.WithContext(b.Context())
	for range 16 {
		fillers.Go(func() (err error) {
			for err == nil && f.written.Load() < int64(*storedTurns) {
				number := int(begun.Add(1))
				next := &filledConversation{
					account: accountName(number), name: fmt.Sprint("chat-", number), model: instant,
					user: fmt.Sprint("user-", number%7),
				}
				if number <= earlyConversations {
					next.name, next.model, next.user = fmt.Sprint(earlyPrefix, number), earlyModel, earlyUser
				}
				for left := 1 + number*7%19; left > 0 && err == nil; left-- {
					place := f.written.Add(1)
					if place%longShare == 0 {
						err = f.addTurn(ctx, long, place)
					} else {
						err = f.addTurn(ctx, next, place)
					}
				}
			}
			return err
		})
	}
	check.Must(b, fillers.Wait())
}

type filler struct {
	store   *jetstream.Store
	start   time.Time
	written atomic.Int64
}

type filledConversation struct {
	account, name, model, user string

	mutex sync.Mutex
	state lanes.ConversationState
}

// addTurn writes the turn that has a place among all the store's turns.
func (f *filler) addTurn(ctx context.Context, to *filledConversation, place int64) error {
	to.mutex.Lock()
	defer to.mutex.Unlock()
	at := f.start.Add(filledPeriod / time.Duration(*storedTurns) * time.Duration(place))
	words := func(count int64) string { return strings.Repeat(turn.Hash(fmt.Sprint(place))[:9]+" ", int(count)) }
	request := turn.Request{
		Conversation: to.name, Key: fmt.Sprint(place), Model: to.model, User: to.user, Message: words(1 + place%20),
	}
	id := turn.NewConversationID(to.account, to.name).Turn(request.Key)
	entry, err := f.store.Append(ctx, lanes.Accept(turn.Turn{
		ID: id, Account: to.account, Conversation: to.name, Agent: "main", User: to.user, Preview: request.Message,
		CreatedAt: at,
	}, lanes.Plan{Chain: []string{to.model}, Digest: turn.Hash(request.Message)}, "", ""),
		&lanes.Payload{Request: &request}, 0)
	if err != nil {
		return err
	}
	started := entry.StartAttempt("filler", request.Key, turn.Attempt{Worker: "filler", StartedAt: at})
	if entry, err = f.store.Append(ctx, started, nil, entry.Tip); err != nil {
		return err
	}
	previous := to.state.Last
	to.state = lanes.ConversationState{
		Last: id, Turns: to.state.Turns + 1, Fence: entry.Fence, At: at, Order: entry.Turn.Order,
	}
	answer := lanes.Answer{
		Text: words(1 + place%150), Usage: turn.Usage{Input: 100, Output: 50},
		Conversation: &to.state, Previous: previous,
	}
	finished := entry.Succeed(answer, at.Add(time.Second))
	_, err = f.store.Append(ctx, finished, &lanes.Payload{Text: answer.Text}, entry.Tip)
	return err
}
