package config

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config/document"
)

// toolRules is what the file says about one agent's tools: the top-level keys, overridden by the agent's own.
type toolRules struct {
	security, ask string
	// securityAt is where security was set, for messages.
	securityAt *document.Node
	// sandbox and restrictions are limits of OpenClaw's that Turnpike cannot enforce on a CLI.
	sandbox      *document.Node
	restrictions []*document.Node
}

// withSandbox applies the sandbox.mode of an agent, or of the defaults.
func (r toolRules) withSandbox(agent *document.Node, mode string) toolRules {
	if mode == "off" {
		r.sandbox = nil
	} else if mode != "" {
		r.sandbox = agent.Get("sandbox")
	}
	return r
}

// readTools returns the rules with a tools section applied over them.
func (l *loader) readTools(rules toolRules, node *document.Node) toolRules {
	var tools struct {
		Exec struct {
			Security string `json:"security"`
			Ask      string `json:"ask"`
			Host     string `json:"host"`
			Mode     string `json:"mode"`
			// Node picks the machine for host: "node".
			Node document.Foreign `json:"node"`
		} `json:"exec"`
		Files struct {
			WorkspaceOnly bool `json:"workspaceOnly"`
		} `json:"fs"`
		Profile    string         `json:"profile"`
		Allow      []string       `json:"allow"`
		Deny       []string       `json:"deny"`
		ByProvider *document.Node `json:"byProvider"`
	}
	l.decoder.Shared(node, &tools)
	exec := node.Get("exec")
	l.checkOneOf(exec.Get("security"), tools.Exec.Security,
		string(backends.PolicyDeny), string(backends.PolicyWorkspace), string(backends.PolicyFull))
	l.checkOneOf(exec.Get("ask"), tools.Exec.Ask, "off", "on-miss", "always")
	if tools.Exec.Security != "" {
		rules.security = tools.Exec.Security
		rules.securityAt = exec.Get("security")
	}
	rules.ask = cmp.Or(tools.Exec.Ask, rules.ask)

	// A key whose value restricts nothing is listed as ignored. The others are judged by resolvePolicy.
	restrict := func(at *document.Node, restricts bool) {
		if restricts {
			rules.restrictions = append(slices.Clip(rules.restrictions), at)
		} else if at.Present() {
			l.decoder.Ignore(at)
		}
	}
	restrict(node.Get("deny"), len(tools.Deny) > 0)
	restrict(node.Get("allow"), len(tools.Allow) > 0 && !slices.Contains(tools.Allow, "*"))
	restrict(node.Get("profile"), !slices.Contains([]string{"", "full", "coding"}, tools.Profile))
	restrict(tools.ByProvider, len(l.decoder.Members(tools.ByProvider)) > 0)
	restrict(node.Get("fs", "workspaceOnly"), tools.Files.WorkspaceOnly)
	restrict(exec.Get("host"), !slices.Contains([]string{"", "auto", "gateway"}, tools.Exec.Host))
	restrict(exec.Get("mode"), tools.Exec.Mode != "" && tools.Exec.Mode != "full")
	return rules
}

// resolvePolicy turns an agent's rules into its policy. No one is there to approve a tool call, so whatever would need
// approval is denied. It refuses a restriction that Turnpike cannot enforce if the agent has any tools.
func (l *loader) resolvePolicy(agent Agent, rules toolRules) backends.Policy {
	asked := backends.Policy(cmp.Or(rules.security, string(backends.PolicyDeny)))
	agent.Policy = asked
	if rules.ask == "always" {
		agent.Policy = backends.PolicyDeny
	} else if asked == backends.PolicyFull && rules.ask != "off" {
		agent.Policy = backends.PolicyWorkspace
	}
	if agent.Policy != asked {
		reason := fmt.Sprintf(`%s needs ask: "off", so agent %s runs as %s`, asked, agent.ID, agent.Policy)
		l.decoder.Ignored = append(l.decoder.Ignored, rules.securityAt.Key()+" ("+reason+")")
	}

	hasTools := slices.ContainsFunc(l.config.ProviderIDs(), func(provider string) bool {
		return l.config.HasTools(agent, provider)
	})
	for _, restriction := range append([]*document.Node{rules.sandbox}, rules.restrictions...) {
		switch {
		case restriction == nil:
		case hasTools:
			l.failf(restriction, "Turnpike cannot enforce this on a CLI, and agent %s has tools (from tools.exec, "+
				"mcp.servers, a bundled CLI's args, or a custom backend without sideEffects: false); "+
				"remove this key, or take the tools away", agent.ID)
		default:
			l.decoder.Ignore(restriction)
		}
	}
	return agent.Policy
}
