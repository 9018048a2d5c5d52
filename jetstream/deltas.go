package jetstream

import (
	"context"
	"slices"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/turn"
)

// The headers are made once and shared by all events, since there are thousands a second.
var (
	eventHeader = record("", nil).Header
	// liveOnlyHeader lets an event reach the watchers, but makes the stream refuse it: it names another stream.
	liveOnlyHeader = nats.Header{versionHeader: eventHeader[versionHeader], natsjs.ExpectedStreamHeader: {"none"}}
)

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
	s.keep(id, event, data)
	msg := &nats.Msg{Subject: s.subject(deltaArea, string(id)), Header: eventHeader, Data: data}
	if event.Type == turn.EventDone {
		msg.Header = liveOnlyHeader // A watcher that misses it gets it from the log.
	}
	_ = s.eventConn.PublishMsg(msg) // A lost event loses no text, since the finished entry has all of it.
}

// PublishOn gives events a connection of their own. Call it before the first Publish. A server handles a connection's
// messages in order, and a read of the log waits for the disk, so events would otherwise wait for that too.
func (s *Store) PublishOn(conn *nats.Conn) { s.eventConn = conn }

// backlog is a run of one attempt's events with no gap, as far as they have been read from the stream.
type backlog struct {
	events []turn.Event
	// nextSeq is where in the stream the next read starts.
	nextSeq uint64
}

// backlogs is shared by all stores, since it bounds the memory of the process.
var backlogs = sharedReads[backlog]{most: 16}

// from returns the events from a cursor on. It reports false unless the cursor lies among them or right behind them.
func (b *backlog) from(cursor turn.Cursor) ([]turn.Event, bool) {
	if len(b.events) == 0 || b.events[0].Cursor.After(cursor) {
		return nil, false
	}
	skipped := cursor.Index - b.events[0].Cursor.Index
	if skipped > uint64(len(b.events)) {
		return nil, false
	}
	return slices.Clip(b.events[skipped:]), true
}

// Events returns the stored events of the attempt that a cursor names, from that cursor on, up to the first that is
// missing. It leaves out the done event. Callers share the result, and must not change it.
func (s *Store) Events(ctx context.Context, id turn.ID, from turn.Cursor) ([]turn.Event, error) {
	key := readKey{store: s, id: id, seq: from.Fence}
	// Most watchers have missed at most the last event. Reading that saves a scan, which searches all turns' events.
	if !backlogs.has(key) {
		newest := selector{Last: s.subject(deltaArea, string(id))}
		last, err := decode[turn.Event](s.getFromReplica(ctx, deltaArea, newest))
		switch {
		case err != nil || last.Cursor.Fence != from.Fence || last.Cursor.After(from):
		case last.Cursor == from && last.Type != turn.EventDone:
			return []turn.Event{last}, nil
		default:
			return nil, nil
		}
	}
	var events []turn.Event
	err := backlogs.use(ctx, key, func(shared *backlog) (err error) {
		if len(shared.events) > 0 {
			next := shared.events[len(shared.events)-1].Cursor
			next.Index++
			err = s.extend(ctx, id, shared, next)
		}
		var found bool
		if events, found = shared.from(from); found || err != nil {
			return err
		}
		var fresh backlog
		err = s.extend(ctx, id, &fresh, from)
		if len(fresh.events) == 0 && err == nil {
			fresh.events, _ = s.readCopy(ctx, id, from.Fence) // Without a copy, the events are lost for now.
		}
		if events, found = fresh.from(from); found {
			*shared = fresh
		}
		return err
	})
	return events, err
}

// extend adds the stored events from next on to a backlog, up to the first that is missing.
func (s *Store) extend(ctx context.Context, id turn.ID, read *backlog, next turn.Cursor) error {
	for found, err := range s.scan(ctx, deltaArea, string(id), read.nextSeq) {
		if err != nil {
			return err
		}
		event, err := decode[turn.Event](found, nil)
		if err != nil || event.Cursor.Fence != next.Fence || next.After(event.Cursor) {
			continue
		}
		if event.Cursor != next || event.Type == turn.EventDone {
			break
		}
		read.events = append(read.events, event)
		read.nextSeq = found.seq + 1
		next.Index++
	}
	return nil
}
