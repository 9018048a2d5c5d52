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
	if _, ok := s.options.Config.Providers[provider]; !ok {
		names := strings.Join(slices.Sorted(maps.Keys(s.options.Config.Providers)), ", ")
		return turn.LaneStatus{}, turn.Refuse(turn.CodeUnknownModel,
			"there is no provider %.80q; the known ones are %s", provider, names)
	}
	err := s.retry(ctx, func(ctx context.Context) error { return s.store.SetPaused(ctx, provider, paused) })
	if err != nil {
		return turn.LaneStatus{}, err
	}
	if !paused {
		s.store.Notify(lanes.Broadcast{EndCooldowns: provider})
	}
	all := s.status().Lanes
	return all[slices.IndexFunc(all, func(lane turn.LaneStatus) bool { return lane.Name == provider })], nil
}
