package jetstream

import (
	"context"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// To find the next record of a conversation, the server opens every file of the log on the way, and takes no write
// meanwhile. The next record of one turn it finds at once. So a conversation that goes on after a long rest is asked
// about turn by turn.
const (
	// longGap is how many records the server can go through in about the time of mostTurnsAsked requests.
	longGap        = 5000
	mostTurnsAsked = 200
)

// tooLongToAsk remembers the conversations with more turns than that, so that a walk through one lists them only once.
var tooLongToAsk = sharedReads[bool]{most: 64}

// skipGap returns a sequence, no lower than after, up to which the conversation has no record beyond after.
func (s *Store) skipGap(ctx context.Context, conversation turn.ConversationID, after uint64) (uint64, error) {
	// From the log's start, the server finds the first record at once.
	if after == 0 || s.latestRead.Load() < after+longGap || !s.mayListTurns() {
		return after, nil
	}
	// The end is read first, so every turn with a record up to there is among the ids.
	end, err := s.End(ctx)
	if err != nil {
		return 0, err
	}
	var ids []turn.ID
	err = tooLongToAsk.use(ctx, readKey{store: s, id: turn.ID(conversation)}, func(tooLong *bool) error {
		if *tooLong {
			return errTooLongToAsk
		}
		listed, err := s.turnIDs(ctx, conversation)
		if *tooLong = len(listed) > mostTurnsAsked; *tooLong {
			return errTooLongToAsk
		}
		ids = slices.Collect(maps.Keys(listed))
		return err
	})
	if errors.Is(err, errTooLongToAsk) {
		return after, nil
	} else if err != nil {
		return 0, err
	}
	next, err := s.firstRecordOf(ctx, ids, after)
	return max(after, min(next-1, end)), err
}

// mayListTurns reports whether the login is known to have that right. A worker's own login lacks it.
func (s *Store) mayListTurns() bool { return s.conn.Opts.InProcessServer != nil || s.openedLog.Load() }

var errTooLongToAsk = errors.New("the conversation has too many turns to ask about each")

// firstRecordOf returns the first sequence beyond after at which one of the turns has a record, or noEnd.
func (s *Store) firstRecordOf(ctx context.Context, ids []turn.ID, after uint64) (uint64, error) {
	seqs := slices.Repeat([]uint64{noEnd}, len(ids)+1)
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(rowsAtOnce)
	for index, id := range ids {
		reads.Go(func() error {
			found, err := s.get(ctx, turnArea, selector{Seq: after + 1, Next: s.subject(turnArea, string(id))})
			if err == nil {
				seqs[index] = found.seq
			} else if !errors.Is(err, lanes.ErrAbsent) {
				return err
			}
			return nil
		})
	}
	err := reads.Wait()
	return slices.Min(seqs), err
}
