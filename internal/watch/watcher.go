package watch

import (
	"context"
	"io"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// A watcher that hears nothing polls the store, in case live events were lost. The pause doubles up to slowestPoll.
const (
	firstPoll   = 300 * time.Millisecond
	usualPoll   = time.Second
	slowestPoll = 3 * time.Second
)

// Watcher yields one turn's events in order, each once, through reconnects and lost messages. If deltas are lost for
// good it skips the rest of them, and the done event still has the whole text. It is not safe for concurrent use.
type Watcher struct {
	feed Feed
	id   turn.ID

	live  *inbox
	timer *time.Timer

	// ready holds the events that Next has yet to return, and cursor is that of the last one added.
	ready  []turn.Event
	cursor turn.Cursor
	// status is the text of the latest status event, which is not reported twice in a row.
	status string
	// approvals has the state that was last reported for each approval, since a fetch repeats them.
	approvals map[string]turn.ApprovalState
	ended     bool

	pollAt    time.Time
	pollEvery time.Duration
	// gapFetched says that the present gap in the live events has already caused a fetch. If the missing events are
	// lost for good, each later delta would otherwise cause another.
	gapFetched bool
	// skipping says that Wait is running, which has no use for missed events.
	skipping bool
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
	w.skipping = true
	defer func() { w.skipping = false }()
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
func (w *Watcher) Close() { w.live.close() }

// listen looks at one live event, or waits for one until it is time to poll.
func (w *Watcher) listen(ctx context.Context) {
	live := w.live.next()
	if live == nil {
		w.timer.Reset(time.Until(w.pollAt))
		select {
		case <-w.live.filled:
		case <-w.timer.C:
		case <-ctx.Done():
		}
		return
	}
	event := live.event
	if event.Turn != nil {
		event.Turn = new(*event.Turn) // The reader may change it.
	}
	if w.skipping && event.Cursor.After(w.cursor) && event.Cursor.Index > 0 {
		w.cursor = turn.Cursor{Fence: event.Cursor.Fence, Index: event.Cursor.Index - 1}
	}
	newGap := event.Cursor.After(w.cursor) && !w.gapFetched
	switch {
	case live.whole && event.Cursor.Follows(w.cursor):
		w.take(event)
		w.gapFetched = false
		w.pollEvery = usualPoll
		w.pollAt = time.Now().Add(usualPoll)
	case event.Type == turn.EventDone || newGap:
		w.gapFetched = true
		w.pollAt = time.Time{} // Fetch at once.
	}
}

// fetch takes the stored events. An outage becomes a status event, since the turn outlasts it.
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
	if _, full := Page(events); full {
		w.pollAt = time.Time{}
		return nil
	}
	w.pollAt = time.Now().Add(w.pollEvery)
	w.pollEvery = min(2*w.pollEvery, slowestPoll)
	return nil
}

func (w *Watcher) take(event turn.Event) {
	repeated := !event.Cursor.After(w.cursor)
	w.cursor = event.Cursor
	if event.Approval != nil && !w.noteApproval(*event.Approval, repeated) {
		return
	}
	if event.Type == turn.EventStatus {
		if event.Text == w.status {
			return
		}
		w.status = event.Text
	}
	w.ended = event.Type == turn.EventDone
	w.ready = append(w.ready, event)
}

// noteApproval reports whether an approval's state is news. One that a fetch repeats from the log is news only if it is
// pending, or settles a question that the reader was told of.
func (w *Watcher) noteApproval(approval turn.Approval, repeated bool) (news bool) {
	last, known := w.approvals[approval.ID]
	pending := approval.State == turn.ApprovalPending
	if known {
		news = last == turn.ApprovalPending && !pending
	} else {
		news = pending || !repeated
	}
	if news {
		if w.approvals == nil {
			w.approvals = map[string]turn.ApprovalState{}
		}
		w.approvals[approval.ID] = approval.State
	}
	return news
}
