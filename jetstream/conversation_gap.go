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
	var ids map[turn.ID]bool
	var end uint64
	var tooLong bool
	err := tooLongToAsk.use(ctx, readKey{store: s, id: turn.ID(conversation)}, func(known *bool) (err error) {
		if !*known {
			ids, end, err = s.turnIDs(ctx, conversation)
			*known = len(ids) > mostTurnsAsked
		}
		tooLong = *known
		return err
	})
	if err != nil || tooLong {
		return after, err
	}
	next, err := s.firstRecordOf(ctx, slices.Collect(maps.Keys(ids)), after)
	return max(after, min(next-1, end)), err
}

// mayListTurns reports whether the login is known to have that right. A worker's own login lacks it.
func (s *Store) mayListTurns() bool { return s.conn.Opts.InProcessServer != nil || s.openedLog.Load() }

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
