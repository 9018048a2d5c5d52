// Package watch follows a turn's events as they happen. It joins the live events, which NATS may lose, with the stored
// ones, so that a reader gets each event once and in order. The client and the dispatcher both use it.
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
	// Fetch returns the stored events after cursor, with no gap among them. They end with a status event if the turn
	// waits, and with a done event if it has finished, unless they stop at a full Page.
	Fetch func(ctx context.Context, id turn.ID, cursor turn.Cursor) ([]turn.Event, error)
}

// Watch follows a turn from just after cursor.
func (f Feed) Watch(id turn.ID, cursor turn.Cursor) (*Watcher, error) {
	if err := id.Check(); err != nil {
		return nil, err
	}
	live, err := openInbox(f.Conn, id.LiveSubject(f.Namespace))
	if err != nil {
		return nil, turn.AsRefusal(fmt.Errorf("subscribe to the turn's events: %w", err))
	}
	return &Watcher{feed: f, id: id, live: live, cursor: cursor, pollEvery: firstPoll}, nil
}

// Start calls submit, and watches the turn with this id from its first event. It subscribes before it submits, so a
// new turn has no earlier events that would need to be fetched.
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
