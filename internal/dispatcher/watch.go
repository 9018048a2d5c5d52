package dispatcher

import (
	"context"
	"fmt"
	"time"

	"github.com/turnpike/turnpike/internal/logs"
	"github.com/turnpike/turnpike/internal/watch"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/scheduler"
	"github.com/turnpike/turnpike/turn"
)

// Get returns a turn as it stands.
func (s *Service) Get(ctx context.Context, account string, id turn.ID) (turn.Turn, error) {
	entry, err := s.entry(ctx, account, id)
	if err != nil {
		return turn.Turn{}, err
	}
	return s.present(ctx, entry)
}

// present returns an entry's turn with its text, or with what it waits for.
func (s *Service) present(ctx context.Context, entry lanes.Entry) (turn.Turn, error) {
	if entry.State != turn.Succeeded {
		entry.Turn.Waiting = s.waiting(entry)
		return entry.Turn, nil
	}
	return persist(ctx, s, func(ctx context.Context) (turn.Turn, error) { return s.store.Turn(ctx, entry) })
}

// waiting says in words what a turn waits for, if it does.
func (s *Service) waiting(entry lanes.Entry) string {
	if entry.Cancel {
		return "waiting for worker " + entry.Turn.Worker + " to stop"
	}
	if !entry.Waiting() {
		return ""
	}
	if ahead := len(s.releaser.OpenBefore(entry.Turn.ID.Conversation(), entry.Plan.Accepted)); ahead > 0 {
		return fmt.Sprintf("waiting behind %d earlier of its conversation's turns", ahead)
	}
	if entry.Op != "" {
		return "carrying out the " + string(entry.Op)
	}
	if entry.NotBefore.After(time.Now()) {
		return entry.DescribeWait()
	}
	switch outlook, lane := s.fleet.Availability(entry.Route), s.store.Lane(entry.Lane()); {
	case s.store.Lane(entry.Provider).Paused:
		return fmt.Sprintf("waiting: %s is paused; run: turnpike resume %s", entry.Provider, entry.Provider)
	case len(outlook.Ready) > 0 && lane.Width > 0:
		return fmt.Sprintf("waiting on the lane of %s, which runs %d at a time", lane.Name, lane.Width)
	case len(outlook.Ready) > 0:
		return "waiting for a free worker of " + entry.Provider
	case outlook.Checking:
		return "waiting for a worker to check " + entry.Provider
	case outlook.Cooling != nil:
		return fmt.Sprintf("waiting: %s is cooling down after %s", entry.Provider, outlook.Cooling.Class)
	default:
		return "waiting: " + scheduler.Unserved(entry.Route, outlook)
	}
}

// Events returns the stored events of a turn's latest attempt that follow cursor without a gap. It ends with a done
// event if the turn has finished, and with a status event if it waits.
func (s *Service) Events(ctx context.Context, account string, id turn.ID, cursor turn.Cursor) ([]turn.Event, error) {
	entry, err := s.entry(ctx, account, id)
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
			logs.ForTurn(s.options.Log, id).Debug().Err(err).Msg("some deltas are out of reach")
		}
		if events = append(events, stored...); len(stored) > 0 {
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
	if _, err := s.entry(ctx, account, id); err != nil {
		return nil, err
	}
	return s.feed(account).Watch(id, cursor)
}

// Stream submits a turn and watches it from its first event. Close the watcher.
func (s *Service) Stream(ctx context.Context, account string, request turn.Request) (turn.Turn, *watch.Watcher, error) {
	request = withKey(request)
	return s.feed(account).Start(request.ID(account), func() (turn.Turn, error) { return s.Submit(ctx, account, request) })
}

func (s *Service) feed(account string) watch.Feed {
	return watch.Feed{Conn: s.options.Conn, Namespace: s.options.Settings.Namespace, Fetch: func(ctx context.Context, id turn.ID, cursor turn.Cursor) ([]turn.Event, error) {
		return s.Events(ctx, account, id, cursor)
	}}
}
