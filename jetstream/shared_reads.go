package jetstream

import (
	"context"
	"sync"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// sharedFor is how long a read is kept after its last use. Callers check the log first, so what has been forgotten in
// the meantime reaches no one.
const sharedFor = 5 * time.Second

// readKey names something that one log entry stands for: a finished turn's text, or the events of an attempt.
type readKey struct {
	store *Store
	id    turn.ID
	seq   uint64
}

// sharedReads lets the many watchers of one turn use a single read of the store.
type sharedReads[Value any] struct {
	// most is how many reads are kept.
	most int

	mutex sync.Mutex
	reads map[readKey]*sharedRead[Value]
}

type sharedRead[Value any] struct {
	// lock is held by sending to it, so that a caller can give up waiting.
	lock   chan struct{}
	value  Value
	usedAt time.Time
	expiry *time.Timer
}

// use calls update with the value that is kept for key, or with a zero one. Calls for one key take turns.
func (s *sharedReads[Value]) use(ctx context.Context, key readKey, update func(*Value) error) error {
	read := s.find(key)
	select {
	case read.lock <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-read.lock }()
	return update(&read.value)
}

func (s *sharedReads[Value]) has(key readKey) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.reads[key] != nil
}

func (s *sharedReads[Value]) find(key readKey) *sharedRead[Value] {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	read := s.reads[key]
	if read == nil {
		s.makeRoom()
		read = &sharedRead[Value]{lock: make(chan struct{}, 1)}
		read.expiry = time.AfterFunc(sharedFor, func() {
			s.mutex.Lock()
			defer s.mutex.Unlock()
			delete(s.reads, key)
		})
		s.reads[key] = read
	}
	read.usedAt = time.Now()
	read.expiry.Reset(sharedFor)
	return read
}

// makeRoom drops the read that was used longest ago, if no other may be added.
func (s *sharedReads[Value]) makeRoom() {
	if s.reads == nil {
		s.reads = map[readKey]*sharedRead[Value]{}
	}
	if len(s.reads) < s.most {
		return
	}
	var oldest readKey
	for key, read := range s.reads {
		if s.reads[oldest] == nil || read.usedAt.Before(s.reads[oldest].usedAt) {
			oldest = key
		}
	}
	s.reads[oldest].expiry.Stop()
	delete(s.reads, oldest)
}
