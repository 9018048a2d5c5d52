package jetstream

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// eventHeader is shared, since there are thousands of events a second.
var eventHeader = record("", nil).Header

// Publish implements lanes.Log. A done event too large for one message goes without its turn, which watchers then fetch.
func (s *Store) Publish(id turn.ID, event turn.Event) {
	if event.Turn != nil && len(event.Turn.Text)+len(event.Turn.LastMessage) > turn.ChunkBytes {
		event.Turn = nil
	}
	data := encode(event)
	if len(data) > turn.ChunkBytes && event.Turn != nil {
		event.Turn = nil
		data = encode(event)
	}
	_ = s.conn.PublishMsg(&nats.Msg{Subject: s.subject(deltaArea, string(id)), Header: eventHeader, Data: data}) // The finished entry has the whole text.
}

// Events returns the events of one attempt that are still stored, from an index on, up to the first gap.
// It leaves out the done event.
func (s *Store) Events(ctx context.Context, id turn.ID, from turn.Cursor) ([]turn.Event, error) {
	last, err := decode[turn.Event](s.peek(ctx, deltaArea, selector{Last: s.subject(deltaArea, string(id))}))
	if errors.Is(err, lanes.ErrAbsent) || err == nil && last.Cursor.Fence == from.Fence && from.After(last.Cursor) {
		return nil, nil
	}
	var events []turn.Event
	for found, err := range s.scan(ctx, deltaArea, string(id), 0) {
		if err != nil {
			return events, err
		}
		event, err := decode[turn.Event](found, nil)
		if err != nil || event.Cursor.Fence != from.Fence || from.After(event.Cursor) {
			continue
		}
		if event.Cursor != from || event.Type == turn.EventDone {
			break
		}
		events = append(events, event)
		from.Index++
	}
	return events, nil
}
