package process

import (
	"errors"
	"fmt"
	"sync"
	"time"
)

var (
	// ErrLeaseLapsed is why Start fails between the deadline given to Renew and the next Renew.
	ErrLeaseLapsed = errors.New("the worker's lease ran out")
	// ErrClosed is why Start fails after Close.
	ErrClosed = errors.New("the process guard is closed")

	errGuardDied = errors.New("the process guard died")
)

// Guard is the worker's handle on its guard process. If that process dies, its children are killed and the next
// Start gets a new one. Its methods may be called concurrently.
type Guard struct {
	mu   sync.Mutex
	link *link
	// lease, which is the latest renewal, and will are kept for a guard process that replaces this one.
	lease, will message
	closed      bool
}

// StartGuard starts a guard, which has no deadline until the first Renew.
func StartGuard() (*Guard, error) {
	link, err := startLink()
	if err != nil {
		return nil, err
	}
	return &Guard{link: link}, nil
}

// Renew extends the worker's lease, the time until which it may run CLIs. If that time passes, every child is killed,
// even if the worker is frozen, and Start fails until the next Renew.
func (g *Guard) Renew(until time.Time) {
	const farthest = 100 * 365 * 24 * time.Hour
	g.mu.Lock()
	defer g.mu.Unlock()
	// The monotonic clock is read first, so that a pause between the two readings can only shorten the lease.
	now := monotonic()
	g.lease = message{kind: kindRenew, value: int64(now + min(max(time.Until(until), 0), farthest))}
	_ = g.link.send(g.lease) // If the guard process has died, liveLink tells the next one.
}

// Close kills every child, and returns once they, their descendants and the guard are gone.
func (g *Guard) Close() {
	g.mu.Lock()
	g.closed = true
	link := g.link
	if g.will.kind == kindWill {
		_ = link.send(message{kind: kindWill}) // A guard process that does not get this has ended.
	}
	g.mu.Unlock()
	link.close()
}

// Start starts a child in a session of its own. A failure to execute it wraps the errno.
func (g *Guard) Start(spec Spec) (*Child, error) {
	child, err := g.start(spec)
	if errors.Is(err, errUnsent) { // Nothing was started, so it is safe to ask a new guard process.
		child, err = g.start(spec)
	}
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", spec.Path, err)
	}
	return child, nil
}

func (g *Guard) start(spec Spec) (*Child, error) {
	link, err := g.liveLink()
	if err != nil {
		return nil, err
	}
	return link.start(spec)
}

// liveLink returns the link to the guard process, and first replaces that process if it has died.
func (g *Guard) liveLink() (*link, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil, ErrClosed
	}
	select {
	case <-g.link.gone:
	default:
		return g.link, nil
	}
	link, err := startLink()
	if err != nil {
		return nil, err
	}
	g.link = link
	for _, kept := range []message{g.lease, g.will} {
		if kept.kind == 0 {
			continue
		}
		if err := link.send(kept); err != nil {
			return nil, err
		}
	}
	return link, nil
}
