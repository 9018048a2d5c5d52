package dispatcher

import (
	"context"
	"sync"
	"time"

	"github.com/turnpike/turnpike/jetstream"
)

// tallyWait is how long the store is read at a time. A large one takes many such steps, one after each refresh.
const tallyWait = 500 * time.Millisecond

// storeTally keeps the ledger's estimate of what each account stores. It reads nothing until the store fills up.
type storeTally struct {
	// mutex is held through a step, and guards the fields below it.
	mutex sync.Mutex
	tally jetstream.Tally
	// steppedAt is when the last step ended.
	steppedAt time.Time
	// behind says that the last step did not get to the end.
	behind bool
}

// refreshTally takes a step in the background, if the store is full enough for shares to matter soon.
func (s *Service) refreshTally(ctx context.Context) {
	if !s.capacity.ledger.within(tallyPart, 0) {
		return
	}
	s.capacity.stored.mutex.Lock()
	defer s.capacity.stored.mutex.Unlock()
	s.stepTally(ctx)
}

// catchUpTally takes a step for a write that depends on it. If one step is not enough, it leaves the rest to the
// background, and the write goes by the estimate so far.
func (s *Service) catchUpTally(ctx context.Context) {
	stored := &s.capacity.stored
	stored.mutex.Lock()
	defer stored.mutex.Unlock()
	if !stored.behind && time.Since(stored.steppedAt) > refusalAge {
		s.stepTally(ctx)
	}
}

func (s *Service) stepTally(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, tallyWait)
	defer cancel()
	stored := &s.capacity.stored
	stored.behind = stored.tally.Update(ctx, s.store) != nil
	stored.steppedAt = time.Now()
	s.capacity.ledger.setStored(stored.tally.ByAccount())
}
