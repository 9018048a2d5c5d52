package dispatcher

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/internal/wake"
	"github.com/turnpike/turnpike/lanes/fleet"
)

const setLanesAgainAfter = time.Second

// Config returns the config that is in force.
func (s *Service) Config() *config.Config { return s.options.Config.Current() }

// SubscribeToConfig is config.Source.Subscribe for the dispatcher's config.
func (s *Service) SubscribeToConfig(notify func(*config.Config)) (stop func()) {
	return s.options.Config.Subscribe(notify)
}

func (s *Service) configState() fleet.ConfigState {
	return fleet.ConfigState{Digest: policy.Digest(s.Config()), Problem: s.options.Config.Problem()}
}

// keepLanesAsConfigured changes the lanes whenever a reload changes their widths, until ctx ends. applied holds the
// widths that the dispatcher started with.
func (s *Service) keepLanesAsConfigured(ctx context.Context, applied map[string]int) {
	changed := wake.NewSignal()
	defer s.SubscribeToConfig(func(*config.Config) { changed.Raise() })()
	var again <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-again:
		}
		widths := policy.LaneWidths(s.Config())
		if maps.Equal(widths, applied) {
			continue
		}
		err := s.store.SetLanes(ctx, widths, s.options.Settings.Lease)
		if err == nil {
			_, err = s.store.Lanes(ctx) // The scheduler goes by the lanes as last read.
		}
		if err == nil {
			applied, again = widths, nil
			s.lanesProblem.Store(nil)
			continue
		}
		applied, again = nil, time.After(setLanesAgainAfter)
		if s.lanesProblem.Swap(new(err.Error())) == nil && ctx.Err() == nil {
			s.options.Log.Warn().Err(err).Msg("could not change the lanes to the new config; trying again")
		}
	}
}

// configWarnings returns a warning for each process that could not take up its config file.
func (s *Service) configWarnings(heartbeats []fleet.Heartbeat) (warnings []string) {
	for _, heartbeat := range heartbeats {
		problem := heartbeat.ConfigState().Problem
		if problem != "" {
			warnings = append(warnings, fmt.Sprintf("%s keeps its earlier config: %s", processName(heartbeat), problem))
		}
	}
	problem := s.lanesProblem.Load()
	if problem != nil {
		warnings = append(warnings, "the lanes are not yet as the config says: "+*problem)
	}
	return warnings
}
