package jetstream

import (
	"context"
	"errors"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// Erase implements lanes.ReleaserStore. The log goes last, since it tells which objects are the earlier turns'.
func (s *Store) Erase(ctx context.Context, conversation turn.ConversationID, before uint64, thoroughly bool) error {
	everyTurn := string(conversation) + ".*"
	err := s.eraseObjects(ctx, everyTurn, thoroughly, func(_ message, last lanes.Entry, exists bool) bool {
		return exists && last.Plan.Accepted < before
	})
	if err != nil {
		return err
	}
	if err := s.remove(ctx, preludeArea, string(conversation), 0, thoroughly); err != nil {
		return err
	}
	if err := s.purge(ctx, deltaArea, everyTurn, 0); err != nil {
		return err
	}
	if err := s.remove(ctx, turnArea, everyTurn, before, thoroughly); err != nil {
		return err
	}
	// A turn that was cancelled after the forget was accepted has its last entries beyond that sequence.
	for after := before; ; {
		later, err := s.Next(ctx, conversation, after)
		if errors.Is(err, lanes.ErrAbsent) {
			return nil
		} else if err != nil {
			return err
		}
		if after = later.Seq; later.Plan.Accepted < before {
			if err := s.shred(ctx, turnArea, later.Seq); err != nil {
				return err
			}
		}
	}
}

// remove is purge, after overwriting each message on disk if thoroughly. A purge alone leaves the bytes in their file.
func (s *Store) remove(ctx context.Context, area area, filter string, before uint64, thoroughly bool) error {
	for after := uint64(0); thoroughly; {
		found, err := s.get(ctx, area, selector{Seq: after + 1, Next: s.subject(area, filter)})
		if errors.Is(err, lanes.ErrAbsent) || err == nil && before > 0 && found.seq >= before {
			return nil
		}
		if err == nil {
			err = s.shred(ctx, area, found.seq)
		}
		if err != nil {
			return err
		}
		after = found.seq
	}
	return s.purge(ctx, area, filter, before)
}

// eraseObjects removes the objects of each turn that doomed picks, given its newest piece and its last entry.
func (s *Store) eraseObjects(ctx context.Context, filter string, thoroughly bool, doomed func(piece message, last lanes.Entry, exists bool) bool) error {
	stream, err := s.open(ctx, objectArea)
	if err != nil || stream.CachedInfo().State.Msgs == 0 {
		return err
	}
	subjects, err := subjectsOf(ctx, stream, s.subject(objectArea, filter))
	if err != nil {
		return err
	}
	for _, subject := range subjects {
		id := turn.ID(s.tail(objectArea, subject))
		piece, err := s.get(ctx, objectArea, selector{Last: subject})
		var last lanes.Entry
		if err == nil {
			last, err = s.Last(ctx, id)
		}
		if errors.Is(err, lanes.ErrNewer) || errors.Is(err, lanes.ErrAbsent) && piece.seq == 0 {
			continue
		} else if err != nil && !errors.Is(err, lanes.ErrAbsent) {
			return err
		}
		if doomed(piece, last, err == nil) {
			if err := s.remove(ctx, objectArea, string(id), piece.seq+1, thoroughly); err != nil {
				return err
			}
		}
	}
	return nil
}

// SweepObjects removes the objects of turns that do not exist, once no submit can still be writing them.
func (s *Store) SweepObjects(ctx context.Context, olderThan time.Duration) error {
	return s.eraseObjects(ctx, ">", false, func(piece message, _ lanes.Entry, exists bool) bool {
		return !exists && time.Since(piece.at) > olderThan
	})
}

// Bury removes the last traces of an erased conversation: its log up to a sequence, and its tombstone.
func (s *Store) Bury(ctx context.Context, conversation turn.ConversationID, through uint64) error {
	stored, err := s.memory(ctx, conversation)
	if err == nil && stored.Revision > 0 && stored.Seq <= through {
		err = s.purge(ctx, sessionArea, string(conversation), stored.Revision+1)
	}
	if err != nil {
		return err
	}
	return s.purge(ctx, turnArea, string(conversation)+".*", through+1)
}
