package jetstream

import (
	"context"
	"errors"
	"fmt"
	"strings"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// Reconcile implements scheduler.Store. Dispatchers may run it at once, or while another already schedules. So each
// step removes only records that it has found wrong, and the index, which is the main evidence, goes last.
func (s *Store) Reconcile(ctx context.Context, recovery lanes.Recovery) (lanes.Checkpoint, error) {
	// The index's end is read before it is judged, so that no page that was rebuilt meanwhile is removed.
	index, err := s.state(ctx, indexArea)
	if err != nil {
		return lanes.Checkpoint{}, err
	}
	drift, err := s.findDrift(ctx)
	if err != nil {
		return lanes.Checkpoint{}, err
	}
	lost := drift.lost
	if err := s.CheckAnchor(ctx, recovery.Seen); errors.Is(err, lanes.ErrOtherHistory) {
		lost = recovery.Seen
	} else if err != nil {
		return lanes.Checkpoint{}, err
	}
	if lost.Seq > 0 {
		text := fmt.Sprintf("%s has lost its latest entries, up to %d or later: it was cut short, or is an older copy",
			s.stream(turnArea), lost.Seq)
		if err := s.report(ctx, finding{Text: text, Lost: lost}); err != nil {
			return lanes.Checkpoint{}, err
		}
	}
	if drift.sessionsBehind {
		text := fmt.Sprintf("%s was older than page %d of the index; the log has the states that it lacked",
			s.stream(sessionArea), index.LastSeq)
		if err := s.report(ctx, finding{Text: text}); err != nil {
			return lanes.Checkpoint{}, err
		}
	}
	if recovery.ReportOnly && drift.found() {
		return lanes.Checkpoint{}, nil
	}
	if err := s.answerLosses(ctx, recovery); err != nil {
		return lanes.Checkpoint{}, err
	}
	if lost.Seq > 0 && !recovery.ReportOnly {
		if err := s.dropOtherHistory(ctx); err != nil {
			return lanes.Checkpoint{}, err
		}
	}
	if drift.found() {
		if err := s.purge(ctx, indexArea, ">", index.LastSeq+1); err != nil {
			return lanes.Checkpoint{}, err
		}
		s.log.Warn().Bool("sessionsBehind", drift.sessionsBehind).
			Msg("rebuilding the index, the checkpoint and the conversation states from the log")
	}
	return s.Checkpoint(ctx)
}

// dropOtherHistory removes what was derived from entries that the log does not have.
func (s *Store) dropOtherHistory(ctx context.Context) error {
	if err := s.allowPreludeDeletes(ctx); err != nil {
		return err
	}
	// Hints and events do not say where they came from, and may be lost at any time.
	for _, area := range []area{hintArea, deltaArea} {
		// A single server loses the whole stream of deltas when it restarts, since that is in memory.
		if err := s.purge(ctx, area, ">", 0); err != nil && !errors.Is(err, natsjs.ErrStreamNotFound) {
			return err
		}
	}
	repaired := map[area]int{}
	for _, step := range []struct {
		area   area
		check  func(context.Context, message) error
		repair func(context.Context, area, message) error
	}{
		{keyArea, s.checkStoredOutcome, s.dropRecord},
		{preludeArea, s.checkStoredPrelude, s.dropRecord},
		{laneArea, s.checkStoredTicket, s.dropRecord},
		{sessionArea, s.checkStoredConversation, func(ctx context.Context, _ area, found message) error {
			return s.rebuildConversation(ctx, turn.ConversationID(s.tail(sessionArea, found.subject)), found.seq)
		}},
	} {
		for found, err := range s.scan(ctx, step.area, ">", 0) {
			if err == nil {
				err = step.check(ctx, found)
			}
			if errors.Is(err, lanes.ErrOtherHistory) || errors.Is(err, lanes.ErrAbsent) {
				repaired[step.area]++
				err = step.repair(ctx, step.area, found)
			}
			if err != nil && !errors.Is(err, lanes.ErrMalformed) && !errors.Is(err, lanes.ErrNewer) {
				return err
			}
		}
	}
	s.log.Warn().Int("sessions", repaired[sessionArea]).Int("tickets", repaired[laneArea]).
		Int("preludes", repaired[preludeArea]).Int("keys", repaired[keyArea]).
		Msg("rebuilt the records that were ahead of the log, and dropped the hints and deltas")
	return nil
}

// dropRecord overwrites only a prelude on disk, since the other derived records hold no text.
func (s *Store) dropRecord(ctx context.Context, area area, found message) error {
	return s.deleteMessage(ctx, area, deletion{Seq: found.seq, KeepBytes: area != preludeArea})
}

func (s *Store) checkStoredTicket(ctx context.Context, found message) error {
	ticket, err := s.ticket(found)
	if err != nil {
		return err
	}
	return s.checkTicket(ctx, ticket)
}

func (s *Store) checkStoredConversation(ctx context.Context, found message) error {
	stored, err := decode[storedConversation](found, nil)
	if err != nil {
		return err
	}
	return s.checkConversation(ctx, turn.ConversationID(s.tail(sessionArea, found.subject)), stored)
}

func (s *Store) checkStoredPrelude(ctx context.Context, found message) error {
	stored, err := decode[storedPrelude](found, nil)
	if err != nil {
		return err
	}
	return s.checkSource(ctx, stored.Fence, func(event lanes.LogEvent) bool {
		return string(event.ID.Conversation()) == s.tail(preludeArea, found.subject) && !event.At.After(found.at)
	})
}

// checkStoredOutcome rejects the outcome of a reset or forget that did not happen in this history, where it would make
// a repeat of the request do nothing. The other keys only name turns, which are looked up in the log at each use.
func (s *Store) checkStoredOutcome(ctx context.Context, found message) error {
	if strings.Count(s.tail(keyArea, found.subject), ".") != 2 {
		return nil
	}
	outcome, err := decode[Outcome](found, nil)
	if err != nil {
		return err
	}
	// An outcome is kept when a later forget erases everything before it.
	first, err := s.Next(ctx, outcome.Turn.ID.Conversation(), 0)
	switch {
	case errors.Is(err, lanes.ErrAbsent):
		return s.CheckAnchor(ctx, lanes.Anchor{Seq: outcome.Turn.Order})
	case err == nil && first.Seq <= outcome.Turn.Order:
		return lanes.ErrOtherHistory
	default:
		return err
	}
}

// rebuildConversation replaces a conversation's state with what the log says, unless the bucket's value is by now later
// than the given revision.
func (s *Store) rebuildConversation(ctx context.Context, id turn.ConversationID, revision uint64) error {
	rebuilt, err := s.conversationInLog(ctx, id)
	if err != nil {
		return err
	}
	if rebuilt.Seq == 0 {
		return s.purge(ctx, sessionArea, string(id), revision+1)
	}
	if err := s.putConversation(ctx, id, rebuilt, revision); !errors.Is(err, lanes.ErrConflict) {
		return err
	}
	return nil
}
