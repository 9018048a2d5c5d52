// Package policy decides, from the config, what a request may do: which agent and models it gets, which tools its
// account is granted, and how many turns a lane runs at once. The dispatcher asks when it accepts a turn, and the
// worker asks again, of its own config, before it runs one.
package policy

import (
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/turn"
)

// Granted reports whether the account may use the agent's tools.
func Granted(c *config.Config, account string, agent config.Agent) bool {
	return account == turn.Operator || slices.Contains(c.Accounts[account].Agents, agent.ID)
}

// MayDecide reports whether the account may answer a turn's approvals.
func MayDecide(c *config.Config, account string, id turn.ID) bool {
	return account == turn.Operator || account == id.Account() && c.Accounts[account].Approve
}

// MayReadWorkerFiles reports whether the account is trusted with the worker's tokens, config and store.
func MayReadWorkerFiles(c *config.Config, account string) bool {
	return account == turn.Operator || c.Accounts[account].MayReadWorkerFiles
}

// Permit returns a *turn.Refusal unless the account may run the agent on the provider, with its tools there.
func Permit(c *config.Config, account string, agent config.Agent, provider string, mode Mode) error {
	if agent.Allow != nil && c.ToolSource(provider) != config.NoTools {
		return turn.Refuse(turn.CodeForbidden,
			"agent %s has tools.exec.allow, which cannot be enforced on %s; "+
				"use a bundled CLI without args, or an agent without that list", agent.ID, provider)
	}
	if account == turn.Operator {
		return nil
	}
	tools := ToolsOf(agent, traitsOf(c, provider), mode)
	if tools.Policy != backends.PolicyDeny {
		agent.Policy = tools.Policy // Approvals give tools to an agent that has none without them.
	}
	if err := checkGrant(c, account, agent, provider, mode.Stateless); err != nil {
		return err
	}
	if !MayReadWorkerFiles(c, account) && exposesWorker(c, account, tools, provider) {
		return turn.Refuse(turn.CodeForbidden,
			"%s cannot keep the tools of agent %s from reading the worker's tokens, config and other conversations; "+
				"if account %s may read those, set accounts.%s.mayReadWorkerFiles: true",
			provider, agent.ID, account, account)
	}
	return nil
}

// checkGrant returns a refusal if the agent has tools on the provider and the account was not granted the agent. A
// stateless turn runs without tools and needs no grant, unless the provider's tools cannot be turned off.
func checkGrant(c *config.Config, account string, agent config.Agent, provider string, stateless bool) error {
	source := c.ToolSource(provider)
	toolsAreOff := stateless && source == config.NoTools
	if Granted(c, account, agent) || !c.HasTools(agent, provider) || toolsAreOff {
		return nil
	}
	otherwise := "use another agent"
	switch source {
	case config.BundledCLI:
		otherwise = "use the bundled backend without args, which can turn its tools off"
	case config.CustomCLI, config.PluginCLI:
		otherwise = "if this backend can neither run commands nor read files, set sideEffects: false in " +
			"agents.defaults.cliBackends." + provider
	case config.NoTools:
	}
	return turn.Refuse(turn.CodeForbidden,
		"agent %s has tools on %s, and account %s was not granted it; add %q to accounts.%s.agents, or %s",
		agent.ID, provider, account, agent.ID, account, otherwise)
}
