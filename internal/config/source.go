package config

import (
	"sync"
	"sync/atomic"
)

// Source holds the config that is in force. It is safe for concurrent use.
type Source struct {
	current atomic.Pointer[Config]
	problem atomic.Pointer[string]

	// mutex puts the changes in order, and guards subscribers.
	mutex       sync.Mutex
	subscribers map[*func(*Config)]bool
}

// NewSource returns a source that starts with the given config.
func NewSource(first *Config) *Source {
	source := &Source{subscribers: map[*func(*Config)]bool{}}
	source.current.Store(first)
	source.problem.Store(new(""))
	return source
}

// Current returns the config in force. It is never changed, so a caller that needs one view keeps it.
func (s *Source) Current() *Config { return s.current.Load() }

// Problem says why the config file, as it is now, is not in force. It is empty if all is well.
func (s *Source) Problem() string { return *s.problem.Load() }

// Subscribe calls notify with the config in force: now, and whenever that or the problem changes, until stop is called.
// The calls come one at a time, and must not block.
func (s *Source) Subscribe(notify func(*Config)) (stop func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.subscribers[&notify] = true
	notify(s.Current())
	return func() {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		delete(s.subscribers, &notify)
	}
}

func (s *Source) set(config *Config, problem string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.current.Store(config)
	s.problem.Store(&problem)
	for notify := range s.subscribers {
		(*notify)(config)
	}
}
