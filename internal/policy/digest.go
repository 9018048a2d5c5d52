package policy

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/internal/config"
)

// Digest returns a short hash that is equal for configs that agree on routing, lane widths, pinning, grants and
// accounts' limits. Processes announce it, so that `turnpike status` can warn when theirs differ. It covers no secret,
// command or path.
func Digest(c *config.Config) string {
	hash := sha256.New()
	sorted := func(names []string) []string { return slices.Sorted(slices.Values(names)) }
	for _, id := range c.ProviderIDs() {
		// A plugin's tools are left out. A dispatcher knows such a backend only by its id, and would otherwise always
		// differ from its workers.
		hasTools := c.ToolSource(id) != config.PluginCLI && c.HasTools(config.Agent{}, id)
		fmt.Fprintln(hash, "provider", id, c.Providers[id].Config.Width(), hasTools)
	}
	for _, id := range c.AgentIDs() {
		agent := c.Agents[id]
		fmt.Fprintf(hash, "agent %s %t %s %q %q\n",
			id, id == c.DefaultAgent, agent.Policy, agent.Chain, sorted(agent.Workers))
		if agent.Ask != "" || agent.Allow != nil {
			fmt.Fprintln(hash, "ask", agent.Ask, agent.Allow != nil, len(agent.Allow))
		}
		if routing := agent.Routing(); routing != "" {
			fmt.Fprintln(hash, "routing", routing)
		}
	}
	byRef := func(a, b config.Model) int { return strings.Compare(a.Ref, b.Ref) }
	for _, model := range slices.SortedFunc(slices.Values(c.Models), byRef) {
		fmt.Fprintf(hash, "model %q\n", model)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Accounts)) {
		account := c.Accounts[name]
		fmt.Fprintf(hash, "account %s %q %q\n", name, sorted(account.Agents), sorted(account.Models))
		if account.Approve || account.MayReadWorkerFiles {
			fmt.Fprintln(hash, "trust", account.Approve, account.MayReadWorkerFiles)
		}
		// Without a weight or a limit, the digest is the one that a release which knows neither gives.
		share := [...]int64{
			int64(account.Weight), int64(account.MaxRunning), int64(account.MaxWaiting), account.TokensPerDay,
		}
		if share != [len(share)]int64{} {
			fmt.Fprintln(hash, "share", share)
		}
	}
	return fmt.Sprintf("%.4x", hash.Sum(nil))
}
