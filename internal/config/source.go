package config

import "sync/atomic"

// Source holds the config that is in force. It is safe for concurrent use.
type Source struct{ current atomic.Pointer[Config] }

// NewSource returns a source that starts with the given config.
func NewSource(first *Config) *Source {
	source := &Source{}
	source.current.Store(first)
	return source
}

// Current returns the config in force. It is never changed, so a caller that needs one view keeps it.
func (s *Source) Current() *Config { return s.current.Load() }
