package jetstream

import (
	"context"
	"errors"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// Erase implements lanes.ReleaserStore. The objects go before the log, which tells whose they are. The preludes go
// after it, since a worker saves none for a session that the log lacks.
func (s *Store) Erase(ctx context.Context, conversation turn.ConversationID, before uint64, thoroughly bool) error {
	everyTurn := string(conversation) + ".*"
	if err := s.eraseByTurn(ctx, objectArea, everyTurn, thoroughly, orderedBefore(before)); err != nil {
		return err
	}
	if err := s.purge(ctx, deltaArea, everyTurn, 0); err != nil {
		return err
	}
	if err := s.remove(ctx, turnArea, everyTurn, before, thoroughly); err != nil {
		return err
	}
	if err := s.eraseLaterEntries(ctx, conversation, before); err != nil {
		return err
	}
	if !thoroughly {
		return s.purge(ctx, preludeArea, string(conversation), 0)
	}
	return s.shredPreludes(ctx, conversation, before)
}

// EraseStrays implements lanes.ReleaserStore.
func (s *Store) EraseStrays(ctx context.Context, conversation turn.ConversationID, before uint64) error {
	return errors.Join(
		s.eraseLaterEntries(ctx, conversation, before),
		s.eraseByTurn(ctx, objectArea, string(conversation)+".*", true, orderedBefore(before)),
		s.eraseDeltas(ctx, conversation, before),
		s.shredPreludes(ctx, conversation, before),
	)
}

// eraseLaterEntries removes what lies beyond a forget in the log and belongs before it: the last entries of the turns
// that it cancelled, and the replays of earlier turns.
func (s *Store) eraseLaterEntries(ctx context.Context, conversation turn.ConversationID, before uint64) error {
	for found, err := range s.walk(ctx, turnArea, string(conversation)+".*", before) {
		if err != nil {
			return err
		}
		switch later, unsound := s.entry(found); {
		case unsound != nil || later.Turn.Order >= before:
		case later.Plan.Accepted < before:
			err = s.shredMessage(ctx, turnArea, found)
		case later.Turn.ReplayOf != "":
			err = s.EraseReplay(ctx, later.Turn.ID)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// EraseReplay removes a replay that was stored behind the forget of its original, and leaves a blank cancelled turn.
func (s *Store) EraseReplay(ctx context.Context, id turn.ID) error {
	blank, err := lanes.Blank(ctx, s, id)
	if errors.Is(err, lanes.ErrAbsent) {
		return nil
	} else if err != nil {
		return err
	}
	if err := s.remove(ctx, objectArea, string(id), 0, true); err != nil {
		return err
	}
	return s.remove(ctx, turnArea, string(id), blank.Seq, true)
}

// eraseDeltas removes the events of a conversation's turns that are gone, or belong before a sequence.
func (s *Store) eraseDeltas(ctx context.Context, conversation turn.ConversationID, before uint64) error {
	return s.eraseByTurn(ctx, deltaArea, string(conversation)+".*", false, func(_ message, last *lanes.Entry) bool {
		return last == nil || last.Turn.Order < before
	})
}

// verdict says whether to erase a turn's messages, given the newest of them and its last entry, which is nil if the
// turn does not exist.
type verdict func(newest message, last *lanes.Entry) (doomed bool)

// orderedBefore dooms the objects of the turns that a forget erases. It spares those of a turn still being submitted.
func orderedBefore(seq uint64) verdict {
	return func(piece message, last *lanes.Entry) bool {
		if last != nil {
			return last.Turn.Order < seq
		}
		order := orderOf(piece)
		return order > 0 && order < seq
	}
}

// eraseByTurn removes the messages of each doomed turn from a stream whose subjects are turns' ids.
func (s *Store) eraseByTurn(ctx context.Context, area area, filter string, thoroughly bool, doomed verdict) error {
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
		switch {
		case errors.Is(err, lanes.ErrNewer):
		case err == nil && doomed(newest, &last), errors.Is(err, lanes.ErrAbsent) && doomed(newest, nil):
			if err := s.remove(ctx, area, string(id), newest.seq+1, thoroughly); err != nil {
				return err
			}
		case err != nil && !errors.Is(err, lanes.ErrAbsent):
			return err
		}
	}
	return nil
}

// SweepObjects removes the objects of turns that do not exist, once no submit can still be writing them.
// They are overwritten, since their conversation may have been forgotten.
func (s *Store) SweepObjects(ctx context.Context, olderThan time.Duration) error {
	return s.eraseByTurn(ctx, objectArea, ">", true, func(piece message, last *lanes.Entry) bool {
		return last == nil && time.Since(piece.at) > olderThan
	})
}

// DeleteTombstone removes the last traces of an erased conversation: its log up to a sequence, its tombstone, and any prelude
// that came late.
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
	return s.purge(ctx, turnArea, string(conversation)+".*", through+1)
}
