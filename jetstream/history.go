package jetstream

import (
	"context"
	"errors"
	"slices"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// This file checks whether things that were derived from the log belong to the history that the log has now. Each check
// reads the derived record first and the log second, since the log of the same history can only have grown meanwhile.

var errNoLeader = errors.New("the stream is electing a leader")

// state returns a stream's state as its leader has it. During an election, a replica that lags may answer instead.
func (s *Store) state(ctx context.Context, area area) (natsjs.StreamState, error) {
	info, err := s.info(ctx, area)
	if err != nil {
		return natsjs.StreamState{}, err
	}
	if info.Config.Replicas > 1 && info.Cluster != nil && info.Cluster.Leader == "" {
		return natsjs.StreamState{}, errNoLeader
	}
	return info.State, nil
}

// CheckAnchor returns lanes.ErrOtherHistory unless the log has the anchor's record, or had it until it was erased.
func (s *Store) CheckAnchor(ctx context.Context, anchor lanes.Anchor) error {
	if anchor.Seq == 0 {
		return nil
	}
	found, err := s.get(ctx, turnArea, selector{Seq: anchor.Seq})
	switch {
	case err == nil && (anchor.At.IsZero() || found.at.Equal(anchor.At)):
		return nil
	case err == nil:
		return lanes.ErrOtherHistory
	case !errors.Is(err, lanes.ErrAbsent):
		return err
	}
	log, err := s.state(ctx, turnArea)
	switch {
	case err != nil:
		return err
	case log.LastSeq < anchor.Seq:
		return lanes.ErrOtherHistory
	case anchor.At.IsZero():
		return nil
	}
	// The record is erased. If it was of another history, the records that took the places before it are younger.
	before, err := s.recordBefore(ctx, anchor.Seq)
	if err == nil && before.at.After(anchor.At) {
		return lanes.ErrOtherHistory
	}
	return err
}

// CheckCopiedAnchor is CheckAnchor for a log that may have been restored from a backup, which stores each record anew
// at a later time. It then goes by the times inside the entries. finishedAt is that of the anchor's turn, if known.
func (s *Store) CheckCopiedAnchor(ctx context.Context, anchor lanes.Anchor, finishedAt time.Time) error {
	if err := s.CheckAnchor(ctx, anchor); !errors.Is(err, lanes.ErrOtherHistory) {
		return err
	}
	if err := s.CheckAnchor(ctx, lanes.Anchor{Seq: anchor.Seq}); err != nil {
		return err
	}
	found, err := s.recordBefore(ctx, anchor.Seq+1)
	if err != nil {
		return err
	}
	entry, _ := s.entry(found) // An unreadable entry has no times, and no listing shows it.
	same := !entry.Turn.CreatedAt.After(anchor.At) && !entry.Turn.FinishedAt.After(anchor.At)
	if entry.Seq == anchor.Seq && !finishedAt.IsZero() {
		same = entry.Turn.FinishedAt.Equal(finishedAt)
	}
	if !same {
		return lanes.ErrOtherHistory
	}
	return nil
}

// recordBefore returns the log's last record before a sequence, or the zero message. NATS only looks forward, so this
// is a binary search.
func (s *Store) recordBefore(ctx context.Context, seq uint64) (before message, _ error) {
	for low, high := uint64(1), seq; low < high; {
		middle := low + (high-low)/2
		found, err := s.get(ctx, turnArea, selector{Seq: middle, Next: s.subject(turnArea, ">")})
		if err != nil && !errors.Is(err, lanes.ErrAbsent) {
			return before, err
		}
		if err == nil && found.seq < seq {
			before = found
			low = found.seq + 1
		} else {
			high = middle
		}
	}
	return before, nil
}

// EventAt returns the log event at a sequence. Its header is empty if the record is malformed or in a later format.
func (s *Store) EventAt(ctx context.Context, seq uint64) (lanes.LogEvent, error) {
	if seq == 0 {
		return lanes.LogEvent{}, lanes.ErrAbsent
	}
	found, err := s.get(ctx, turnArea, selector{Seq: seq})
	if err != nil {
		return lanes.LogEvent{}, err
	}
	event, _ := s.logEvent(found)
	return event, nil
}

// checkSource returns lanes.ErrOtherHistory if the log never reached a sequence, or has an entry there that isSource
// rejects. It returns lanes.ErrAbsent if the entry is erased.
func (s *Store) checkSource(ctx context.Context, seq uint64, isSource func(lanes.LogEvent) bool) error {
	event, err := s.EventAt(ctx, seq)
	if errors.Is(err, lanes.ErrAbsent) {
		if err := s.CheckAnchor(ctx, lanes.Anchor{Seq: seq}); err != nil {
			return err
		}
	}
	if err == nil && event.Kind != "" && !isSource(event) {
		return lanes.ErrOtherHistory
	}
	return err
}

func (s *Store) checkTicket(ctx context.Context, ticket lanes.Ticket) error {
	return s.checkSource(ctx, ticket.Seq, func(event lanes.LogEvent) bool { return event.ID == ticket.Turn })
}

func (s *Store) checkConversation(ctx context.Context, id turn.ConversationID, stored storedConversation) error {
	return s.checkSource(ctx, stored.Seq, func(event lanes.LogEvent) bool {
		if event.ID.Conversation() != id || event.Conversation == nil {
			return false
		}
		return event.State != turn.Succeeded || event.Conversation.At.Equal(stored.At)
	})
}

// drift is how the derived streams disagree with the log. The zero value means that they agree.
type drift struct {
	// lost is a record that they were derived from and that the log lacks.
	lost lanes.Anchor
	// sessionsBehind says that the sessions bucket lacks states which the checkpoint takes for saved.
	sessionsBehind bool
}

func (d drift) found() bool { return d.lost.Seq > 0 || d.sessionsBehind }

// findDrift compares the log with the latest page, conversation state and ticket. It takes a few reads.
func (s *Store) findDrift(ctx context.Context) (drift, error) {
	last, err := s.lastPage(ctx)
	if err != nil {
		return drift{}, err
	}
	anchors := []lanes.Anchor{{Seq: last.Through}}
	if len(last.Rows) > 0 {
		row := last.Rows[len(last.Rows)-1]
		anchors = []lanes.Anchor{{Seq: row.Seq, At: row.At}, {Seq: last.Through}}
	}
	for _, anchor := range anchors {
		if err := s.CheckAnchor(ctx, anchor); errors.Is(err, lanes.ErrOtherHistory) {
			return drift{lost: anchor}, nil
		} else if err != nil {
			return drift{}, err
		}
	}
	for _, area := range []area{sessionArea, laneArea} {
		if anchor, err := s.checkNewest(ctx, area); errors.Is(err, lanes.ErrOtherHistory) {
			return drift{lost: anchor}, nil
		} else if err != nil && !errors.Is(err, lanes.ErrAbsent) {
			return drift{}, err
		}
	}
	behind, err := s.sessionsBehind(ctx, last)
	return drift{sessionsBehind: behind}, err
}

// checkNewest checks the newest conversation state or ticket, and returns where it was derived from. The anchor's time
// is that of the derived record, which is a little later than its source's.
func (s *Store) checkNewest(ctx context.Context, area area) (lanes.Anchor, error) {
	found, err := s.getLast(ctx, area, ">")
	if err != nil {
		return lanes.Anchor{}, err
	}
	if area == laneArea {
		ticket, err := s.ticket(found)
		if err != nil {
			return lanes.Anchor{}, lanes.ErrAbsent
		}
		return lanes.Anchor{Seq: ticket.Seq, At: found.at}, s.checkTicket(ctx, ticket)
	}
	stored, err := decode[storedConversation](found, nil)
	if err != nil {
		return lanes.Anchor{}, lanes.ErrAbsent
	}
	id := turn.ConversationID(s.tail(area, found.subject))
	return lanes.Anchor{Seq: stored.Seq, At: found.at}, s.checkConversation(ctx, id, stored)
}

// sessionsBehind reports whether the sessions bucket is older than a page of the index.
func (s *Store) sessionsBehind(ctx context.Context, last page) (bool, error) {
	if last.Sessions > 0 {
		bucket, err := s.state(ctx, sessionArea)
		return bucket.LastSeq < last.Sessions, err
	}
	// Earlier releases did not note the bucket's end, so the page's latest success stands in for it.
	for _, row := range slices.Backward(last.Rows) {
		event, err := s.EventAt(ctx, row.Seq)
		if err != nil && !errors.Is(err, lanes.ErrAbsent) {
			return false, err
		}
		if event.State == turn.Succeeded && event.Conversation != nil {
			stored, err := s.conversation(ctx, row.ID.Conversation())
			return stored.Seq < row.Seq, err
		}
	}
	return false, nil
}
