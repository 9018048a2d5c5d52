package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/turnpike/turnpike/turn"
)

type statusCommand struct {
	DismissDamage bool `help:"End the warnings about the damage that has been found in the store."`
	All           bool `help:"Also show the bundled providers that are neither installed nor configured."`
}

func (c statusCommand) Run(in *invocation) error {
	ctx, err := in.openToRead()
	if err != nil {
		return err
	}
	status, err := in.link.Status(ctx)
	if err == nil && c.DismissDamage {
		if err = in.link.DismissDamage(ctx); err == nil {
			status, err = in.link.Status(ctx)
		}
	}
	if err != nil {
		return err
	}
	if in.link.Private && len(status.Workers) == 0 {
		status.Dispatchers = []turn.Member{} // The only one runs just to answer this command.
	}
	if in.JSON {
		in.printJSON(status)
		return nil
	}
	if !c.All {
		dropUnused(&status, in.installedHere(ctx, status))
	}
	in.printf("Store: %s", in.link.Place)
	for _, table := range [][][]string{
		laneRows(status.Lanes), workerRows(status.Workers), problemRows(status.Workers),
		dispatcherRows(status.Dispatchers), cooldownRows(status.Cooldowns),
	} {
		if len(table) > 1 {
			in.printf("")
			in.printTable(table)
		}
	}
	if len(status.Workers) == 0 {
		in.printf("\nNo worker is up; start `worker` or `turnpike serve`.")
	}
	if status.Asking > 0 {
		in.printf("\nWaiting for an approval: %s; see `turnpike turns --asking`.", count(status.Asking, "turn"))
	}
	for _, warning := range status.Warnings {
		in.printf("\nWarning: %s", oneLine(warning))
	}
	return nil
}

// installedHere returns the providers of this host if nothing runs, since no worker can then say which it has.
func (in *invocation) installedHere(ctx context.Context, status turn.Status) (providers []string) {
	if !in.link.Private || len(status.Workers) > 0 {
		return nil
	}
	_, findings, _ := inspectHost(ctx) // After an error, which doctor explains, only the configured ones are shown.
	for _, finding := range findings {
		if !finding.Absent {
			providers = append(providers, finding.Provider)
		}
	}
	return providers
}

// dropUnused removes the providers that are only bundled, except those to keep.
func dropUnused(status *turn.Status, keep []string) {
	unused := map[string]bool{}
	status.Lanes = slices.DeleteFunc(status.Lanes, func(lane turn.LaneStatus) bool {
		unused[lane.Name] = lane.Unused && !slices.Contains(keep, lane.Name)
		return unused[lane.Name]
	})
	for index, worker := range status.Workers {
		status.Workers[index].Offers = slices.DeleteFunc(worker.Offers, func(offer turn.Offer) bool {
			return unused[offer.Provider]
		})
	}
}

func laneRows(lanes []turn.LaneStatus) [][]string {
	rows := [][]string{{"LANE", "STATE", "WIDTH", "WORKERS", "RUNNING", "WAITING", "LONGEST WAIT"}}
	for _, lane := range lanes {
		state, width, wait := "open", "any", "-"
		if lane.Paused {
			state = "paused"
		}
		if lane.Width > 0 {
			width = strconv.Itoa(lane.Width)
		}
		if lane.Waiting > 0 {
			wait = span(time.Duration(lane.WaitSeconds * float64(time.Second)))
		}
		rows = append(rows, []string{
			lane.Name, state, width,
			strconv.Itoa(lane.Workers), strconv.Itoa(lane.Running), strconv.Itoa(lane.Waiting), wait,
		})
	}
	return rows
}

func workerRows(workers []turn.Member) [][]string {
	rows := [][]string{{"WORKER", "VERSION", "CONFIG", "UP", "RUNNING", "BACKENDS"}}
	for _, worker := range workers {
		load := fmt.Sprintf("%d/%d", worker.Running, worker.Slots)
		if worker.Draining {
			load += " draining"
		}
		var offers []string
		for _, offer := range worker.Offers {
			name := strings.TrimSpace(offer.Provider + " " + offer.CLIVersion)
			if offer.NoLogin {
				name += " (no login)"
			}
			if offer.Problem == "" {
				offers = append(offers, name)
			}
		}
		for _, agent := range worker.Agents {
			offers = append(offers, "@"+agent)
		}
		rows = append(rows, append(processCells(worker), load, cmp.Or(strings.Join(offers, ", "), "none")))
	}
	return rows
}

func problemRows(workers []turn.Member) [][]string {
	rows := [][]string{{"WORKER", "CANNOT RUN", "CAUSE"}}
	for _, worker := range workers {
		for _, offer := range worker.Offers {
			if offer.Problem != "" {
				rows = append(rows, []string{worker.Name, offer.Provider, offer.Problem})
			}
		}
		for _, agent := range worker.MissingWorkspaces {
			rows = append(rows, []string{worker.Name, "agent " + agent, "the worker lacks its workspace"})
		}
	}
	return rows
}

func dispatcherRows(dispatchers []turn.Member) [][]string {
	rows := [][]string{{"DISPATCHER", "VERSION", "CONFIG", "UP"}}
	for _, dispatcher := range dispatchers {
		rows = append(rows, processCells(dispatcher))
	}
	return rows
}

func processCells(process turn.Member) []string {
	uptime := span(time.Since(process.StartedAt))
	return []string{process.Name, process.Version, fmt.Sprintf("%.8s", process.Config), uptime}
}

// cooldownRows has one row for each provider or model, however many workers and logins it rests on. The time left is
// that of the login which is back first.
func cooldownRows(cooldowns []turn.Cooldown) [][]string {
	type scope struct{ provider, model string }
	var scopes []scope
	byLogin := map[scope]map[string]turn.Cooldown{}
	for _, cooldown := range cooldowns {
		key := scope{cooldown.Provider, cooldown.Model}
		if byLogin[key] == nil {
			scopes, byLogin[key] = append(scopes, key), map[string]turn.Cooldown{}
		}
		if cooldown.Until.After(byLogin[key][cooldown.Identity].Until) {
			byLogin[key][cooldown.Identity] = cooldown
		}
	}
	rows := [][]string{{"COOLDOWN", "LOGINS", "LEFT", "CLASS", "MODEL"}}
	for _, key := range scopes {
		logins := slices.Collect(maps.Values(byLogin[key]))
		first := slices.MinFunc(logins, func(a, b turn.Cooldown) int { return a.Until.Compare(b.Until) })
		rows = append(rows, []string{
			key.provider, strconv.Itoa(len(logins)), span(time.Until(first.Until)), string(first.Class),
			cmp.Or(key.model, "all"),
		})
	}
	return rows
}
