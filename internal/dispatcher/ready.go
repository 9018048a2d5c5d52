package dispatcher

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/turn"
)

const (
	// silentChecks is how many checks in a row the store must leave unanswered. One may just have met an election.
	silentChecks = 2
	// complainEvery is how often the log repeats that the store takes no writes.
	complainEvery = 30 * time.Second
)

// health is what a dispatcher knows of whether turns can run.
type health struct {
	mutex    sync.Mutex
	draining bool
	// stopped is set while NATS is known to take no writes, and silent while it is connected but does not answer.
	stopped, silent error
	// failures counts the checks that have failed in a row, and failingSince is the time of the first.
	failures                 int
	failingSince, complained time.Time
}

// Ready returns why the dispatcher cannot reach the store now, or nil.
func (s *Service) Ready() error {
	if !s.options.Conn.IsConnected() {
		return turn.Refuse(turn.CodeUnavailable, "NATS is unreachable; the dispatcher will reconnect by itself")
	}
	return nil
}

// CheckTakesTurns returns why a new turn should not be sent to this dispatcher, or nil. Workers play no part in it:
// a turn waits safely for one, and every dispatcher has the same.
func (s *Service) CheckTakesTurns() error {
	if s.isDraining() {
		return turn.Refuse(turn.CodeUnavailable, "this dispatcher is stopping")
	}
	if err := s.Ready(); err != nil {
		return err
	}
	if err := s.CheckCapacity(); err != nil {
		return turn.Refuse(turn.CodeUnavailable, "%v", err)
	}
	s.health.mutex.Lock()
	defer s.health.mutex.Unlock()
	return s.health.silent
}

// UnwritableFor returns how long the store has been away or has taken no writes, or 0 if it works.
func (s *Service) UnwritableFor() time.Duration {
	s.health.mutex.Lock()
	defer s.health.mutex.Unlock()
	if s.health.failures == 0 {
		return 0
	}
	return time.Since(s.health.failingSince)
}

func (s *Service) checkNotStopped() error {
	s.health.mutex.Lock()
	defer s.health.mutex.Unlock()
	return s.health.stopped
}

// updateHealth checks that the store takes writes, and says so in the log for as long as it does not.
func (s *Service) updateHealth(ctx context.Context, monitor *jetstream.Monitor) {
	err := monitor.CheckWritable(ctx)
	if ctx.Err() != nil {
		return
	}
	h := &s.health
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.stopped, h.silent = nil, nil
	if err == nil {
		if !h.complained.IsZero() {
			s.options.Log.Info().Msg("the store takes writes again")
		}
		h.failures = 0
		h.complained = time.Time{}
		return
	}
	if h.failures == 0 {
		h.failingSince = time.Now()
	}
	h.failures++
	var problem error
	switch {
	case errors.Is(err, jetstream.ErrStopped):
		h.stopped = turn.Refuse(turn.CodeUnavailable, "%v; %s", err, s.remedyForStoppedStore())
		problem = h.stopped
	case h.failures >= silentChecks && s.Ready() == nil:
		h.silent = turn.Refuse(turn.CodeUnavailable, "the store does not answer: %v; "+
			"read the NATS servers' logs, and after a full disk free some space and restart them", err)
		problem = h.silent
	}
	if problem != nil && time.Since(h.complained) > complainEvery {
		h.complained = time.Now()
		s.options.Log.Error().Msg(problem.Error())
	}
}

func (s *Service) remedyForStoppedStore() string {
	if s.options.Settings.NATSURL == "" {
		return "free some space under TURNPIKE_DATA_DIR, and turns go on by themselves"
	}
	return "free some space on its disk and restart the NATS server, and turns go on by themselves"
}
