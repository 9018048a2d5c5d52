// Package wake lets any goroutine tell a loop that it has work to do.
package wake

// Signal wakes the one loop that receives from it. Raises that come while the loop is busy count as one.
type Signal chan struct{}

// NewSignal returns a signal that has not been raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise wakes the loop, or makes its next receive return at once. It never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
