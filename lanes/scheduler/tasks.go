package scheduler

import (
	"context"
	"errors"
	"time"

	"github.com/turnpike/turnpike/internal/logs"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// startTask has do change a turn in the background, if the turn is still as the review saw it.
// A chore that fails is found again by a later review.
func (r *pass) startTask(open *OpenTurn, do func(last lanes.Entry) error) {
	if open.hasTask {
		return
	}
	open.hasTask = true
	releaser, id, seq := r.Scheduler, open.ID, open.Seq
	r.tasks.add(func() {
		last, err := releaser.Store.Last(releaser.ctx, id)
		erased := errors.Is(err, lanes.ErrAbsent)
		if err == nil && last.Seq == seq {
			err = do(last)
		}
		if err != nil && !erased && releaser.ctx.Err() == nil {
			logs.ForTurn(releaser.Log, id).Warn().Err(err).Msg("could not move a turn on; trying again")
		}
		releaser.endTask(id, seq, erased)
	})
}

func (r *Scheduler) endTask(id turn.ID, seq uint64, erased bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if open := r.queue.find(id); open != nil && open.Seq == seq {
		open.hasTask = false
		if erased {
			r.queue.apply(lanes.LogEvent{Seq: r.position, ID: id, Header: lanes.Header{Kind: lanes.Finished}})
		}
	}
}

// replace appends next unless the turn has changed since last.
func (r *Scheduler) replace(last, next lanes.Entry, cargo *lanes.Payload) error {
	_, err := lanes.UpdateAndTell(r.ctx, r.Store, last, func(current lanes.Entry) (lanes.Entry, *lanes.Payload, bool) {
		return next, cargo, current.Seq == last.Seq
	})
	return err
}

func (r *Scheduler) skip(last lanes.Entry, setback lanes.AttemptFailure) error {
	return r.replace(last, last.AfterFailure(setback, r.Limits.Crashes, time.Now()), nil)
}

func (r *Scheduler) giveUp(last lanes.Entry) error {
	failure := turn.Fail(turn.ClassUnavailable, "the turn waited longer than %s (TURNPIKE_MAX_WAIT) for %s", r.Limits.Wait, last.Provider)
	return r.replace(last, last.Finish(turn.Failed, failure, time.Now()), nil)
}

// redeliver spares the turn of a worker that is known to be gone the rest of its ticket's lease.
func (r *Scheduler) redeliver(last lanes.Entry) error {
	r.Store.Nak(lanes.Delivery{Ticket: last.ClaimedTicket(), Receipt: last.Receipt}, 0)
	return nil
}

// recall spends a waiting turn's ticket and ends its delay, so that it gets a new one as soon as it can be served.
func (r *Scheduler) recall(last lanes.Entry) error {
	return r.replace(last, last.Enqueue(lanes.Requeued, time.Time{}), nil)
}

// reclaim takes a turn from a worker that has let go of it or is gone.
func (r *Scheduler) reclaim(last lanes.Entry) error {
	holds, err := r.askHolder(last)
	if holds {
		return nil
	}
	if err != nil {
		if left, err := r.presence.LeaseLeft(r.ctx, last.Holder); err != nil || left > 0 {
			return err
		}
	}
	next := last.Crash(r.Limits.Crashes, time.Now())
	if next.Kind != lanes.Finished {
		next = next.Enqueue(lanes.Requeued, time.Time{})
	}
	if err := r.replace(last, next, nil); err != nil {
		return err
	}
	ticket := last.ClaimedTicket()
	if now, err := r.Store.Last(r.ctx, ticket.Turn); err != nil || !ticket.SpentBy(now) {
		return err
	}
	return r.Store.Withdraw(r.ctx, ticket)
}

// askHolder asks whether a turn's worker still runs it, and tells it to stop if the turn is cancelled.
func (r *Scheduler) askHolder(last lanes.Entry) (bool, error) {
	errand := lanes.WorkerRequest{Kind: lanes.RequestHolds, Delivery: lanes.Delivery{Ticket: last.ClaimedTicket()}}
	if last.Cancel {
		errand.Kind = lanes.RequestCancel
	}
	return r.Store.Ask(r.ctx, last.Holder, errand)
}

// Cancel stops a turn and returns its last entry. For a running turn it waits until the holder has stopped, but no
// longer than patience: the request is in the log, so it takes effect whatever becomes of the holder.
func (r *Scheduler) Cancel(ctx context.Context, last lanes.Entry, patience time.Duration) (lanes.Entry, error) {
	last, err := lanes.UpdateAndTell(ctx, r.Store, last, func(last lanes.Entry) (lanes.Entry, *lanes.Payload, bool) {
		// A forget may be half done.
		return last.RequestCancel(time.Now()), nil, last.Kind != lanes.Finished && !last.Cancel && !last.Op.Erases()
	})
	if err != nil || !last.Cancel {
		return last, err
	}
	_, _ = r.askHolder(last) // The review asks again.
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_ = r.await(waiting, func() bool { return r.position >= last.Seq && r.queue.find(last.Turn.ID) == nil }) // The entry tells which.
	return r.Store.Last(ctx, last.Turn.ID)
}
