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
	stored, _ := s.store.Lanes(ctx) // If this fails, the lanes as last seen will do.
	if s.options.Role != RoleService {
		s.startAudits()
	}
	damage, err := retryValue(ctx, s, s.damageWarnings)
	status := s.status(stored...)
	status.Warnings = append(status.Warnings, damage...)
	status.Lost, status.Accounts = s.fleet.Lost(), s.accountStatuses()
	for index, lane := range status.Lanes {
		status.Lanes[index].Unused = s.isUnused(lane, status.Workers)
	}
	return status, err
}

// isUnused decides turn.LaneStatus.Unused.
func (s *Service) isUnused(lane turn.LaneStatus, workers []turn.Member) bool {
	hasProvider := func(worker turn.Member) bool {
		return slices.ContainsFunc(worker.Offers, func(offer turn.Offer) bool {
			return offer.Provider == lane.Name && !offer.Absent && !offer.Checking
		})
	}
	inUse := lane.Paused || lane.Waiting+lane.Running > 0
	return !inUse && !s.Config().Configures(lane.Name) && !slices.ContainsFunc(workers, hasProvider)
}

// status lists the lanes that the config has or that have turns, and those of stored that are paused.
func (s *Service) status(stored ...lanes.Lane) turn.Status {
	status := turn.Status{
		Workers: []turn.Member{}, Dispatchers: []turn.Member{}, Cooldowns: s.fleet.Cooldowns(), Warnings: []string{},
	}
	now := time.Now()
	runningByWorker := map[string]int{}
	oldestRoutes := map[string]lanes.Route{}
	byName := map[string]*turn.LaneStatus{}
	laneNamed := func(name string) *turn.LaneStatus {
		if byName[name] == nil {
			lane := s.store.Lane(name)
			byName[name] = &turn.LaneStatus{Name: name, Width: lane.Width, Paused: lane.Paused}
		}
		return byName[name]
	}
	for name := range policy.LaneWidths(s.Config()) {
		laneNamed(name)
	}
	for _, lane := range stored {
		if lane.Paused {
			laneNamed(lane.Name)
		}
	}
	s.scheduler.EachOpen(func(open *scheduler.OpenTurn) {
		if open.Provider == "" {
			return
		}
		lane := laneNamed(open.Lane())
		if open.Waiting() {
			lane.Waiting++
			if waited := max(now.Sub(open.At).Seconds(), 0); waited >= lane.WaitSeconds {
				lane.WaitSeconds, oldestRoutes[lane.Name] = waited, open.Route
			}
		} else {
			lane.Running++
			runningByWorker[open.Holder]++
		}
		if s.awaitsAnswer(open.Header) {
			status.Asking++
		}
	})
	heartbeats := s.heartbeats()
	for _, heartbeat := range heartbeats {
		heartbeat.Config = heartbeat.ConfigState().Digest
		if !heartbeat.Worker {
			status.Dispatchers = append(status.Dispatchers, heartbeat.Member)
			continue
		}
		heartbeat.Running = runningByWorker[heartbeat.ID]
		status.Workers = append(status.Workers, heartbeat.Member)
		for _, agent := range heartbeat.Agents {
			if !heartbeat.Draining && !slices.Contains(heartbeat.MissingWorkspaces, agent) {
				laneNamed(lanes.Route{Pinned: agent}.Lane()).Workers++
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		lane := byName[name]
		lane.Workers += len(s.fleet.Availability(lanes.Route{Provider: name}).Ready)
		if route, waits := oldestRoutes[name]; waits {
			lane.Problem = s.laneProblem(route)
		} else if !strings.HasPrefix(name, "@") {
			lane.Problem = s.laneProblem(lanes.Route{Provider: name})
		}
		status.Lanes = append(status.Lanes, *lane)
		if lane.Waiting > 0 && lane.Workers == 0 {
			warning := fmt.Sprintf("%d waiting on %s, which no worker is taking", lane.Waiting, name)
			status.Warnings = append(status.Warnings, warning)
		}
	}
	status.Warnings = append(status.Warnings, s.fleetWarnings(heartbeats)...)
	return status
}

// laneProblem returns what keeps a route's turns from starting, as turn.LaneStatus.Problem describes it.
func (s *Service) laneProblem(route lanes.Route) string {
	paused := s.store.Lane(route.Provider).Paused
	availability := s.fleet.Availability(route)
	switch {
	case paused && route.Pinned != "":
		return route.Provider + " is paused"
	case paused || len(availability.Ready) > 0:
		return ""
	case availability.Withdrawn != "":
		return availability.Withdrawn
	case availability.Checking:
		return "a worker is still checking " + route.Provider
	case availability.Cooling != nil:
		return fmt.Sprintf("%s is cooling down after %s", route.Provider, availability.Cooling.Class)
	default:
		return scheduler.Unserved(route, availability)
	}
}

// heartbeats returns those of the living processes. This dispatcher's own tells of its config as that stands now.
func (s *Service) heartbeats() []fleet.Heartbeat {
	heartbeats := s.fleet.Alive()
	for index, heartbeat := range heartbeats {
		if heartbeat.ID == s.id {
			heartbeats[index].Config = s.configState().String()
		}
	}
	return heartbeats
}

func processName(heartbeat fleet.Heartbeat) string {
	if heartbeat.Worker {
		return "worker " + heartbeat.Name
	}
	return "dispatcher " + heartbeat.Name
}

// fleetWarnings returns the warnings that are not about one lane.
func (s *Service) fleetWarnings(heartbeats []fleet.Heartbeat) []string {
	warnings := slices.Concat(
		s.configWarnings(heartbeats),
		s.missingWorkspaces(),
		disagreement("configs", heartbeats, func(h fleet.Heartbeat) string { return h.ConfigState().Digest }),
		disagreement("versions", heartbeats, func(h fleet.Heartbeat) string { return h.Version }),
	)
	if err := s.CheckCapacity(); err != nil {
		warnings = append(warnings, err.Error())
	}
	return warnings
}

// missingWorkspaces returns a warning for each agent whose workspace no worker has.
func (s *Service) missingWorkspaces() (warnings []string) {
	cfg := s.Config()
	for _, id := range cfg.AgentIDs() {
		route := lanes.Route{Agent: id}
		if len(cfg.Agents[id].Workers) > 0 {
			route.Pinned = id
		}
		availability := s.fleet.Availability(route)
		if availability.NoWorkspace {
			warnings = append(warnings, scheduler.Unserved(route, availability))
		}
	}
	return warnings
}

// disagreement returns a warning if value is not the same for all processes. what names the value, in the plural.
func disagreement(what string, heartbeats []fleet.Heartbeat, value func(fleet.Heartbeat) string) []string {
	names := map[string][]string{}
	for _, heartbeat := range heartbeats {
		names[value(heartbeat)] = append(names[value(heartbeat)], processName(heartbeat))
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
