package fleet_test

import (
	"fmt"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/turn"
)

// A rate limit that one worker runs into holds back every worker with the same login, and no other.
func ExampleView_Availability() {
	view := fleet.NewView()
	hear := func(worker, login string, cooldowns ...fleet.Cooldown) {
		process := turn.Member{ID: worker, Offers: []turn.Offer{{Provider: "claude-cli", Identity: login}}}
		view.Hear(fleet.Heartbeat{Member: process, Worker: true, Lease: time.Hour, Cooldowns: cooldowns}, 0)
	}
	hear("laptop", "ada", fleet.Cooldown{
		Provider: "claude-cli", Identity: "ada", Class: turn.ClassRateLimit, Until: time.Now().Add(time.Hour),
	})
	hear("desktop", "ada")
	hear("server", "team")

	availability := view.Availability(lanes.RouteTo("claude-cli/opus"))
	for _, worker := range availability.Ready {
		fmt.Println("ready:", worker.ID)
	}
	fmt.Println("the others:", availability.Cooling.Failure().Message)
	// Output:
	// ready: server
	// the others: the login is cooling down after rate_limit
}
