package claimer

import (
	"context"
	"errors"
	"sync"
	"time"
)

var errLeaseLost = errors.New("the worker lost touch with NATS for longer than its lease")

// lease is a worker's right to run CLIs. Each stored heartbeat extends it. A term is a stretch of time in which it
// never ran out; once it has, other workers may take over the turns that were claimed in that term.
type lease struct {
	mutex sync.Mutex
	until time.Time
	// term is the latest term. It ends when the lease runs out.
	term    context.Context
	endTerm context.CancelCauseFunc
	timer   *time.Timer
}

// newLease returns a lease that has run out.
func newLease() *lease {
	l := &lease{}
	l.term, l.endTerm = context.WithCancelCause(context.Background())
	l.timer = time.AfterFunc(0, l.checkClock)
	return l
}

// extend moves the end of the lease, and begins a new term if the lease had run out.
func (l *lease) extend(until time.Time) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.endTermIfDue()
	if l.term.Err() != nil {
		l.term, l.endTerm = context.WithCancelCause(context.Background())
	}
	l.until = until
	l.timer.Reset(time.Until(until))
}

// currentTerm returns the latest term, which may have ended.
func (l *lease) currentTerm() context.Context {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.endTermIfDue()
	return l.term
}

// hasEnded reports whether a term that currentTerm returned is over.
func (l *lease) hasEnded(term context.Context) bool {
	l.checkClock()
	return term.Err() != nil
}

func (l *lease) checkClock() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.endTermIfDue()
}

// endTermIfDue comes before every use of the term. The timer alone is not enough, because a process that wakes from a
// freeze may run other code before its timers fire. The caller holds the mutex.
func (l *lease) endTermIfDue() {
	if !time.Now().Before(l.until) {
		l.endTerm(errLeaseLost)
	}
}
