// Package fleet tells a process which others are up, and which workers could take a turn now.
//
// Every process sends heartbeats through its Presence, and collects everyone's in a View. A worker's heartbeat lists
// the providers that it offers and the cooldowns in its CooldownBook. A cooldown is a time during which a login, or
// one of its models, is not used, because the vendor has turned it away.
package fleet

import (
	"slices"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// Heartbeat is what a process says about itself, several times in each lease.
type Heartbeat struct {
	turn.Member
	// Worker is false for a dispatcher.
	Worker bool `json:"worker,omitempty"`
	// Lease is the length from which the others work out when to count the process as dead.
	Lease time.Duration `json:"lease"`
	// Number counts the process's heartbeats. Earlier releases leave it 0.
	Number uint64 `json:"number,omitempty"`
	// Meets has the needs that the process's release knows.
	Meets lanes.Needs `json:"meets,omitempty"`
	// Gone is set on a process's last heartbeat, when it runs nothing any more.
	Gone bool `json:"gone,omitempty"`
	// Resident is set if the process embeds the NATS server, and is that server's id. A server with another id
	// proves that the process has ended.
	Resident string `json:"resident,omitempty"`
	// Withdrawn is why the worker's host can run nothing for now. It is also the problem of each offer that has no
	// other.
	Withdrawn string `json:"withdrawn,omitempty"`
	// Cooldowns are those that this worker ran into. Their times are by the store's clock.
	Cooldowns []Cooldown `json:"cooldowns,omitempty"`
}

// HeartbeatInterval returns the time between a process's heartbeats.
func HeartbeatInterval(lease time.Duration) time.Duration { return min(lease/6, 5*time.Second) }

// LeaseTerm returns how long a worker's CLIs may run after its last stored heartbeat. Then they are killed.
func LeaseTerm(lease time.Duration) time.Duration { return lease * 8 / 10 }

// deadAfter returns how long after its last heartbeat the others count a process as dead. It is a little longer than
// LeaseTerm, to allow for clocks that run at different speeds.
func deadAfter(lease time.Duration) time.Duration { return lease * 9 / 10 }

// takesTurns reports whether the process is a worker that takes new turns, including those of the pinned agent if
// one is named.
func (h Heartbeat) takesTurns(pinned string) bool {
	working := h.Worker && !h.Draining && !h.Gone
	return working && (pinned == "" || slices.Contains(h.Agents, pinned))
}

func (h Heartbeat) lacksWorkspace(agent string) bool {
	return slices.Contains(h.MissingWorkspaces, agent)
}

// offerFor returns what the worker says about a route's provider. The offer may report a problem.
func (h Heartbeat) offerFor(route lanes.Route) (turn.Offer, bool) {
	index := slices.IndexFunc(h.Offers, func(offer turn.Offer) bool { return offer.Provider == route.Provider })
	if index < 0 || !h.takesTurns(route.Pinned) {
		return turn.Offer{}, false
	}
	return h.Offers[index], true
}
