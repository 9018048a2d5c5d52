package dispatcher

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/turn"
)

// strandedCheckEvery is how often a waiting caller's turn is looked at, once no worker is left to start it.
const strandedCheckEvery = 300 * time.Millisecond

const noWorkerLeft = "Turnpike is stopping, and no worker takes turns"

// StartDrain tells the dispatcher that its process is stopping. It goes on serving until Close.
func (s *Service) StartDrain() {
	s.health.mutex.Lock()
	defer s.health.mutex.Unlock()
	s.health.draining = true
}

func (s *Service) isDraining() bool {
	s.health.mutex.Lock()
	defer s.health.mutex.Unlock()
	return s.health.draining
}

// CheckWorthWaiting returns a refusal if no turn will start while this process lives: it is stopping, and no worker
// takes turns.
func (s *Service) CheckWorthWaiting() error {
	takesTurns := func(process fleet.Heartbeat) bool { return process.Worker && !process.Draining }
	if !s.isDraining() || slices.ContainsFunc(s.fleet.Alive(), takesTurns) {
		return nil
	}
	return turn.Refuse(turn.CodeUnavailable, "%s; try again when it is back", noWorkerLeft)
}

// Await calls wait, which follows a turn until its context ends. If the turn cannot start any more while this process
// lives, Await ends that context and returns a refusal. The turn stays stored.
func (s *Service) Await(
	ctx context.Context, id turn.ID, wait func(context.Context) (turn.Turn, error),
) (turn.Turn, error) {
	waiting, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		for retry.Sleep(waiting, strandedCheckEvery) {
			if s.isStranded(waiting, id) {
				stop(turn.Refuse(turn.CodeUnavailable,
					"%s; turn %s is stored, and runs when one is back", noWorkerLeft, id))
			}
		}
	}()
	ended, err := wait(waiting)
	// The cause is a refusal also when the caller's token has been revoked.
	if refusal, ok := errors.AsType[*turn.Refusal](context.Cause(waiting)); ok && err != nil {
		return ended, refusal
	}
	return ended, err
}

func (s *Service) isStranded(ctx context.Context, id turn.ID) bool {
	if s.CheckWorthWaiting() == nil {
		return false
	}
	last, err := s.store.Last(ctx, id)
	// The scheduler carries out a reset or a forget itself, so those need no worker.
	return err == nil && last.Waiting() && last.Op == ""
}

// AwaitDrainingWorkers returns once no worker is draining, or ctx ends. A process that holds the embedded server calls
// it before it stops, since those workers could not store their last results otherwise.
func (s *Service) AwaitDrainingWorkers(ctx context.Context) {
	isWorker := func(process fleet.Heartbeat) bool { return process.Worker }
	drains := func(process fleet.Heartbeat) bool { return process.Worker && process.Draining }
	// Workers that were told to stop together with this process need a moment to say so.
	waiting := slices.ContainsFunc(s.fleet.Alive(), isWorker)
	if waiting {
		s.options.Log.Info().Msg("waiting for the workers that are stopping")
	}
	for waiting && retry.Sleep(ctx, strandedCheckEvery) {
		waiting = slices.ContainsFunc(s.fleet.Alive(), drains)
	}
}
