package main

import (
	"fmt"
	"os"
	"time"

	"github.com/turnpike/turnpike/internal/app"
	"github.com/turnpike/turnpike/internal/bench"
)

type benchCommand struct {
	Each time.Duration `default:"3s" help:"How long each of the eight loads lasts."`
}

func (c benchCommand) Run(in *invocation) error {
	settings, err := app.LoadSettings()
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// The store lies beside the user's, because a temporary folder may be in memory, where syncing is free.
	if err := os.MkdirAll(settings.DataDir, 0o700); err != nil {
		return err
	}
	in.sayf("Measuring an instant stub CLI, with every write synced, in a temporary store under %s.",
		settings.DataDir)
	report, err := bench.Run(in.interruptible(), self, settings.DataDir, c.Each)
	if err != nil {
		return err
	}
	if in.JSON {
		in.printJSON(report)
		return nil
	}
	rateHeading := fmt.Sprintf("TURNS/S, %d AT ONCE", bench.Conversations)
	rows := [][]string{{"PATH", "P50 MS", "P99 MS", "X BARE", rateHeading}}
	for _, path := range report.Paths {
		rows = append(rows, []string{
			path.Name, fmt.Sprintf("%.2f", path.P50), fmt.Sprintf("%.2f", path.P99),
			fmt.Sprintf("%.1f", path.P50/report.Paths[0].P50), fmt.Sprintf("%.0f", path.Rate),
		})
	}
	in.printTable(rows)
	in.printf("\nserve, start to ready: %.0f ms", report.ReadyMillis)
	if report.IdleMB > 0 {
		in.printf("serve and its guard, idle: %.0f MB", report.IdleMB)
	}
	in.printf("agent, with nothing running: %.0f ms", report.AgentMillis)
	return nil
}
