package dispatcher

import (
	"context"
	"errors"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

const (
	longestSweepGap = 10 * time.Minute
	retrySweepGap   = 15 * time.Second
	sweepBatch      = 5000
	// orphanAge is longer than any submit takes between writing an object and naming it.
	orphanAge = 10 * time.Minute
)

// keepSweeping starts with a sweep, since a private store is only ever open for moments.
func (s *Service) keepSweeping(ctx context.Context) {
	for {
		// The retention is read each time, since a service that started later may have changed it.
		retention, err := s.store.Retention(ctx)
		gap := retrySweepGap
		if err == nil && retention > 0 {
			gap, err = min(retention/4, longestSweepGap), s.sweepConversations(ctx, retention)
		}
		err = errors.Join(err, s.store.SweepTickets(ctx, s.releaser.Spent), s.store.SweepObjects(ctx, orphanAge))
		if err != nil && ctx.Err() == nil {
			s.options.Log.Warn().Err(err).Msg("the sweep did not finish; the next one goes on from here")
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(gap):
		}
	}
}

// sweepConversations goes through the index rows that have outlived the retention. Every conversation's last turn
// has a row, so each idle one is met exactly when it falls due, and none is looked at twice.
func (s *Service) sweepConversations(ctx context.Context, retention time.Duration) error {
	head, _ := s.releaser.Unindexed()
	due := time.Now().Add(-retention)
	latest, swept := map[turn.ConversationID]lanes.Row{}, uint64(0)
	for row, err := range s.store.RowsAfter(ctx, head, 0) {
		if err != nil {
			return err
		}
		if row.At.After(due) {
			break
		}
		if latest[row.ID.Conversation()], swept = row, row.Seq; len(latest) == sweepBatch {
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

// expireAll deals with each conversation's latest row up to a sequence, and then trims the index to there.
func (s *Service) expireAll(ctx context.Context, head lanes.Checkpoint, latest map[turn.ConversationID]lanes.Row, through uint64) error {
	var expiries errgroup.Group
	expiries.SetLimit(loadWidth)
	for _, row := range latest {
		expiries.Go(func() error { return s.expire(ctx, row) })
	}
	if err := expiries.Wait(); err != nil {
		return err
	}
	return s.store.TrimIndex(ctx, head, through)
}

// expire removes a row's conversation if that row is the last that happened in it. The removal is a turn like any
// other, so it cannot overtake one that arrives meanwhile. What it leaves behind goes when its own row falls due.
func (s *Service) expire(ctx context.Context, row lanes.Row) error {
	conversation := row.ID.Conversation()
	latest, err := s.store.Latest(ctx, conversation)
	switch {
	case errors.Is(err, lanes.ErrAbsent):
		return nil
	case err != nil:
		return err
	case latest.Seq != row.Seq || len(s.releaser.OpenBefore(conversation, endOfLog)) > 0:
		return nil
	case latest.Erased():
		return s.store.DeleteTombstone(ctx, conversation, latest.Seq)
	default:
		_, err := s.queueErasure(ctx, conversation.Turn("expiry at "+strconv.FormatUint(row.Seq, 10)), lanes.OpExpire, lanes.Plan{IdleSince: row.Seq})
		return err
	}
}
