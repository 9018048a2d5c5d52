package policy

import (
	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config"
)

// LaneWidths returns how many turns each lane may run at once, where 0 means any number. Each provider has a lane that
// is named by its id. Each pinned agent has one too, named "@" and its id.
func LaneWidths(c *config.Config) map[string]int {
	widths := map[string]int{}
	for id, provider := range c.Providers {
		widths[id] = provider.Config.Width()
	}
	for id, agent := range c.Agents {
		if len(agent.Workers) == 0 {
			continue
		}
		if agent.Policy == backends.PolicyDeny {
			widths["@"+id] = 0
		} else {
			widths["@"+id] = 1 // Two turns must not write in one workspace at once.
		}
	}
	return widths
}
