package dispatcher

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

const (
	// endCooldownsWait is how long the workers get to confirm the end, which they do with their next heartbeats.
	endCooldownsWait = 8 * time.Second
	endCooldownsPoll = 20 * time.Millisecond
)

// EndCooldowns ends cooldowns early, and leaves a paused lane paused. It returns once the workers have confirmed that.
func (s *Service) EndCooldowns(
	ctx context.Context, account string, which turn.EndCooldowns,
) (turn.EndedCooldowns, error) {
	if err := operatorOnly(account, "end a cooldown"); err != nil {
		return turn.EndedCooldowns{}, err
	}
	which.Provider = strings.ToLower(which.Provider)
	if err := s.checkPausable(ctx, which.Provider); err != nil {
		return turn.EndedCooldowns{}, err
	}
	ending := slices.DeleteFunc(s.fleet.Cooldowns(), func(other turn.Cooldown) bool { return !which.Matches(other) })
	s.store.Notify(lanes.Broadcast{EndCooldowns: which.Provider, OnlyModel: which.Model})

	ctx, cancel := context.WithTimeout(ctx, endCooldownsWait)
	defer cancel()
	// A cooldown that the released turns start anew has another end, and so does not count.
	isEnding := func(cooldown turn.Cooldown) bool { return slices.Contains(ending, cooldown) }
	for slices.ContainsFunc(s.fleet.Cooldowns(), isEnding) {
		if !retry.Sleep(ctx, endCooldownsPoll) {
			return turn.EndedCooldowns{}, turn.Refuse(turn.CodeUnavailable,
				"a worker has not confirmed the end of its cooldown of %s; try again", which.Provider)
		}
	}
	return turn.EndedCooldowns{Ended: ending}, nil
}
