package scheduler

import (
	"slices"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/turn"
)

// delayedByOldRelease reports whether the turn was put off by a release that did not record which cooldowns a turn
// waits for. Such a release wrote no model key either.
func (o *OpenTurn) delayedByOldRelease(now time.Time) bool {
	return o.ModelKey == "" && o.NotBefore.After(now)
}

// completeHeader requeues such a turn with the same delay and the header that this release would have written, so
// that it goes on as soon as one of its cooldowns ends. A turn that is only backing off gets no cooldown to wait for.
func (s *Scheduler) completeHeader(last lanes.Entry) error {
	next := last.Enqueue(lanes.Requeued, last.NotBefore)
	for _, model := range last.Plan.Chain {
		if fleet.StartsCooldown(latestFailure(last.Turn.Attempts, model)) {
			next.Awaits = append(next.Awaits, lanes.RouteTo(model))
		}
	}
	return s.replace(last, next, nil)
}

// latestFailure returns the class of the latest failed attempt on a model, or "" if there is none.
func latestFailure(attempts []turn.Attempt, model string) turn.Class {
	for _, attempt := range slices.Backward(attempts) {
		if attempt.Model == model && attempt.Error != nil {
			return attempt.Error.Class
		}
	}
	return ""
}
