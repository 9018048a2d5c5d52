package jetstream

import (
	"context"
	"errors"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// Erase implements scheduler.Store. The order matters. Objects go before the log's entries, because the entries tell
// which objects belong to the erased turns. Preludes go after the entries, because a worker stops saving a session's
// prelude once the log lacks the session's turn.
func (s *Store) Erase(ctx context.Context, conversation turn.ConversationID, before uint64, secure bool) error {
	if err := s.saveUsageBeforeErasing(ctx); err != nil {
		return err
	}
	everyTurn := turnsOf(conversation)
	if err := s.eraseByTurn(ctx, objectArea, everyTurn, secure, objectsBefore(before)); err != nil {
		return err
	}
	if err := s.purge(ctx, deltaArea, everyTurn, 0); err != nil {
		return err
	}
	if err := s.remove(ctx, turnArea, everyTurn, before, secure); err != nil {
		return err
	}
	if err := s.eraseLaterEntries(ctx, conversation, before); err != nil {
		return err
	}
	if !secure {
		return s.purge(ctx, preludeArea, string(conversation), 0)
	}
	return s.secureDeletePreludes(ctx, conversation, before)
}

// EraseStrays implements scheduler.Store.
func (s *Store) EraseStrays(ctx context.Context, conversation turn.ConversationID, before uint64) error {
	return errors.Join(
		s.eraseLaterEntries(ctx, conversation, before),
		s.eraseByTurn(ctx, objectArea, turnsOf(conversation), true, objectsBefore(before)),
		s.eraseDeltas(ctx, conversation, before),
		s.secureDeletePreludes(ctx, conversation, before),
	)
}

// eraseLaterEntries removes entries that were appended after a forget was accepted, yet belong to what it erases. Those
// are the last entries of the turns that it cancelled, and replays of earlier turns.
func (s *Store) eraseLaterEntries(ctx context.Context, conversation turn.ConversationID, before uint64) error {
	for found, err := range s.walk(ctx, turnArea, turnsOf(conversation), before) {
		if err != nil {
			return err
		}
		later, parseErr := s.entry(found)
		switch {
		case parseErr != nil || later.Turn.Order >= before:
			// The record is not known to belong before the forget, so it stays.
		case later.Plan.Accepted < before:
			err = s.secureDeleteKeepingOutcome(ctx, turnArea, found)
		case later.Turn.ReplayOf != "":
			err = s.EraseReplay(ctx, later.Turn.ID)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// EraseReplay erases a replay that was accepted after the forget of its original. It leaves a blank, cancelled turn in
// its place.
func (s *Store) EraseReplay(ctx context.Context, id turn.ID) error {
	blank, err := lanes.Blank(ctx, s, id)
	if errors.Is(err, lanes.ErrAbsent) {
		return nil
	} else if err != nil {
		return err
	}
	if err := s.saveUsageBeforeErasing(ctx); err != nil {
		return err
	}
	if err := s.remove(ctx, objectArea, string(id), 0, true); err != nil {
		return err
	}
	return s.remove(ctx, turnArea, string(id), blank.Seq, true)
}

// eraseDeltas removes the events of those of a conversation's turns that no longer exist, or whose place in the
// conversation is before a sequence.
func (s *Store) eraseDeltas(ctx context.Context, conversation turn.ConversationID, before uint64) error {
	return s.eraseByTurn(ctx, deltaArea, turnsOf(conversation), false, func(_ message, last *lanes.Entry) bool {
		return last == nil || last.Turn.Order < before
	})
}

// eraseRule says whether to erase a turn's messages in some stream. It is given the newest of those messages and the
// turn's last entry, which is nil if the log lacks the turn.
type eraseRule func(newest message, last *lanes.Entry) bool

// objectsBefore returns the rule that erases the objects of the turns before a forget. If the log lacks the turn, the
// piece's own header tells its place. A turn that is still being submitted has no place yet, and is spared.
func objectsBefore(seq uint64) eraseRule {
	return func(piece message, last *lanes.Entry) bool {
		if last != nil {
			return last.Turn.Order < seq
		}
		order := orderOf(piece)
		return order > 0 && order < seq
	}
}

// eraseByTurn applies a rule to each turn that has messages in a stream whose subjects end in turn ids.
func (s *Store) eraseByTurn(ctx context.Context, area area, filter string, secure bool, shouldErase eraseRule) error {
	stream, err := s.open(ctx, area)
	if err != nil || stream.CachedInfo().State.Msgs == 0 {
		return err
	}
	subjects, err := subjectsOf(ctx, stream, s.subject(area, filter))
	if err != nil {
		return err
	}
	for _, subject := range subjects {
		id := turn.ID(s.tail(area, subject))
		newest, err := s.get(ctx, area, selector{Last: subject})
		if errors.Is(err, lanes.ErrAbsent) {
			continue
		} else if err != nil {
			return err
		}
		last, err := s.Last(ctx, id)
		var erase bool
		switch {
		case err == nil:
			erase = shouldErase(newest, &last)
		case errors.Is(err, lanes.ErrAbsent):
			erase = shouldErase(newest, nil)
		case errors.Is(err, lanes.ErrNewer):
			// The turn is left to a later release.
		default:
			return err
		}
		if !erase {
			continue
		}
		if err := s.remove(ctx, area, string(id), newest.seq+1, secure); err != nil {
			return err
		}
	}
	return nil
}

// SweepObjects removes the objects of turns that the log lacks. It spares young ones, whose turn may still be being
// submitted. It overwrites them on disk, since their conversation may have been forgotten.
func (s *Store) SweepObjects(ctx context.Context, olderThan time.Duration) error {
	return s.eraseByTurn(ctx, objectArea, ">", true, func(piece message, last *lanes.Entry) bool {
		return last == nil && time.Since(piece.at) > olderThan
	})
}

// DeleteTombstone removes the last traces of an erased conversation. Those are its log up to a sequence, any prelude
// that came late, and its tombstone, which is the value in the sessions bucket that says that it was forgotten.
func (s *Store) DeleteTombstone(ctx context.Context, conversation turn.ConversationID, through uint64) error {
	stored, err := s.conversation(ctx, conversation)
	if err == nil && stored.Revision > 0 && stored.Seq <= through {
		err = s.purge(ctx, sessionArea, string(conversation), stored.Revision+1)
	}
	if err == nil {
		err = s.purge(ctx, preludeArea, string(conversation), 0)
	}
	if err != nil {
		return err
	}
	return s.purge(ctx, turnArea, turnsOf(conversation), through+1)
}
