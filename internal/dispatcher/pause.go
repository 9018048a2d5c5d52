package dispatcher

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// Pause holds a provider's waiting turns until Resume. Running ones finish.
func (s *Service) Pause(ctx context.Context, account, provider string) (turn.LaneStatus, error) {
	return s.setPaused(ctx, account, provider, true)
}

// Resume undoes Pause, and ends the provider's cooldowns.
func (s *Service) Resume(ctx context.Context, account, provider string) (turn.LaneStatus, error) {
	return s.setPaused(ctx, account, provider, false)
}

func (s *Service) setPaused(ctx context.Context, account, provider string, paused bool) (turn.LaneStatus, error) {
	if err := operatorOnly(account, "pause or resume a provider"); err != nil {
		return turn.LaneStatus{}, err
	}
	provider = strings.ToLower(provider)
	if err := s.checkPausable(ctx, provider); err != nil {
		return turn.LaneStatus{}, err
	}
	err := s.retry(ctx, func(ctx context.Context) error { return s.store.SetPaused(ctx, provider, paused) })
	if err != nil {
		return turn.LaneStatus{}, err
	}
	if !paused {
		s.store.Notify(lanes.Broadcast{EndCooldowns: provider})
		s.fleet.Changed.Raise() // The lane's tickets need not wait for the scheduler's next pass.
	}
	for _, lane := range s.status().Lanes {
		if lane.Name == provider {
			return lane, nil
		}
	}
	// The status leaves out an empty lane that the config no longer has.
	return turn.LaneStatus{Name: provider, Width: s.store.Lane(provider).Width, Paused: paused}, nil
}

// checkPausable refuses a name that is not a provider's. A provider that the config no longer has still counts, since
// its lane keeps its pause and its waiting turns.
func (s *Service) checkPausable(ctx context.Context, provider string) error {
	if _, ok := s.Config().Providers[provider]; ok {
		return nil
	}
	stored, err := retryValue(ctx, s, s.store.Lanes)
	if err != nil {
		return err
	}
	hasLane := slices.ContainsFunc(stored, func(lane lanes.Lane) bool { return lane.Name == provider })
	isAgentsLane := strings.HasPrefix(provider, "@")
	if hasLane && !isAgentsLane {
		return nil
	}
	names := strings.Join(slices.Sorted(maps.Keys(s.Config().Providers)), ", ")
	return turn.Refuse(turn.CodeUnknownModel, "there is no provider %.80q; the known ones are %s", provider, names)
}
