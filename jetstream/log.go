package jetstream

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// An entry's mark and memory are headers, since dispatchers follow the log without bodies.
// The body is the rest of the entry as one line of JSON, then its stowage.
const (
	markHeader   = "Turnpike-Mark"
	memoryHeader = "Turnpike-Memory"
	// unfinishedHeader stands in for memoryHeader when the memory only adds an unfinished turn. A dispatcher that
	// knows nothing of those would take such a memory for the whole, and drop the conversation's sessions.
	unfinishedHeader = "Turnpike-Unfinished"
)

// Append implements lanes.Log.
func (s *Store) Append(ctx context.Context, entry lanes.Entry, cargo *lanes.Payload, tip uint64) (_ lanes.Entry, err error) {
	if cargo == nil {
		cargo = &lanes.Payload{}
	}
	if cargo.EncodedPayload == nil {
		if cargo.EncodedPayload, err = s.writePayload(ctx, entry, *cargo); err != nil {
			return entry, err
		}
	}
	entry.EncodedPayload = cargo.EncodedPayload
	msg := record(s.subject(turnArea, string(entry.Turn.ID)), append(append(encode(entry), '\n'), entry.EncodedPayload...))
	msg.Header.Set(markHeader, string(encode(entry.Header)))
	switch {
	case entry.Conversation == nil:
	case entry.State != turn.Succeeded && entry.Conversation.Seed == 0:
		msg.Header.Set(unfinishedHeader, string(encode(entry.Conversation)))
	default:
		msg.Header.Set(memoryHeader, string(encode(entry.Conversation)))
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
	// Something else wrote to the subject: the turn is what its last sound entry says.
	sound := lanes.Entry{}
	for {
		next, err := s.next(ctx, subject, sound.Seq)
		if errors.Is(err, lanes.ErrAbsent) && sound.Seq > 0 {
			sound.Tip = max(sound.Seq, last.seq)
			return sound, nil
		} else if err != nil {
			return lanes.Entry{Tip: last.seq}, err
		}
		sound = next
	}
}

// At returns the entry at a sequence.
func (s *Store) At(ctx context.Context, seq uint64) (lanes.Entry, error) {
	found, err := s.getFixed(ctx, turnArea, selector{Seq: seq})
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
	return s.next(ctx, s.subject(turnArea, string(conversation)+".*"), after)
}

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

// Latest returns the note of a conversation's latest record, whose mark is empty if the record is malformed.
func (s *Store) Latest(ctx context.Context, conversation turn.ConversationID) (lanes.LogEvent, error) {
	found, err := s.get(ctx, turnArea, selector{Last: s.subject(turnArea, string(conversation)+".*")})
	if err != nil {
		return lanes.LogEvent{}, err
	}
	note, _ := s.note(found)
	return note, nil
}

// End implements lanes.ReleaserStore.
func (s *Store) End(ctx context.Context) (uint64, error) {
	info, err := s.info(ctx, turnArea)
	if err != nil {
		return 0, err
	}
	return info.State.LastSeq, nil
}

// note reads a record's headers. With an error, it still has the sequence and time.
func (s *Store) note(m message) (lanes.LogEvent, error) {
	bare := lanes.LogEvent{Seq: m.seq, At: m.at}
	note := bare
	note.ID = turn.ID(s.tail(turnArea, m.subject))
	if err := note.ID.Check(); err != nil {
		return bare, m.malformed(errors.New("its subject names no turn"))
	}
	if err := m.check(); errors.Is(err, lanes.ErrNewer) {
		note.Newer = true
		return note, err
	} else if err != nil {
		return bare, err
	}
	if err := json.Unmarshal([]byte(m.header.Get(markHeader)), &note.Header); err != nil {
		return bare, m.malformed(err)
	}
	if memory := cmp.Or(m.header.Get(memoryHeader), m.header.Get(unfinishedHeader)); memory != "" {
		if err := json.Unmarshal([]byte(memory), &note.Conversation); err != nil {
			return bare, m.malformed(err)
		}
	}
	if err := note.Check(); err != nil {
		return bare, m.malformed(err)
	}
	return note, nil
}

func (s *Store) entry(m message) (lanes.Entry, error) {
	note, err := s.note(m)
	if err != nil {
		return lanes.Entry{}, err
	}
	line, stowage, _ := bytes.Cut(m.data, []byte{'\n'})
	var entry lanes.Entry
	if err := json.Unmarshal(line, &entry); err != nil {
		return lanes.Entry{}, m.malformed(err)
	}
	entry.Header, entry.Conversation, entry.EncodedPayload = note.Header, note.Conversation, stowage
	if entry.Turn.ID != note.ID || entry.Kind == lanes.Started && len(entry.Turn.Attempts) == 0 {
		return lanes.Entry{}, m.malformed(errors.New("its body does not match its headers"))
	}
	return entry.Placed(m.seq), nil
}
