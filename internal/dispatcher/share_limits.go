package dispatcher

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/turnpike/turnpike/turn"
)

// admitAccount refuses a new turn if its account is past tokensPerDay or maxWaiting. Call written once the turn's
// write is over.
func (s *Service) admitAccount(ctx context.Context, account string) (written func(), _ error) {
	limits := s.Config().Accounts[account]
	if s.budgetSpent(account, limits) {
		midnight := s.fleet.Now().UTC().Truncate(24 * time.Hour).Add(24 * time.Hour)
		refusal := turn.Refuse(turn.CodeBudgetSpent,
			"account %s has used its %d tokens for today (accounts.%s.tokensPerDay); "+
				"try again after midnight in UTC, or have the limit raised", account, limits.TokensPerDay, account)
		refusal.RetryAt = midnight
		return holdsNoGate, refusal
	}
	if limits.MaxWaiting == 0 {
		return holdsNoGate, nil
	}
	return s.admitWaiting(ctx, account, limits.MaxWaiting)
}

// admitWaiting holds an account to its limit of waiting turns. Far from the limit, turns are written in parallel and
// with no call to the store. Near it they take turns, and each is counted against the whole log. So the limit is passed
// only if other dispatchers write at the same moment.
func (s *Service) admitWaiting(ctx context.Context, account string, limit int) (written func(), _ error) {
	gate := s.capacity.gates.of(account)
	if err := gate.enter(ctx, sharedWrite); err != nil {
		return holdsNoGate, err
	}
	// The other dispatchers may have admitted as many as this one has.
	uncounted := int(gate.uncounted.Add(1)) * max(s.countDispatchers(), 1)
	if s.scheduler.WaitingOf(account)+uncounted+nearlyFull <= limit {
		return func() { gate.writers.Release(sharedWrite) }, nil
	}
	gate.writers.Release(sharedWrite)

	if err := gate.enter(ctx, soleWrite); err != nil {
		return holdsNoGate, err
	}
	leave := func() { gate.writers.Release(soleWrite) }
	if err := s.sync(ctx); err != nil {
		leave()
		return holdsNoGate, err
	}
	gate.uncounted.Store(1)
	if s.scheduler.WaitingOf(account) >= limit {
		leave()
		return holdsNoGate, turn.Refuse(turn.CodeQueueFull,
			"account %s has reached its limit of %d waiting turns (accounts.%s.maxWaiting); "+
				"try again when some have started, or cancel some", account, limit, account)
	}
	return leave, nil
}

func holdsNoGate() {}

// How much of a gate a write takes.
const (
	sharedWrite = 1
	soleWrite   = math.MaxInt32
)

// waitingGate orders the writes of one account's new turns.
type waitingGate struct {
	writers *semaphore.Weighted
	// compiling is held while the schemas of one of them are checked.
	compiling *semaphore.Weighted
	// uncounted is at least the number of admitted turns that the scheduler has not seen.
	uncounted atomic.Int64
}

func (g *waitingGate) enter(ctx context.Context, write int64) error {
	ctx, cancel := context.WithTimeout(ctx, callWait)
	defer cancel()
	if g.writers.Acquire(ctx, write) != nil {
		return turn.Refuse(turn.CodeUnavailable, "the account's earlier turns are still being stored; try again")
	}
	return nil
}

// waitingGates has a gate for each account that has needed one. Its zero value is ready for concurrent use.
type waitingGates struct {
	mutex     sync.Mutex
	byAccount map[string]*waitingGate
}

func (g *waitingGates) of(account string) *waitingGate {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.byAccount == nil {
		g.byAccount = map[string]*waitingGate{}
	}
	if g.byAccount[account] == nil {
		g.byAccount[account] = &waitingGate{
			writers: semaphore.NewWeighted(soleWrite), compiling: semaphore.NewWeighted(1),
		}
	}
	return g.byAccount[account]
}
