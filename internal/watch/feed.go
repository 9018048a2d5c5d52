package watch

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/turn"
)

// Feed is where watchers get events: the live subjects, which may lose some, and a way to fetch what is stored.
type Feed struct {
	Conn      *nats.Conn
	Namespace string
	// Fetch returns the events after cursor with no gap among them, and ends with a status or done event where one applies.
	Fetch func(ctx context.Context, id turn.ID, cursor turn.Cursor) ([]turn.Event, error)
}

// Watch follows a turn from just after cursor.
func (f Feed) Watch(id turn.ID, cursor turn.Cursor) (*Watcher, error) {
	if err := id.Check(); err != nil {
		return nil, err
	}
	w := &Watcher{feed: f, id: id, cursor: cursor, pollEvery: firstPoll, arrived: make(chan []byte), closed: make(chan struct{}), timer: time.NewTimer(0)}
	var err error
	// A synchronous subscription would cost half a megabyte for each watcher.
	w.live, err = f.Conn.Subscribe(id.LiveSubject(f.Namespace), func(message *nats.Msg) {
		select {
		case w.arrived <- message.Data:
		case <-w.closed:
		}
	})
	if err == nil {
		err = w.live.SetPendingLimits(-1, liveBacklogBytes)
	}
	if err != nil {
		return nil, turn.AsRefusal(fmt.Errorf("subscribe to the turn's events: %w", err))
	}
	return w, nil
}

// Start listens before it submits, which spares a new turn the first fetch.
func (f Feed) Start(id turn.ID, submit func() (turn.Turn, error)) (turn.Turn, *Watcher, error) {
	watcher, err := f.Watch(id, turn.Cursor{})
	if err != nil {
		return turn.Turn{}, nil, err
	}
	accepted, err := submit()
	if err != nil {
		watcher.Close()
		return turn.Turn{}, nil, err
	}
	if accepted.State == turn.Queued && len(accepted.Attempts) == 0 {
		watcher.pollAt = time.Now().Add(firstPoll)
	}
	return accepted, watcher, nil
}
