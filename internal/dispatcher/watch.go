package dispatcher

import (
	"context"

	"github.com/turnpike/turnpike/internal/budget"
	"github.com/turnpike/turnpike/internal/logs"
	"github.com/turnpike/turnpike/internal/watch"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// Events returns the stored events of a turn's latest attempt that follow cursor without a gap. It ends with a done
// event if the turn has finished, and with a status event if it waits.
func (s *Service) Events(ctx context.Context, account string, id turn.ID, cursor turn.Cursor) ([]turn.Event, error) {
	entry, events, err := s.storedEvents(ctx, account, id, cursor, allEvents)
	if err != nil {
		return nil, err
	}
	return s.withEnding(ctx, entry, cursor, events)
}

// allEvents chooses every event, once there is room to send them.
func allEvents(ctx context.Context, stored []turn.Event) ([]turn.Event, error) {
	const envelopeBytes = 128
	bytes := 0
	for _, event := range stored {
		bytes += envelopeBytes + event.TextBytes()
	}
	return stored, budget.CoverReply(ctx, bytes)
}

func firstPage(_ context.Context, stored []turn.Event) ([]turn.Event, error) {
	page, _ := watch.Page(stored)
	return page, nil
}

// storedEvents returns a turn's last entry, and those of the events after cursor that choose picks.
func (s *Service) storedEvents(
	ctx context.Context, account string, id turn.ID, cursor turn.Cursor,
	choose func(context.Context, []turn.Event) ([]turn.Event, error),
) (lanes.Entry, []turn.Event, error) {
	const readBytes = 1 << 20
	reading := budget.Hold{Budget: budget.Reads, Account: account}
	defer reading.Release()
	if err := reading.Cover(ctx, readBytes); err != nil {
		return lanes.Entry{}, nil, err
	}
	entry, err := s.lastEntry(ctx, account, id)
	if err != nil {
		return entry, nil, err
	}
	events := []turn.Event{}
	if entry.Fence > cursor.Fence {
		// The log has this event even when the deltas are lost, so a change of attempt is never missed.
		events = append(events, entry.AttemptEvent())
		cursor = events[0].Cursor
	}
	if entry.Fence == 0 || entry.Fence != cursor.Fence {
		return entry, events, nil
	}
	stored, err := s.store.Events(ctx, id, turn.Cursor{Fence: cursor.Fence, Index: cursor.Index + 1})
	if err != nil {
		logs.ForTurn(s.options.Log, id).Debug().Err(err).Msg("could not read some deltas")
	}
	reading.Release()
	if stored, err = choose(ctx, stored); err != nil {
		return entry, nil, err
	}
	return entry, append(events, stored...), nil
}

// withEnding adds a done or a status event, if one is due, to the events that follow cursor.
func (s *Service) withEnding(
	ctx context.Context, entry lanes.Entry, cursor turn.Cursor, events []turn.Event,
) ([]turn.Event, error) {
	if len(events) > 0 {
		cursor = events[len(events)-1].Cursor
	}
	events = withApprovals(events, entry, cursor)
	presented, err := s.present(ctx, entry)
	switch {
	case err != nil:
		return nil, err
	case entry.Kind == lanes.Finished:
		events = append(events, entry.Done(presented.Text, presented.ToolCalls...))
	case presented.Waiting != "":
		events = append(events, turn.Event{Cursor: cursor, Type: turn.EventStatus, Text: presented.Waiting})
	}
	return events, nil
}

// Watch follows a turn from just after cursor. Close the watcher.
func (s *Service) Watch(ctx context.Context, account string, id turn.ID, cursor turn.Cursor) (*watch.Watcher, error) {
	if _, err := s.lastEntry(ctx, account, id); err != nil {
		return nil, err
	}
	return s.feed(account).Watch(id, cursor)
}

// Stream submits a turn and watches it from its first event. Close the watcher.
func (s *Service) Stream(ctx context.Context, account string, request turn.Request) (turn.Turn, *watch.Watcher, error) {
	request = request.WithKey()
	submit := func() (turn.Turn, error) { return s.Submit(ctx, account, request) }
	return s.feed(account).Start(request.ID(account), submit)
}

func (s *Service) feed(account string) watch.Feed {
	fetch := func(ctx context.Context, id turn.ID, cursor turn.Cursor) ([]turn.Event, error) {
		entry, events, err := s.storedEvents(ctx, account, id, cursor, firstPage)
		if _, full := watch.Page(events); full || err != nil {
			return events, err
		}
		return s.withEnding(ctx, entry, cursor, events)
	}
	return watch.Feed{Conn: s.options.Conn, Namespace: s.options.Settings.Namespace, Fetch: fetch}
}
