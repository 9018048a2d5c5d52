package dispatcher

import (
	"context"
	"errors"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

const (
	longestSweepGap = 10 * time.Minute
	retrySweepGap   = 15 * time.Second
	sweepBatch      = 5000
	// orphanAge is when an object that no entry refers to is deleted. It is longer than any submit takes between
	// writing an object and writing its entry.
	orphanAge = 10 * time.Minute
)

// keepSweeping removes expired conversations, used tickets and orphaned objects from time to time. The first sweep
// comes at once, since a command's private store is only ever open for moments.
func (s *Service) keepSweeping(ctx context.Context) {
	for {
		// The retention is read each time, since a service that started later may have changed it.
		retention, err := s.store.Retention(ctx)
		gap := retrySweepGap
		if err == nil && retention > 0 {
			gap = min(retention/4, longestSweepGap)
			err = s.sweepConversations(ctx, retention)
		}
		err = errors.Join(err, s.store.SweepTickets(ctx, s.scheduler.Spent), s.store.SweepObjects(ctx, orphanAge))
		if err != nil && ctx.Err() == nil {
			s.options.Log.Warn().Err(err).Msg("the sweep did not finish; the next one goes on from here")
		}
		if !retry.Sleep(ctx, gap) {
			return
		}
	}
}

// sweepConversations goes through the index rows that have outlived the retention. Every conversation's last turn
// has a row, so each idle one is met exactly when it falls due, and none is looked at twice.
func (s *Service) sweepConversations(ctx context.Context, retention time.Duration) error {
	head, _ := s.scheduler.Unindexed()
	due := time.Now().Add(-retention)
	latest := map[turn.ConversationID]lanes.Row{}
	var swept uint64
	for row, err := range s.store.RowsAfter(ctx, head, 0) {
		if err != nil {
			return err
		}
		if row.At.After(due) {
			break
		}
		latest[row.ID.Conversation()] = row
		swept = row.Seq
		if len(latest) == sweepBatch {
			if err := s.expireAll(ctx, head, latest, swept); err != nil {
				return err
			}
			clear(latest)
		}
	}
	if len(latest) == 0 {
		return nil
	}
	return s.expireAll(ctx, head, latest, swept)
}

// expireAll calls expire for each conversation's latest row, and then drops the index's rows up to through.
func (s *Service) expireAll(
	ctx context.Context, head lanes.Checkpoint, latest map[turn.ConversationID]lanes.Row, through uint64,
) error {
	var expiries errgroup.Group
	expiries.SetLimit(callsAtOnce)
	for _, row := range latest {
		expiries.Go(func() error { return s.expire(ctx, row) })
	}
	if err := expiries.Wait(); err != nil {
		return err
	}
	return s.store.TrimIndex(ctx, head, through)
}

// expire removes a row's conversation if that row is the last that happened in it. The removal is a turn like any
// other, so it cannot overtake one that arrives meanwhile. It leaves a tombstone, which is deleted when the
// removal's own row falls due.
func (s *Service) expire(ctx context.Context, row lanes.Row) error {
	conversation := row.ID.Conversation()
	latest, err := s.store.Latest(ctx, conversation)
	switch {
	case errors.Is(err, lanes.ErrAbsent):
		return nil
	case err != nil:
		return err
	case latest.Seq != row.Seq || len(s.scheduler.OpenBefore(conversation, endOfLog)) > 0:
		return nil
	case latest.Erased():
		return s.store.DeleteTombstone(ctx, conversation, latest.Seq)
	default:
		id := conversation.Turn("expiry at " + strconv.FormatUint(row.Seq, 10))
		_, err := s.queueErasure(ctx, id, lanes.OpExpire, lanes.Plan{IdleSince: row.Seq})
		return err
	}
}
