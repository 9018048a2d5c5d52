package scheduler

import (
	"errors"
	"time"

	"github.com/turnpike/turnpike/internal/logs"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// task changes a turn in the store, given the turn's last entry.
type task func(last lanes.Entry) error

// startTask runs a task in the background, unless the turn already has one. The task is dropped if the turn gets a new
// entry first, because the reason for it may be gone. A task that fails is not retried here: a later pass finds the
// same need and starts it again. The scheduler is locked.
func (s *Scheduler) startTask(open *OpenTurn, run task) {
	if open.hasTask {
		return
	}
	open.hasTask = true
	id, seq := open.ID, open.Seq
	s.tasks.add(func() {
		last, err := s.lastEntry(id, seq)
		erased := errors.Is(err, lanes.ErrAbsent)
		if err == nil && last.Seq == seq {
			err = run(last)
		}
		if err != nil && !erased && s.ctx.Err() == nil {
			logs.ForTurn(s.options.Log, id).Warn().Err(err).Msg("could not move a turn on; trying again")
		}
		s.endTask(id, seq, err != nil, erased)
	})
}

var errLeaderBehind = errors.New("the log's leader has not stored the turn's entry yet")

// lastEntry returns the last entry of a turn that has had one at seq, or lanes.ErrAbsent if the turn is erased. On a
// cluster the log may be followed on a replica that stores an entry sooner than the leader, which answers reads. So a
// turn counts as erased only if the leader lacks it after it has come as far as seq.
func (s *Scheduler) lastEntry(id turn.ID, seq uint64) (lanes.Entry, error) {
	last, err := s.store.Last(s.ctx, id)
	if !errors.Is(err, lanes.ErrAbsent) {
		return last, err
	}
	tail, err := s.store.Tail(s.ctx)
	switch {
	case err != nil:
		return last, err
	case tail.Seq < seq:
		return last, errLeaderBehind
	default:
		return s.store.Last(s.ctx, id)
	}
}

// endTask lets the turn have another task. If the turn turned out to be erased, no entry will ever end it, so it is
// taken out of the queue here.
func (s *Scheduler) endTask(id turn.ID, seq uint64, failed, erased bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	open := s.queue.find(id)
	if open == nil || open.Seq != seq {
		return
	}
	open.hasTask = false
	open.needsChecked = open.needsChecked && !failed
	if erased {
		s.applyToQueue(lanes.LogEvent{Seq: s.position, ID: id, Header: lanes.Header{Kind: lanes.Finished}})
	}
}

// replace appends next, with the payload unless that is nil. It does nothing if the turn has changed since last.
func (s *Scheduler) replace(last, next lanes.Entry, payload *lanes.Payload) error {
	_, err := lanes.UpdateAndTell(s.ctx, s.store, last, func(current lanes.Entry) (lanes.Entry, *lanes.Payload, bool) {
		return next, payload, current.Seq == last.Seq
	})
	return err
}

// giveUp fails a turn that has waited too long.
func (s *Scheduler) giveUp(last lanes.Entry) error {
	failure := turn.Fail(turn.ClassUnavailable, "the turn waited longer than %s (TURNPIKE_MAX_WAIT) for %s",
		s.options.Limits.Wait, last.Provider)
	return s.replace(last, last.Finish(turn.Failed, failure, s.options.Fleet.Now()), nil)
}

// requeueNow requeues a waiting turn with no delay. That spends any ticket that it has, and it gets a new one as soon
// as it may have one.
func (s *Scheduler) requeueNow(last lanes.Entry) error {
	return s.replace(last, last.Enqueue(lanes.Requeued, time.Time{}), nil)
}
