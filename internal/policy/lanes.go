package policy

import (
	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config"
)

// LaneWidths returns how many turns each lane may run at once, 0 being any number.
// Each provider has a lane, and so has each pinned agent, under "@" and its id.
func LaneWidths(c *config.Config) map[string]int {
	widths := map[string]int{}
	for id, provider := range c.Providers {
		widths[id] = provider.Config.Width()
	}
	for id, agent := range c.Agents {
		if len(agent.Workers) == 0 {
			continue
		}
		// Two turns must not write in one workspace at once.
		if widths["@"+id] = 1; agent.Policy == backends.PolicyDeny {
			widths["@"+id] = 0
		}
	}
	return widths
}
