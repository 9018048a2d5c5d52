package scheduler

import (
	"context"
	"errors"

	"github.com/turnpike/turnpike/internal/logs"
	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// apply folds in the next event of the log, and schedules the conversation that it belongs to.
func (s *Scheduler) apply(event lanes.LogEvent) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	f := s.fold
	f.gaps = f.gaps || event.ID == "" || event.Seq != s.position+1
	if event.Seq >= f.seen.Seq && !event.At.IsZero() {
		f.seen = lanes.Anchor{Seq: event.Seq, At: event.At}
	}
	if event.Seq/creditEpoch != s.position/creditEpoch {
		clear(s.window.credits)
	}
	s.position = event.Seq
	s.wakeWaiters()
	if event.ID == "" {
		return
	}
	// A passive scheduler saves no conversation state, and every state up to the checkpoint is saved already.
	if s.options.Passive || event.Seq <= s.index.checkpoint.Through {
		event.Conversation = nil
	}
	s.index.add(event)
	// The log's times are by the store's clock, and a pass goes by this process's monotonic one.
	event.At = s.options.Fleet.Local(event.At)
	event.NotBefore = s.options.Fleet.Local(event.NotBefore)
	before, wasOpen := s.applyToQueue(event)
	if s.options.Passive {
		s.finishCancelled(event)
		return
	}
	if wasOpen && event.Op == lanes.OpForget && event.Erased() {
		s.forgets.add(event.ID.Conversation(), before.Accepted)
	}
	if !s.scheduling {
		if event.Conversation != nil {
			s.saveLater(event)
		}
		return
	}
	if event.Conversation != nil {
		f.saves.add(func() { s.saveConversation(f, event, s.store.SaveConversation) })
	}
	s.options.Observe(event, before)
	if wasOpen {
		s.withdrawUnclaimed(before, event)
	}
	p := s.newPass()
	p.withdrawClaimed(before, event)
	if event.Kind == lanes.Started && before.Waiting() {
		p.recordStart(event)
	}
	p.scheduleConversation(event.ID.Conversation())
}

// withdrawUnclaimed removes the ticket of a turn that has moved on without a claim, as when it is cancelled or skips a
// model. A worker would drop the ticket too, but it may be that no worker ever pulls this lane.
func (s *Scheduler) withdrawUnclaimed(before OpenTurn, event lanes.LogEvent) {
	hadTicket := before.Waiting() && before.Op == "" && before.handled()
	movedOn := event.Kind == lanes.Requeued || event.Kind == lanes.Finished
	if hadTicket && movedOn {
		// The dispatcher's sweep removes the tickets for which this fails.
		s.tasks.add(func() { _ = s.store.Withdraw(s.ctx, before.ticket()) })
	}
}

// finishCancelled lets a passive scheduler end a running turn that its caller has just cancelled. The turn's worker
// stopped with the last service, so nobody else would.
func (s *Scheduler) finishCancelled(event lanes.LogEvent) {
	if !event.Cancel || event.Seq <= s.endAtStart {
		return
	}
	if open := s.queue.find(event.ID); open != nil {
		s.startTask(open, s.reclaim)
	}
}

// saver is one of the store's two ways to save a conversation state.
type saver func(ctx context.Context, id turn.ConversationID, state lanes.ConversationState, seq uint64) error

// saveConversation copies a finished entry's conversation state to the sessions bucket, and then lets the
// conversation's next turn run.
func (s *Scheduler) saveConversation(f *fold, event lanes.LogEvent, save saver) {
	id := event.ID.Conversation()
	err := retry.Do(f.ctx, func() error { return save(f.ctx, id, *event.Conversation, event.Seq) })
	if err != nil {
		if f.ctx.Err() == nil {
			logs.ForTurn(s.options.Log, event.ID).Error().Err(err).Msg("leaving a conversation to another dispatcher")
		}
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	delete(s.index.unsaved, event.Seq)
	s.queue.saved(id)
	s.wakeWaiters()
	if s.scheduling {
		s.newPass().scheduleConversation(id)
	}
}

var errLogWentBack = errors.New("the log has gone back, and is being read again")

// Sync returns once the scheduler has seen everything that was written to the log before the call.
func (s *Scheduler) Sync(ctx context.Context) error {
	s.mutex.Lock()
	before := s.position
	s.mutex.Unlock()
	end, err := s.store.End(ctx)
	if err != nil {
		return err
	}
	// If the log has gone back, what the scheduler holds is of no use until it has read the log again.
	if end < before {
		return errLogWentBack
	}
	return s.awaitPosition(ctx, end)
}

// SyncConversation does what Sync does, and then waits until the sessions bucket has the conversation's latest state.
func (s *Scheduler) SyncConversation(ctx context.Context, id turn.ConversationID) error {
	if err := s.Sync(ctx); err != nil {
		return err
	}
	return s.await(ctx, func() bool { return s.queue[id] == nil || s.queue[id].unsaved == 0 })
}

// Idle does what Sync does, and then reports whether a conversation has no open turn. If it has none, the sessions
// bucket has its latest state.
func (s *Scheduler) Idle(ctx context.Context, id turn.ConversationID) (idle bool, _ error) {
	if err := s.Sync(ctx); err != nil {
		return false, err
	}
	err := s.await(ctx, func() bool {
		idle = s.queue[id] == nil
		return idle || len(s.queue[id].turns) > 0
	})
	return idle, err
}

func (s *Scheduler) awaitPosition(ctx context.Context, seq uint64) error {
	return s.await(ctx, func() bool { return s.position >= seq })
}

// await returns once the condition is true. It calls the condition with the scheduler locked, after every change.
func (s *Scheduler) await(ctx context.Context, condition func() bool) error {
	for {
		s.mutex.Lock()
		if condition() {
			s.mutex.Unlock()
			return nil
		}
		if s.changed == nil {
			s.changed = make(chan struct{})
		}
		changed := s.changed
		s.mutex.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// wakeWaiters makes every call of await check its condition again.
func (s *Scheduler) wakeWaiters() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}
