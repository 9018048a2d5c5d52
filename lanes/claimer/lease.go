package claimer

import (
	"context"
	"errors"
	"sync"
	"time"
)

var errLeaseLost = errors.New("the worker lost touch with NATS for longer than its lease")

// lease is a worker's right to run CLIs. Each stored beat extends it; once it runs out, a new tenure begins.
type lease struct {
	mutex sync.Mutex
	until time.Time
	// tenure ends when the lease runs out.
	tenure context.Context
	end    context.CancelCauseFunc
	timer  *time.Timer
}

func newLease() *lease {
	l := &lease{}
	l.tenure, l.end = context.WithCancelCause(context.Background())
	l.timer = time.AfterFunc(0, func() { l.current() })
	return l
}

func (l *lease) extend(until time.Time) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.expire(); l.tenure.Err() != nil {
		l.tenure, l.end = context.WithCancelCause(context.Background())
	}
	l.until = until
	l.timer.Reset(time.Until(until))
}

// current returns the latest tenure. It looks at the clock, since a process that wakes from a freeze may get here
// before its timers fire.
func (l *lease) current() context.Context {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.expire()
	return l.tenure
}

func (l *lease) expire() {
	if !time.Now().Before(l.until) {
		l.end(errLeaseLost)
	}
}
