package watch

import (
	"context"
	"io"
	"time"

	"github.com/turnpike/turnpike/internal/fifo"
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

	live *inbox
	// alarm ends a wait for live events at alarmAt. It is nil before the first wait.
	alarm   *time.Timer
	alarmAt time.Time

	// ready holds the events that Next has yet to return, and cursor is that of the last one added.
	ready  []turn.Event
	cursor turn.Cursor
	// status is the text of the latest status event, which is not reported twice in a row.
	status string
	// approvals has the state that was last reported for each approval, since a fetch repeats them.
	approvals map[string]turn.ApprovalState
	ended     bool

	// pollAt is when to fetch if no live event is waiting. If it is zero, the fetch comes before those.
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
		case w.pollAt.IsZero() || !w.listen(ctx):
			err = w.fetch(ctx)
		}
		if err != nil {
			return turn.Event{}, err
		}
	}
	event := w.ready[0]
	w.ready = fifo.Drop(w.ready, 1)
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

// listen looks at one live event, or waits for one. It reports false if none is there and it is time to poll. So a
// reader that is merely slow does not poll for the events that it has been sent.
func (w *Watcher) listen(ctx context.Context) bool {
	if live := w.live.next(); live != nil {
		w.look(live)
		return true
	}
	now := time.Now()
	if !now.Before(w.pollAt) {
		return false
	}
	// Each delta puts the poll off. An alarm that rings too early is set again then, which is cheaper than moving it.
	if !now.Before(w.alarmAt) || w.alarmAt.After(w.pollAt) {
		w.setAlarm(w.pollAt)
	}
	select {
	case <-w.live.filled:
	case <-ctx.Done():
	}
	return true
}

func (w *Watcher) setAlarm(at time.Time) {
	w.alarmAt = at
	if w.alarm == nil {
		w.alarm = time.AfterFunc(time.Until(at), w.live.filled.Raise)
	} else {
		w.alarm.Reset(time.Until(at))
	}
}

// look takes a live event if it is the next one, and calls for a fetch if it shows that some are missing.
func (w *Watcher) look(live *liveEvent) {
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
