package scheduler

import (
	"context"
	"errors"
	"sync"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// fold is one reading of the log, with all the work that acts on what it has read. If the log turns out to have another
// history, that work must end before the store is repaired, or it would write the old history back.
type fold struct {
	ctx   context.Context
	stop  context.CancelCauseFunc
	group sync.WaitGroup
	// saves copies conversation states to the sessions bucket.
	saves *taskQueue

	// The scheduler's mutex guards the fields below.

	// seen is the last record that was folded in.
	seen lanes.Anchor
	// gaps says that some sequences had no readable entry.
	gaps bool
	// unsaved has the states that were read while catching up, by conversation, oldest first.
	unsaved map[turn.ConversationID][]lanes.LogEvent
}

// keepFolding starts over whenever a fold ends, until the scheduler stops. It closes started when the first fold has
// caught up with the log, and sends it an error that no other try would get past.
func (s *Scheduler) keepFolding(started chan<- error) {
	caughtUp := sync.OnceFunc(func() { close(started) })
	recovery := lanes.Recovery{ReportOnly: s.options.Passive, MayAct: s.options.MayAct}
	serving := false
	for {
		f := &fold{unsaved: map[turn.ConversationID][]lanes.LogEvent{}}
		f.ctx, f.stop = context.WithCancelCause(s.ctx)
		f.saves = &taskQueue{ctx: f.ctx, group: &f.group, limit: parallelSaves}
		err := s.catchUp(f, recovery)
		switch {
		case err == nil:
			serving = true
			caughtUp()
		case errors.Is(err, lanes.ErrNewer) && !serving:
			f.stop(err)
			f.group.Wait()
			started <- err
			return
		default:
			f.stop(err)
		}
		<-f.ctx.Done()
		f.group.Wait()
		if s.ctx.Err() != nil {
			return
		}
		s.options.Log.Warn().Err(context.Cause(f.ctx)).Msg("checking the store, and reading the log again")
		s.endFold(f, &recovery)
		retry.Sleep(s.ctx, passInterval)
	}
}

// endFold drops what a fold has read, and notes in recovery how far it had come.
func (s *Scheduler) endFold(f *fold, recovery *lanes.Recovery) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	switch {
	case s.fold != f:
		// It read nothing.
	case s.position < s.endAtStart:
		*recovery = lanes.Recovery{ReportOnly: recovery.ReportOnly, MayAct: recovery.MayAct}
		recovery.Seen.Seq = s.endAtStart
	default:
		recovery.Seen = f.seen
		recovery.Waiting = map[turn.ID]bool{}
		for _, conversation := range s.queue {
			for _, open := range conversation.turns {
				recovery.Waiting[open.ID] = open.Waiting()
			}
		}
	}
	s.scheduling = false
	s.position = 0
	s.queue = queue{}
	s.window = newWindow()
	s.index = indexBuffer{unsaved: map[uint64]struct{}{}}
	s.forgets.clear()
}

// catchUp has the store checked, folds the log up to its end, and starts scheduling.
func (s *Scheduler) catchUp(f *fold, recovery lanes.Recovery) error {
	checkpoint, err := s.store.Reconcile(f.ctx, recovery)
	if err != nil {
		return err
	}
	log, err := s.store.Tail(f.ctx)
	if err != nil {
		return err
	}
	from := max(checkpoint.Oldest, 1)
	s.mutex.Lock()
	s.fold = f
	s.endAtStart = log.Seq
	s.index.checkpoint = checkpoint
	s.position = from - 1
	s.wakeWaiters()
	f.seen = log
	s.mutex.Unlock()
	f.group.Go(func() { f.stop(s.store.Follow(f.ctx, from, log, s.apply)) })
	if err := s.awaitPosition(f.ctx, log.Seq); err != nil {
		return err
	}
	if err := s.auditGaps(f, from); err != nil {
		return err
	}
	if s.options.Passive {
		return nil
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, events := range f.unsaved {
		f.saves.add(func() {
			for _, event := range events {
				s.saveConversation(f, event, s.store.RestoreConversation)
			}
		})
	}
	f.unsaved = nil
	s.scheduling = true
	s.options.Fleet.Changed.Raise()
	f.group.Go(func() { s.keepIndexing(f) })
	return nil
}

// auditGaps has the store find out whether the entries that the fold has missed were erased or lost. That must come
// before the first ticket, since a turn that has lost its later entries looks as if it had never run.
func (s *Scheduler) auditGaps(f *fold, from uint64) error {
	s.mutex.Lock()
	gaps := f.gaps
	s.mutex.Unlock()
	if !gaps {
		return nil
	}
	err := s.store.AuditLog(f.ctx, from, lanes.Recovery{ReportOnly: s.options.Passive, MayAct: s.options.MayAct})
	if err != nil {
		return err
	}
	return s.Sync(f.ctx)
}

// saveLater keeps a state that was read while catching up. A success replaces the whole state, so the ones before it
// need not be written. The scheduler is locked.
func (s *Scheduler) saveLater(event lanes.LogEvent) {
	id := event.ID.Conversation()
	earlier := s.fold.unsaved[id]
	if event.State == turn.Succeeded {
		for _, replaced := range earlier {
			delete(s.index.unsaved, replaced.Seq)
			s.queue.saved(id)
		}
		earlier = nil
	}
	s.fold.unsaved[id] = append(earlier, event)
}

// Refold makes the scheduler check the store and read the log again.
func (s *Scheduler) Refold() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.fold.stop(errors.New("a stream was made anew"))
}

// clear drops the forgets, whose sequences mean nothing in another history.
func (r *recentForgets) clear() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.byAccepted = nil
}
