package testfleet

import (
	"time"

	"github.com/turnpike/turnpike/internal/settings"
)

// Setting changes the default settings, as a TURNPIKE_ variable would.
type Setting func(*settings.Settings)

// Slots sets how many turns a worker runs at once.
func Slots(count int) Setting {
	return func(s *settings.Settings) { s.WorkerSlots = count }
}

// OnlyBackends makes a worker offer only these providers.
func OnlyBackends(ids ...string) Setting {
	return func(s *settings.Settings) { s.WorkerBackends = ids }
}

// Lease sets how long a silent worker keeps its turns.
func Lease(length time.Duration) Setting {
	return func(s *settings.Settings) { s.Lease = length }
}
