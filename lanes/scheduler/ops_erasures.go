package scheduler

import (
	"sync"

	"github.com/turnpike/turnpike/lanes"
)

// parallelErasures is how many forgets and expiries a scheduler carries out at once, each for a different account.
const parallelErasures = 4

// erasureLimit makes forgets and expiries take turns. The zero value is ready to use.
type erasureLimit struct {
	mutex sync.Mutex
	// A channel is a semaphore here: all has a place for each erasure that may run, and each of byAccount has one.
	all       chan struct{}
	byAccount map[string]chan struct{}
}

// enter waits until the account may erase, and returns the function to call when it has finished. An account waits
// for its own erasures first, so that however many it has queued, only one stands ahead of another account's.
func (l *erasureLimit) enter(account string) (leave func()) {
	l.mutex.Lock()
	if l.all == nil {
		l.all = make(chan struct{}, parallelErasures)
		l.byAccount = map[string]chan struct{}{}
	}
	if l.byAccount[account] == nil {
		l.byAccount[account] = make(chan struct{}, 1)
	}
	own := l.byAccount[account]
	l.mutex.Unlock()
	own <- struct{}{}
	l.all <- struct{}{}
	return func() {
		<-l.all
		<-own
	}
}

// carryOutErasure performs a forget or an expiry when its time comes. That may take long, so meanwhile it does not
// count as one of the scheduler's tasks.
func (s *Scheduler) carryOutErasure(last lanes.Entry) error {
	s.tasks.changeLimit(1)
	defer s.tasks.changeLimit(-1)
	leave := s.forgets.limit.enter(last.Turn.ID.Account())
	defer leave()
	// Another scheduler may have done it during the wait.
	current, err := s.store.Last(s.ctx, last.Turn.ID)
	if err != nil || current.Seq != last.Seq {
		return err
	}
	return s.applyOp(last)
}
