package main

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/turnpike/turnpike/turn"
)

type statusCommand struct {
	DismissDamage bool `help:"End the warnings about the damage that has been found in the store."`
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
			if offer.Problem == "" {
				offers = append(offers, strings.TrimSpace(offer.Provider+" "+offer.CLIVersion))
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

func cooldownRows(cooldowns []turn.Cooldown) [][]string {
	rows := [][]string{{"COOLDOWN", "IDENTITY", "LEFT", "CLASS", "MODEL"}}
	for _, cooldown := range cooldowns {
		identity := cmp.Or(fmt.Sprintf("%.8s", cooldown.Identity), "-")
		left := span(time.Until(cooldown.Until))
		model := cmp.Or(cooldown.Model, "all")
		rows = append(rows, []string{cooldown.Provider, identity, left, string(cooldown.Class), model})
	}
	return rows
}
