package watch

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnpike/turnpike/internal/wake"
	"github.com/turnpike/turnpike/turn"
)

func delta(index uint64) turn.Event {
	return turn.Event{Type: turn.EventDelta, Cursor: turn.Cursor{Fence: 1, Index: index}, Text: "a"}
}

// newWatcher returns a watcher whose store always has the next delta, and the times since now at which it fetched.
func newWatcher() (*Watcher, *[]time.Duration) {
	began, fetched := time.Now(), new([]time.Duration)
	fetch := func(_ context.Context, _ turn.ID, cursor turn.Cursor) ([]turn.Event, error) {
		*fetched = append(*fetched, time.Since(began))
		return []turn.Event{delta(cursor.Index + 1)}, nil
	}
	return &Watcher{
		feed: Feed{Fetch: fetch}, live: &inbox{filled: wake.NewSignal()}, cursor: turn.Cursor{Fence: 1},
		pollAt: began.Add(firstPoll), pollEvery: firstPoll,
	}, fetched
}

func wantDeltas(t *testing.T, w *Watcher, last uint64) {
	t.Helper()
	for index := uint64(1); index <= last; index++ {
		if event, err := w.Next(t.Context()); err != nil || event != delta(index) {
			t.Fatalf("got %+v and %v, want delta %d", event, err, index)
		}
	}
}

func TestASlowReaderTakesItsLiveEventsWithoutAFetch(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w, fetched := newWatcher()
		w.live.put(&liveEvent{event: delta(1), whole: true})
		time.Sleep(time.Minute)
		wantDeltas(t, w, 1)
		if len(*fetched) > 0 {
			t.Errorf("fetched after %v", *fetched)
		}
	})
}

func TestAWatcherPollsOnlyOnceTheDeltasHaveStopped(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const sent, pause = 30, 70 * time.Millisecond
		w, fetched := newWatcher()
		go func() {
			for index := range uint64(sent) {
				time.Sleep(pause)
				w.live.put(&liveEvent{event: delta(index + 1), whole: true})
			}
		}()
		wantDeltas(t, w, sent+2)
		if want := []time.Duration{sent*pause + usualPoll, sent*pause + 2*usualPoll}; !slices.Equal(*fetched, want) {
			t.Errorf("fetched after %v, want %v", *fetched, want)
		}
	})
}
