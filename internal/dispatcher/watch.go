package dispatcher

import (
	"context"

	"github.com/turnpike/turnpike/internal/logs"
	"github.com/turnpike/turnpike/internal/watch"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// Events returns the stored events of a turn's latest attempt that follow cursor without a gap. It ends with a done
// event if the turn has finished, and with a status event if it waits.
func (s *Service) Events(ctx context.Context, account string, id turn.ID, cursor turn.Cursor) ([]turn.Event, error) {
	entry, err := s.lastEntry(ctx, account, id)
	if err != nil {
		return nil, err
	}
	events := []turn.Event{}
	if entry.Fence > cursor.Fence {
		// The log has this event even when the deltas are lost, so a change of attempt is never missed.
		events = append(events, entry.AttemptEvent())
		cursor = events[0].Cursor
	}
	if entry.Fence > 0 && entry.Fence == cursor.Fence {
		stored, err := s.store.Events(ctx, id, turn.Cursor{Fence: cursor.Fence, Index: cursor.Index + 1})
		if err != nil {
			logs.ForTurn(s.options.Log, id).Debug().Err(err).Msg("could not read some deltas")
		}
		events = append(events, stored...)
		if len(stored) > 0 {
			cursor = stored[len(stored)-1].Cursor
		}
	}
	presented, err := s.present(ctx, entry)
	switch {
	case err != nil:
		return nil, err
	case entry.Kind == lanes.Finished:
		events = append(events, entry.Done(presented.Text))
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
		return s.Events(ctx, account, id, cursor)
	}
	return watch.Feed{Conn: s.options.Conn, Namespace: s.options.Settings.Namespace, Fetch: fetch}
}
