package watch

import (
	"context"
	"encoding/json"
	"io"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/turn"
)

const (
	firstPoll   = 300 * time.Millisecond
	usualPoll   = time.Second
	slowestPoll = 3 * time.Second
	// liveBacklog bounds what a stalled reader holds. What overflows it is fetched again.
	liveBacklogBytes = 2 << 20
)

// Watcher yields one turn's events in order, each once, through reconnects and lost messages. If deltas are lost for
// good it skips the rest of them, and the done event still has the whole text. It is not safe for concurrent use.
type Watcher struct {
	feed Feed
	id   turn.ID

	live    *nats.Subscription
	arrived chan []byte
	closed  chan struct{}
	close   sync.Once
	timer   *time.Timer

	cursor turn.Cursor // of the last event put in ready
	ready  []turn.Event
	status string
	ended  bool

	pollAt    time.Time
	pollEvery time.Duration
	// gapFetched keeps a gap that fetching cannot close from costing a fetch for each later delta.
	gapFetched bool
}

// Next returns the next event, or io.EOF after the done event. If ctx ends first it returns ctx's error, loses
// nothing, and may be called again.
func (w *Watcher) Next(ctx context.Context) (turn.Event, error) {
	for len(w.ready) == 0 {
		var err error
		switch {
		case w.ended:
			err = io.EOF
		case ctx.Err() != nil:
			err = ctx.Err()
		case time.Now().Before(w.pollAt):
			w.listen(ctx)
		default:
			err = w.fetch(ctx)
		}
		if err != nil {
			return turn.Event{}, err
		}
	}
	event := w.ready[0]
	w.ready = w.ready[1:]
	return event, nil
}

// Wait skips to the done event and returns its turn.
func (w *Watcher) Wait(ctx context.Context) (turn.Turn, error) {
	for {
		event, err := w.Next(ctx)
		if err != nil {
			return turn.Turn{}, err
		}
		if event.Type == turn.EventDone {
			return *event.Turn, nil
		}
	}
}

// Close stops watching. The turn goes on.
func (w *Watcher) Close() {
	w.close.Do(func() { close(w.closed) })
	_ = w.live.Unsubscribe() // Fails only if the subscription has ended already.
}

// listen waits for one live event, until it is time to poll.
func (w *Watcher) listen(ctx context.Context) {
	w.timer.Reset(time.Until(w.pollAt))
	var data []byte
	select {
	case data = <-w.arrived:
	case <-w.timer.C:
		return
	case <-ctx.Done():
		return
	}
	var event turn.Event
	whole := json.Unmarshal(data, &event) == nil && (event.Type != turn.EventDone || event.Turn != nil)
	switch {
	case whole && event.Cursor.Follows(w.cursor):
		w.take(event)
		w.gapFetched, w.pollEvery = false, usualPoll
		w.pollAt = time.Now().Add(usualPoll)
	case event.Type == turn.EventDone || event.Cursor.After(w.cursor) && !w.gapFetched:
		w.pollAt, w.gapFetched = time.Time{}, true
	}
}

func (w *Watcher) fetch(ctx context.Context) error {
	events, err := w.feed.Fetch(ctx, w.id, w.cursor)
	if err != nil {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		refusal := turn.AsRefusal(err)
		if refusal.Code != turn.CodeUnavailable || w.feed.Conn.IsClosed() {
			return refusal
		}
		events = []turn.Event{{Type: turn.EventStatus, Cursor: w.cursor, Text: refusal.Message}}
	}
	for _, event := range events {
		w.take(event)
	}
	w.pollAt = time.Now().Add(w.pollEvery)
	w.pollEvery = min(2*w.pollEvery, slowestPoll)
	return nil
}

func (w *Watcher) take(event turn.Event) {
	w.cursor = event.Cursor
	if event.Type == turn.EventStatus {
		if event.Text == w.status {
			return
		}
		w.status = event.Text
	}
	w.ended = event.Type == turn.EventDone
	w.ready = append(w.ready, event)
}
