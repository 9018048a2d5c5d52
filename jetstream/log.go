package jetstream

import (
	"bytes"
	"cmp"
	"context"
	"errors"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// An entry's header and conversation state are stored as NATS headers, because schedulers follow the log without the
// bodies. The body is the rest of the entry as one line of JSON, followed by its encoded payload.
const (
	entryHeader = "Turnpike-Mark"
	stateHeader = "Turnpike-Memory"
	// unfinishedHeader takes the place of stateHeader when the state only adds an unfinished turn. An earlier release
	// would mistake such an addition for the whole state and drop the conversation's sessions; this name it ignores.
	unfinishedHeader = "Turnpike-Unfinished"
)

// Append implements lanes.Log.
func (s *Store) Append(
	ctx context.Context, entry lanes.Entry, payload *lanes.Payload, tip uint64,
) (lanes.Entry, error) {
	if payload == nil {
		payload = &lanes.Payload{}
	}
	if payload.EncodedPayload == nil {
		encoded, err := s.writePayload(ctx, entry, *payload)
		if err != nil {
			return entry, err
		}
		payload.EncodedPayload = encoded
	}
	entry.EncodedPayload = payload.EncodedPayload
	body := append(append(encode(entry), '\n'), entry.EncodedPayload...)
	msg := recordIn(formatOfEntry(entry), s.subject(turnArea, string(entry.Turn.ID)), body)
	msg.Header.Set(entryHeader, string(encode(entry.Header)))
	switch {
	case entry.Conversation == nil:
	case entry.State != turn.Succeeded && entry.Conversation.Seed == 0:
		msg.Header.Set(unfinishedHeader, string(encode(entry.Conversation)))
	default:
		msg.Header.Set(stateHeader, string(encode(entry.Conversation)))
	}
	seq, err := s.put(ctx, expecting(tip, msg))
	return entry.Placed(seq), err
}

// Last implements lanes.Log.
func (s *Store) Last(ctx context.Context, id turn.ID) (lanes.Entry, error) {
	subject := s.subject(turnArea, string(id))
	last, err := s.get(ctx, turnArea, selector{Last: subject})
	if err != nil {
		return lanes.Entry{}, err
	}
	entry, err := s.entry(last)
	if !errors.Is(err, lanes.ErrMalformed) {
		return entry, err
	}
	// Something other than Turnpike wrote the last record. The turn is then what its last readable entry says.
	readable := lanes.Entry{}
	for {
		next, err := s.next(ctx, subject, readable.Seq)
		if errors.Is(err, lanes.ErrAbsent) && readable.Seq > 0 {
			readable.Tip = max(readable.Seq, last.seq)
			return readable, nil
		} else if err != nil {
			return lanes.Entry{Tip: last.seq}, err
		}
		readable = next
	}
}

// At returns the entry at a sequence.
func (s *Store) At(ctx context.Context, seq uint64) (lanes.Entry, error) {
	found, err := s.getImmutable(ctx, turnArea, selector{Seq: seq})
	if err != nil {
		return lanes.Entry{}, err
	}
	return s.entry(found)
}

// CheckStored returns lanes.ErrAbsent if the log's record at a sequence has been erased.
func (s *Store) CheckStored(ctx context.Context, seq uint64) error {
	_, err := s.get(ctx, turnArea, selector{Seq: seq})
	return err
}

// Next implements lanes.Log.
func (s *Store) Next(ctx context.Context, conversation turn.ConversationID, after uint64) (lanes.Entry, error) {
	after, err := s.skipGap(ctx, conversation, after)
	if err != nil {
		return lanes.Entry{}, err
	}
	return s.next(ctx, s.subject(turnArea, turnsOf(conversation)), after)
}

// next returns the first readable entry after a sequence whose subject matches the filter.
func (s *Store) next(ctx context.Context, filter string, after uint64) (lanes.Entry, error) {
	for {
		found, err := s.get(ctx, turnArea, selector{Seq: after + 1, Next: filter})
		if err != nil {
			return lanes.Entry{}, err
		}
		if entry, err := s.entry(found); !errors.Is(err, lanes.ErrMalformed) {
			return entry, err
		}
		after = found.seq
	}
}

// Latest returns the log event of a conversation's latest record. Its header is empty if the record is malformed.
func (s *Store) Latest(ctx context.Context, conversation turn.ConversationID) (lanes.LogEvent, error) {
	found, err := s.getLast(ctx, turnArea, turnsOf(conversation))
	if err != nil {
		return lanes.LogEvent{}, err
	}
	event, _ := s.logEvent(found)
	return event, nil
}

// End implements scheduler.Store.
func (s *Store) End(ctx context.Context) (uint64, error) {
	info, err := s.info(ctx, turnArea)
	if err != nil {
		return 0, err
	}
	return info.State.LastSeq, nil
}

// Tail implements scheduler.Store.
func (s *Store) Tail(ctx context.Context) (lanes.Anchor, error) {
	log, err := s.state(ctx, turnArea)
	if err != nil {
		return lanes.Anchor{}, err
	}
	last, err := s.EventAt(ctx, log.LastSeq)
	if errors.Is(err, lanes.ErrAbsent) {
		err = nil
	}
	return lanes.Anchor{Seq: log.LastSeq, At: last.At}, err
}

// CheckStreams returns the client library's ErrStreamNotFound if a stream that turns depend on is missing.
func (s *Store) CheckStreams(ctx context.Context) error {
	needed := []area{turnArea, objectArea, sessionArea, indexArea, laneArea, keyArea, heartbeatArea, countArea}
	for _, area := range needed {
		if _, err := s.info(ctx, area); err != nil {
			return err
		}
	}
	return nil
}

// logEvent reads a record's headers. Even with an error, the event has the record's sequence and time, so that a
// follower can move past it.
func (s *Store) logEvent(m message) (lanes.LogEvent, error) {
	if m.seq > s.latestRead.Load() {
		s.latestRead.Store(m.seq)
	}
	bare := lanes.LogEvent{Seq: m.seq, At: m.at}
	event := bare
	event.ID = turn.ID(s.tail(turnArea, m.subject))
	if err := event.ID.Check(); err != nil {
		return bare, m.malformed(errors.New("its subject names no turn"))
	}
	if err := m.checkUpTo(entryWithNeeds); errors.Is(err, lanes.ErrNewer) {
		event.Newer = true
		return event, err
	} else if err != nil {
		return bare, err
	}
	if err := turn.Unmarshal([]byte(m.header.Get(entryHeader)), &event.Header); err != nil {
		return bare, m.malformed(err)
	}
	state := cmp.Or(m.header.Get(stateHeader), m.header.Get(unfinishedHeader))
	if state != "" {
		if err := turn.Unmarshal([]byte(state), &event.Conversation); err != nil {
			return bare, m.malformed(err)
		}
	}
	if err := event.Check(); err != nil {
		return bare, m.malformed(err)
	}
	return event, nil
}

// entry reads a whole record of the log.
func (s *Store) entry(m message) (lanes.Entry, error) {
	event, err := s.logEvent(m)
	if err != nil {
		return lanes.Entry{}, err
	}
	line, encodedPayload, _ := bytes.Cut(m.data, []byte{'\n'})
	var entry lanes.Entry
	if err := turn.Unmarshal(line, &entry); err != nil {
		return lanes.Entry{}, m.malformed(err)
	}
	entry.Header = event.Header
	entry.Conversation = event.Conversation
	entry.EncodedPayload = encodedPayload
	startedWithoutAttempt := entry.Kind == lanes.Started && len(entry.Turn.Attempts) == 0
	if entry.Turn.ID != event.ID || startedWithoutAttempt {
		return lanes.Entry{}, m.malformed(errors.New("its body does not match its headers"))
	}
	return entry.Placed(m.seq), nil
}
