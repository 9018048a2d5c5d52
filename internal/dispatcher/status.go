package dispatcher

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/lanes/scheduler"
	"github.com/turnpike/turnpike/turn"
)

// Status describes the fleet.
func (s *Service) Status(ctx context.Context, account string) (turn.Status, error) {
	if err := operatorOnly(account, "see the fleet"); err != nil {
		return turn.Status{}, err
	}
	if err := s.sync(ctx); err != nil {
		return turn.Status{}, err
	}
	_, _ = s.store.Lanes(ctx) // Failing that, the lanes as last seen will do.
	return s.status(), nil
}

func (s *Service) status() turn.Status {
	status := turn.Status{Workers: []turn.Process{}, Dispatchers: []turn.Process{}, Cooldowns: s.fleet.Cooldowns(), Warnings: []string{}}
	byName, running, now := map[string]*turn.LaneStatus{}, map[string]int{}, time.Now()
	laneNamed := func(name string) *turn.LaneStatus {
		if byName[name] == nil {
			lane := s.store.Lane(name)
			byName[name] = &turn.LaneStatus{Name: name, Width: lane.Width, Paused: lane.Paused}
		}
		return byName[name]
	}
	for name := range policy.LaneWidths(s.options.Config) {
		laneNamed(name)
	}
	s.releaser.EachOpen(func(open *scheduler.OpenTurn) {
		if open.Provider == "" {
			return
		}
		if lane := laneNamed(open.Lane()); open.Waiting() {
			lane.Waiting++
			lane.WaitSeconds = max(lane.WaitSeconds, now.Sub(open.At).Seconds())
		} else {
			lane.Running++
			running[open.Holder]++
		}
	})
	beats := s.fleet.Alive()
	for _, beat := range beats {
		if !beat.Worker {
			status.Dispatchers = append(status.Dispatchers, beat.Process)
			continue
		}
		beat.Running = running[beat.ID]
		status.Workers = append(status.Workers, beat.Process)
		for _, agent := range beat.Agents {
			if !beat.Draining && !slices.Contains(beat.MissingWorkspaces, agent) {
				laneNamed(lanes.Route{Pinned: agent}.Lane()).Workers++
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		lane := byName[name]
		lane.Workers += len(s.fleet.Availability(lanes.Route{Provider: name}).Ready)
		if status.Lanes = append(status.Lanes, *lane); lane.Waiting > 0 && lane.Workers == 0 {
			status.Warnings = append(status.Warnings, fmt.Sprintf("%d waiting on %s, which no worker is taking", lane.Waiting, name))
		}
	}
	status.Warnings = append(status.Warnings, s.missingWorkspaces()...)
	status.Warnings = append(status.Warnings, disagreement("configs", beats, func(beat fleet.Heartbeat) string { return beat.Config })...)
	status.Warnings = append(status.Warnings, disagreement("versions", beats, func(beat fleet.Heartbeat) string { return beat.Version })...)
	if full := s.full.Load(); full != nil {
		status.Warnings = append(status.Warnings, full.Message)
	}
	return status
}

// missingWorkspaces returns a warning for each agent whose workspace no worker has.
func (s *Service) missingWorkspaces() (warnings []string) {
	for _, id := range slices.Sorted(maps.Keys(s.options.Config.Agents)) {
		route := lanes.Route{Agent: id}
		if len(s.options.Config.Agents[id].Workers) > 0 {
			route.Pinned = id
		}
		if outlook := s.fleet.Availability(route); outlook.NoWorkspace {
			warnings = append(warnings, scheduler.Unserved(route, outlook))
		}
	}
	return warnings
}

// disagreement returns a warning if the processes differ in something.
func disagreement(what string, beats []fleet.Heartbeat, value func(fleet.Heartbeat) string) []string {
	names := map[string][]string{}
	for _, beat := range beats {
		role := "dispatcher "
		if beat.Worker {
			role = "worker "
		}
		names[value(beat)] = append(names[value(beat)], role+beat.Name)
	}
	if len(names) < 2 {
		return nil
	}
	var groups []string
	for _, value := range slices.Sorted(maps.Keys(names)) {
		groups = append(groups, value+" on "+strings.Join(names[value], ", "))
	}
	return []string{what + " differ: " + strings.Join(groups, "; ")}
}

// Models returns what the account may ask for.
func (s *Service) Models(_ context.Context, account string) (turn.Catalog, error) {
	if err := turn.CheckAccount(account); err != nil {
		return turn.Catalog{}, err
	}
	catalog := policy.Catalog(s.options.Config, account)
	for index, model := range catalog.Models {
		provider, _ := turn.SplitModel(model.Ref)
		outlook := s.fleet.Availability(lanes.Route{Provider: provider})
		catalog.Models[index].Offered = len(outlook.Ready) > 0 || outlook.Cooling != nil || outlook.Checking
	}
	return catalog, nil
}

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
	if _, known := s.options.Config.Providers[provider]; !known {
		names := strings.Join(slices.Sorted(maps.Keys(s.options.Config.Providers)), ", ")
		return turn.LaneStatus{}, turn.Refuse(turn.CodeUnknownModel, "there is no provider %.80q; the known ones are %s", provider, names)
	}
	if _, err := persist(ctx, s, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.store.SetPaused(ctx, provider, paused)
	}); err != nil {
		return turn.LaneStatus{}, err
	}
	if !paused {
		s.store.Notify(lanes.Broadcast{EndCooldowns: provider})
	}
	all := s.status().Lanes
	return all[slices.IndexFunc(all, func(lane turn.LaneStatus) bool { return lane.Name == provider })], nil
}
