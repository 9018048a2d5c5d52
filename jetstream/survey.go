package jetstream

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// removalsWait is how long the server may take to list every record that was removed from a stream.
const removalsWait = 30 * time.Second

// span is a run of sequences, both ends included.
type span struct{ first, last uint64 }

func (s span) String() string {
	if s.first == s.last {
		return fmt.Sprintf("record %d", s.first)
	}
	return fmt.Sprintf("records %d to %d", s.first, s.last)
}

// spans is a set of sequences, in order.
type spans []span

// add appends a run that lies after all the others. The run may be empty.
func (s *spans) add(first, last uint64) {
	switch count := len(*s); {
	case first > last:
	case count > 0 && (*s)[count-1].last+1 == first:
		(*s)[count-1].last = last
	default:
		*s = append(*s, span{first, last})
	}
}

func (s spans) has(seq uint64) bool {
	index := sort.Search(len(s), func(index int) bool { return s[index].last >= seq })
	return index < len(s) && s[index].first <= seq
}

// survey is what a reading of one stream found missing.
type survey struct {
	// state is the stream's when the reading began.
	state natsjs.StreamState
	// gaps has the sequences that gave no record, for whatever reason.
	gaps spans
}

// survey shows visit every record of a stream from a sequence on.
func (s *Store) survey(ctx context.Context, area area, from uint64, visit func(message)) (result survey, err error) {
	if result.state, err = s.state(ctx, area); err != nil {
		return result, err
	}
	next := max(from, 1)
	take := func(found message) {
		result.gaps.add(next, found.seq-1)
		next = found.seq + 1
		visit(found)
	}
	for found, err := range s.scan(ctx, area, ">", next) {
		if err != nil {
			return result, err
		}
		take(found)
	}
	// The scan may have read a replica that lags, or have been ended by a damaged block. The server cuts such a block
	// short when it first meets it, so it can be passed at the second try.
	for range 2 {
		for found, err := range s.walk(ctx, area, ">", next-1) {
			if err != nil {
				return result, err
			}
			if found.seq > result.state.LastSeq {
				break
			}
			take(found)
		}
	}
	result.gaps.add(next, result.state.LastSeq)
	return result, nil
}

// unreadable returns the gaps that the server did not remove on request: those that it reports as lost, and those that
// it still counts as stored, which have failed their checksum.
func (s *Store) unreadable(ctx context.Context, area area, gaps spans) (bad spans, _ error) {
	if len(gaps) == 0 {
		return nil, nil
	}
	stream, err := s.open(ctx, area)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, removalsWait)
	defer cancel()
	info, err := stream.Info(ctx, natsjs.WithDeletedDetails(true))
	if err != nil {
		return nil, fmt.Errorf("list what was removed from %s: %w", s.stream(area), err)
	}
	state := info.State
	var seqs []uint64
	if state.Lost != nil {
		seqs = state.Lost.Msgs
	}
	for _, gap := range gaps {
		for seq := max(gap.first, state.FirstSeq); seq <= min(gap.last, state.LastSeq) && state.Msgs > 0; seq++ {
			if _, removed := slices.BinarySearch(state.Deleted, seq); removed {
				continue
			}
			// On a cluster the gap may be a replica's that has applied a removal ahead of the leader.
			if _, err := s.get(ctx, area, selector{Seq: seq}); errors.Is(err, lanes.ErrAbsent) {
				seqs = append(seqs, seq)
			}
		}
	}
	slices.Sort(seqs)
	for _, seq := range slices.Compact(seqs) {
		bad.add(seq, seq)
	}
	return bad, nil
}

// logSurvey is a survey of the log, with what its entries say.
type logSurvey struct {
	survey
	malformed spans
	// open has the latest entry of each turn that has not finished, without its payload.
	open map[turn.ID]lanes.Entry
	// erased has, for each conversation with a forget or an expiry, the sequence before which records may be missing.
	erased map[turn.ConversationID]uint64
	// states has the sequence of each conversation's latest whole state.
	states map[turn.ConversationID]uint64
	// pieces has the pieces of objects that each entry lists, by the entry's sequence.
	pieces map[uint64][]uint64
}

func (s *Store) surveyLog(ctx context.Context, from uint64) (_ *logSurvey, err error) {
	log := &logSurvey{
		open: map[turn.ID]lanes.Entry{}, erased: map[turn.ConversationID]uint64{},
		states: map[turn.ConversationID]uint64{}, pieces: map[uint64][]uint64{},
	}
	log.survey, err = s.survey(ctx, turnArea, from, func(found message) {
		entry, err := s.entry(found)
		switch {
		case err == nil:
			log.add(entry)
		case errors.Is(err, lanes.ErrNewer):
			delete(log.open, turn.ID(s.tail(turnArea, found.subject)))
		default:
			log.malformed.add(found.seq, found.seq)
		}
	})
	return log, err
}

func (l *logSurvey) add(entry lanes.Entry) {
	conversation := entry.Turn.ID.Conversation()
	if contents, _, err := readManifest(entry); err == nil {
		var pieces []uint64
		for _, part := range contents.parts() {
			pieces = append(pieces, part.Pieces...)
		}
		if len(pieces) > 0 {
			l.pieces[entry.Seq] = pieces
		}
	}
	if entry.State == turn.Succeeded && entry.Conversation != nil {
		l.states[conversation] = entry.Seq
	}
	if entry.Kind == lanes.Finished {
		delete(l.open, entry.Turn.ID)
		if entry.Op.Erases() {
			l.erased[conversation] = entry.Seq
		}
		return
	}
	if entry.Op.Erases() {
		l.erased[conversation] = math.MaxUint64
	}
	entry.EncodedPayload = nil
	l.open[entry.Turn.ID] = entry
}

// erasedOnPurpose reports whether a forget or an expiry accounts for a missing record of a conversation.
func (s *Store) erasedOnPurpose(ctx context.Context, log *logSurvey, id turn.ConversationID, seq uint64) (bool, error) {
	if log.erased[id] > seq {
		return true, nil
	}
	// The erasure may have begun since the survey.
	for found, err := range s.walk(ctx, turnArea, turnsOf(id), log.state.LastSeq) {
		if err != nil {
			return false, err
		}
		if event, _ := s.logEvent(found); event.Op.Erases() || event.Newer {
			return true, nil
		}
	}
	return false, nil
}
