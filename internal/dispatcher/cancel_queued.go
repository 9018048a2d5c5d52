package dispatcher

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

const (
	// A bulk cancel returns after this many turns or this long, well before a client would send the call again.
	bulkCancelTurns = 5000
	bulkCancelTime  = time.Second
	// cancelsAtOnce lets the store batch the writes, and still leaves room for other callers' writes between them.
	cancelsAtOnce = 32
)

// CancelQueued cancels some of the waiting messages that match, and returns a cursor for the rest. It takes the newest
// first, so that cancelling a conversation's head does not let the turn behind it start.
func (s *Service) CancelQueued(
	ctx context.Context, account string, cancel turn.CancelQueued,
) (turn.CancelledPage, error) {
	page := turn.CancelledPage{IDs: []turn.ID{}}
	listing, err := s.checkCancel(account, cancel.Query)
	if err == nil {
		err = s.sync(ctx)
	}
	if err != nil {
		return page, err
	}
	chosen := listing.openTurns()
	deadline := time.Now().Add(bulkCancelTime)
	handled := 0
	for batch := range slices.Chunk(chosen, cancelsAtOnce) {
		cancelled, err := listing.cancelBatch(ctx, batch, cancel.DryRun)
		if err != nil {
			return page, err
		}
		page.IDs = append(page.IDs, cancelled...)
		handled += len(batch)
		if time.Now().After(deadline) {
			break
		}
	}
	if handled < len(chosen) || len(chosen) > bulkCancelTurns {
		page.Next, page.More = chosen[handled-1].after.String(), true
	}
	return page, nil
}

func (s *Service) checkCancel(account string, query turn.Query) (listing, error) {
	if query.State != "" && query.State != turn.Queued || query.Class != "" || query.Forward {
		return listing{}, turn.Refuse(turn.CodeInvalid,
			"only queued turns are cancelled in bulk, so leave out state, class and forward")
	}
	query.State = turn.Queued
	l, err := s.checkQuery(account, query)
	if err == nil && l.from.phase != amongOpen {
		err = turn.Refuse(turn.CodeInvalid, "%.40q is not a cursor of a cancel; pass the next of the call before",
			query.Cursor)
	}
	l.candidates = bulkCancelTurns
	return l, err
}

// cancelBatch returns the turns of the batch that it cancelled.
func (l listing) cancelBatch(ctx context.Context, batch []listed, dryRun bool) ([]turn.ID, error) {
	ids := make([]turn.ID, len(batch))
	var cancels errgroup.Group
	for index, item := range batch {
		cancels.Go(func() error {
			cancelled, err := l.cancelIfWaiting(ctx, item.id, dryRun)
			if cancelled {
				ids[index] = item.id
			}
			return unlessUnreadable(err)
		})
	}
	err := cancels.Wait()
	return slices.DeleteFunc(ids, func(id turn.ID) bool { return id == "" }), err
}

// cancelIfWaiting never stops a turn that has started: its write and a worker's claim expect the same last entry, so
// the log takes only one of them.
func (l listing) cancelIfWaiting(ctx context.Context, id turn.ID, dryRun bool) (bool, error) {
	s := l.service
	wanted := func(last lanes.Entry) bool { return last.Waiting() && last.Op == "" && l.matches(last.Turn) }
	last, err := retryValue(ctx, s, func(ctx context.Context) (lanes.Entry, error) { return s.store.Last(ctx, id) })
	if err != nil || !wanted(last) {
		return false, err
	}
	if dryRun {
		return true, nil
	}
	ctx, stop := context.WithTimeout(ctx, callWait)
	defer stop()
	last, err = lanes.UpdateAndTell(ctx, s.store, last, func(last lanes.Entry) (lanes.Entry, *lanes.Payload, bool) {
		return last.RequestCancel(s.fleet.Now()), nil, wanted(last)
	})
	return last.State == turn.Cancelled, err
}
