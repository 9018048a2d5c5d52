package jetstream

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// eventHeader is made once and shared by all events, since there are thousands a second.
var eventHeader = record("", nil).Header

// Publish implements lanes.Log. A done event that is too large for one message is sent without its turn, and watchers
// then fetch the turn.
func (s *Store) Publish(id turn.ID, event turn.Event) {
	// The first check only saves encoding a turn that is plainly too large.
	if event.Turn != nil && len(event.Turn.Text)+len(event.Turn.LastMessage) > turn.PieceBytes {
		event.Turn = nil
	}
	data := encode(event)
	if len(data) > turn.PieceBytes && event.Turn != nil {
		event.Turn = nil
		data = encode(event)
	}
	msg := &nats.Msg{Subject: s.subject(deltaArea, string(id)), Header: eventHeader, Data: data}
	_ = s.conn.PublishMsg(msg) // A lost event loses no text, since the finished entry has all of it.
}

// Events returns the stored events of the attempt that a cursor names, from that cursor on, up to the first that is
// missing. It leaves out the done event.
func (s *Store) Events(ctx context.Context, id turn.ID, from turn.Cursor) ([]turn.Event, error) {
	// Most watchers have missed nothing, and one read of the last event shows that without a scan.
	last, err := decode[turn.Event](s.getFromReplica(ctx, deltaArea, selector{Last: s.subject(deltaArea, string(id))}))
	upToDate := err == nil && last.Cursor.Fence == from.Fence && from.After(last.Cursor)
	if upToDate || errors.Is(err, lanes.ErrAbsent) {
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
