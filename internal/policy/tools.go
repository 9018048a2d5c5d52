package policy

import (
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/shell"
)

// Mode is what a request says that changes its turn's tools.
type Mode struct {
	// Stateless turns the tools off, and Approvals says that a person can be asked.
	Stateless, Approvals bool
}

// Tools is what the model's own tools may do in one attempt.
type Tools struct {
	Policy backends.Policy
	Ask    backends.Ask
	// Allow lists the commands that run unasked, of the calls that Ask covers. The other calls are put to a person if
	// AsksPerson is set, and otherwise denied.
	Allow      []shell.Prefix
	AsksPerson bool
}

// ToolsOf returns an agent's tools on a backend with these traits. docs/approvals.md has the same as a table.
func ToolsOf(agent config.Agent, traits backends.Traits, mode Mode) Tools {
	person := mode.Approvals && traits.Asks
	switch {
	case mode.Stateless, agent.Allow != nil && !traits.Asks:
		return Tools{Policy: backends.PolicyDeny}
	case person && agent.Ask == backends.AskAlways:
		return Tools{Policy: backends.PolicyWorkspace, Ask: backends.AskAlways, AsksPerson: true}
	case person && agent.Ask == backends.AskCommands:
		return Tools{Policy: agent.Policy, Ask: backends.AskCommands, Allow: agent.Allow, AsksPerson: true}
	case agent.Allow != nil:
		return Tools{Policy: agent.Policy, Ask: backends.AskCommands, Allow: agent.Allow}
	default:
		return Tools{Policy: agent.Policy}
	}
}

// traitsOf returns the zero traits for an unknown provider.
func traitsOf(c *config.Config, provider string) backends.Traits {
	if driver := c.Providers[provider].Driver; driver != nil {
		return driver.Traits()
	}
	return backends.Traits{}
}

// hasOwnTools reports whether a backend that enforces a policy has any tool under it. An API has none.
func hasOwnTools(tools Tools, traits backends.Traits) bool {
	return traits.Confined && !traits.TakesHistory && tools.Policy != backends.PolicyDeny
}

// Writes reports whether an attempt can write in its agent's workspace, and so must have that to itself.
//
// A CLI that ignores the policy may write anywhere. But it counts only if the config says that the agent works on
// files, or else serialize: false would mean nothing for the many such CLIs that only chat.
func Writes(c *config.Config, agent config.Agent, provider string, mode Mode) bool {
	traits := traitsOf(c, provider)
	tools := ToolsOf(agent, traits, mode)
	if c.ToolSource(provider) != config.NoTools {
		mayEdit := agent.Policy != backends.PolicyDeny || tools.AsksPerson
		return agent.Workspace != "" || mayEdit || editsByArgs(c, provider)
	}
	return hasOwnTools(tools, traits)
}

func editsByArgs(c *config.Config, provider string) bool {
	backend := c.Providers[provider].Config
	return c.ToolSource(provider) != config.NoTools &&
		slices.ContainsFunc(slices.Concat(backend.Args, backend.ResumeArgs), editModePattern.MatchString)
}

// exposesWorker reports whether an account could, by itself, have the tools read the worker's own files.
func exposesWorker(c *config.Config, account string, tools Tools, provider string) bool {
	traits := traitsOf(c, provider)
	if c.ToolSource(provider) != config.NoTools {
		return true
	}
	if !hasOwnTools(tools, traits) {
		return false
	}
	// Any command can be made to read a file: the model may have edited the makefile that "make test" runs.
	runsCommands := len(tools.Allow) > 0 || tools.AsksPerson && c.Accounts[account].Approve
	return traits.Hides == nil || !traits.Hides(tools.Policy) || runsCommands && !traits.ConfinesCommands
}
