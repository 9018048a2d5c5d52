package scheduler

import (
	"context"
	"time"

	"github.com/turnpike/turnpike/lanes"
)

// A running turn's holder is the worker that claimed it. This file deals with holders that are gone or must stop.

// redeliver returns the ticket of a holder that is known to be gone to its lane. Another worker then gets the ticket
// at once, rather than at the end of its lease.
func (s *Scheduler) redeliver(last lanes.Entry) error {
	s.store.Nak(lanes.Delivery{Ticket: last.ClaimedTicket(), Receipt: last.Receipt}, 0)
	return nil
}

// reclaim takes a running turn from its holder, if that no longer runs it. This counts as a crash, so the turn is
// requeued only if it is safe to run again.
func (s *Scheduler) reclaim(last lanes.Entry) error {
	if abandoned, err := s.abandoned(last); err != nil || !abandoned {
		return err
	}
	next := last.Crash(s.options.Limits.Crashes, s.options.Fleet.Now())
	if next.Kind != lanes.Finished {
		next = next.Enqueue(lanes.Requeued, time.Time{})
	}
	if err := s.replace(last, next, nil); err != nil {
		return err
	}
	return s.withdrawIfSpent(last.ClaimedTicket())
}

// withdrawIfSpent removes a ticket, unless a worker has claimed the turn with it in the meantime.
func (s *Scheduler) withdrawIfSpent(ticket lanes.Ticket) error {
	current, err := s.store.Last(s.ctx, ticket.Turn)
	if err != nil || !ticket.SpentBy(current) {
		return err
	}
	return s.store.Withdraw(s.ctx, ticket)
}

// abandoned reports whether the holder has certainly stopped running the turn. Either it says so, or it is silent and
// its lease is over, by which time its CLIs have been killed.
func (s *Scheduler) abandoned(last lanes.Entry) (bool, error) {
	if running, err := s.askHolder(last); err == nil {
		return !running, nil
	}
	left, err := s.presence.LeaseLeft(s.ctx, last.Holder)
	return left <= 0, err
}

// askHolder asks whether a turn's holder still runs it, and tells it to stop if the turn is cancelled.
func (s *Scheduler) askHolder(last lanes.Entry) (running bool, _ error) {
	request := lanes.WorkerRequest{Kind: lanes.RequestHolds, Delivery: lanes.Delivery{Ticket: last.ClaimedTicket()}}
	if last.Cancel {
		request.Kind = lanes.RequestCancel
	}
	return s.store.Ask(s.ctx, last.Holder, request)
}

// Cancel stops a turn and returns its last entry. For a running turn it waits until the holder has stopped, but no
// longer than maxWait. The request is in the log by then, so it takes effect whatever becomes of the holder.
// A forget or an expiry is never cancelled, because it may be half done.
func (s *Scheduler) Cancel(ctx context.Context, last lanes.Entry, maxWait time.Duration) (lanes.Entry, error) {
	last, err := lanes.UpdateAndTell(ctx, s.store, last, func(last lanes.Entry) (lanes.Entry, *lanes.Payload, bool) {
		cancellable := last.Kind != lanes.Finished && !last.Cancel && !last.Op.Erases()
		return last.RequestCancel(s.options.Fleet.Now()), nil, cancellable
	})
	if err != nil || !last.Cancel {
		return last, err
	}
	_, _ = s.askHolder(last) // If the holder misses this, a later pass asks again.
	waiting, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	finished := func() bool { return s.position >= last.Seq && s.queue.find(last.Turn.ID) == nil }
	_ = s.await(waiting, finished) // The entry that is returned shows whether the turn finished in time.
	return s.store.Last(ctx, last.Turn.ID)
}
