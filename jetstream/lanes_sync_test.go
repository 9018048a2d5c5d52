package jetstream

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/lanes"
)

var unsyncedLayout = Layout{Lease: time.Minute, Retention: time.Hour, UnsyncedLanes: true}

func TestSyncedLanesAreReplacedOnlyWhenNothingIsLostByIt(t *testing.T) {
	t.Parallel()
	store, ctx := newStore(t), check.Context(t)
	replaced := func() bool {
		check.Must(t, store.Prepare(ctx, unsyncedLayout))
		return must(store.info(ctx, laneArea)).Config.PersistMode == natsjs.AsyncPersistMode
	}
	check.Must(t, store.SetLanes(ctx, map[string]int{"p": 1, "q": 0}, time.Minute))
	before := must(store.Lanes(ctx))
	ticket := lanes.Ticket{Turn: accepted("k").Turn.ID, Seq: 1, Lane: "p"}
	check.Must(t, store.Issue(ctx, ticket))
	check.Equal(t, replaced(), false)

	check.Must(t, errors.Join(store.Withdraw(ctx, ticket), store.SetPaused(ctx, "q", true)))
	check.Equal(t, replaced(), false)

	check.Must(t, store.SetPaused(ctx, "q", false))
	check.Equal(t, replaced(), true)
	clear(store.knownLanes)
	check.Equal(t, must(store.Lanes(ctx)), before)
}

func TestAPauseIsAcknowledgedOnlyOnceItIsSynced(t *testing.T) {
	t.Parallel()
	store, ctx := newStore(t), check.Context(t)
	check.Must(t, store.Prepare(ctx, unsyncedLayout))
	var diskFails atomic.Bool
	check.Must(t, store.ServeSync(func(stream string) error {
		if diskFails.Load() {
			return errors.New("cannot write " + stream)
		}
		return nil
	}))
	check.Must(t, store.SetPaused(ctx, "p", true))
	diskFails.Store(true)
	check.Mentions(t, store.SetPaused(ctx, "p", false), "cannot write test_lanes")
	check.Mentions(t, store.SetPaused(ctx, "p", true), "cannot write test_lanes")
	check.Mentions(t, store.SetLanes(ctx, map[string]int{"p": 1}, time.Minute), "cannot write test_lanes")
}
