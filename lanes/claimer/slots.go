package claimer

import (
	"context"
	"slices"
	"sync"

	"github.com/turnpike/turnpike/internal/wake"
)

// slots counts how many more turns a worker may run at once. A slot that is freed goes to a queued ticket first, and
// only then to the lanes.
type slots struct {
	mutex   sync.Mutex
	free    int
	waiters []chan struct{}
	// freed wakes the puller.
	freed wake.Signal
}

func (s *slots) available() int {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.free
}

func (s *slots) tryTake() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.free == 0 {
		return false
	}
	s.free--
	return true
}

// take waits for a slot, and reports whether it got one before ctx ended.
func (s *slots) take(ctx context.Context) bool {
	s.mutex.Lock()
	if s.free > 0 {
		s.free--
		s.mutex.Unlock()
		return true
	}
	granted := make(chan struct{})
	s.waiters = append(s.waiters, granted)
	s.mutex.Unlock()
	select {
	case <-granted:
		return true
	case <-ctx.Done():
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	// If the waiter is no longer listed, it was granted a slot just as ctx ended.
	index := slices.Index(s.waiters, granted)
	if index >= 0 {
		s.waiters = slices.Delete(s.waiters, index, index+1)
	}
	return index < 0
}

func (s *slots) release() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.waiters) > 0 {
		close(s.waiters[0])
		s.waiters = s.waiters[1:]
		return
	}
	s.free++
	s.freed.Raise()
}
