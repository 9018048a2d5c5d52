package config

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config/document"
)

// toolRules is what the file says about one agent's tools: the global keys, and the agent's over them.
type toolRules struct {
	security, ask string
	securityAt    *document.Node
	// sandbox and restrictions are limits of OpenClaw's that Turnpike cannot enforce on a CLI.
	sandbox      *document.Node
	restrictions []*document.Node
}

func (r toolRules) withSandbox(agent *document.Node, mode string) toolRules {
	if mode == "off" {
		r.sandbox = nil
	} else if mode != "" {
		r.sandbox = agent.Get("sandbox")
	}
	return r
}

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
	l.Shared(node, &tools)
	exec := node.Get("exec")
	l.oneOf(exec.Get("security"), tools.Exec.Security, string(backends.PolicyDeny), string(backends.PolicyWorkspace), string(backends.PolicyFull))
	l.oneOf(exec.Get("ask"), tools.Exec.Ask, "off", "on-miss", "always")
	if tools.Exec.Security != "" {
		rules.security, rules.securityAt = tools.Exec.Security, exec.Get("security")
	}
	rules.ask = cmp.Or(tools.Exec.Ask, rules.ask)

	restrict := func(at *document.Node, restricts bool) {
		if restricts {
			rules.restrictions = append(slices.Clip(rules.restrictions), at)
		} else if at.Present() {
			l.Ignored = append(l.Ignored, at.Key())
		}
	}
	restrict(node.Get("deny"), len(tools.Deny) > 0)
	restrict(node.Get("allow"), len(tools.Allow) > 0 && !slices.Contains(tools.Allow, "*"))
	restrict(node.Get("profile"), !slices.Contains([]string{"", "full", "coding"}, tools.Profile))
	restrict(tools.ByProvider, len(l.Members(tools.ByProvider)) > 0)
	restrict(node.Get("fs", "workspaceOnly"), tools.Files.WorkspaceOnly)
	restrict(exec.Get("host"), !slices.Contains([]string{"", "auto", "gateway"}, tools.Exec.Host))
	restrict(exec.Get("mode"), tools.Exec.Mode != "" && tools.Exec.Mode != "full")
	return rules
}

// policy settles an agent's rules. No one is there to be asked, so whatever would need approval is denied.
func (l *loader) policy(agent Agent, rules toolRules) backends.Policy {
	asked := backends.Policy(cmp.Or(rules.security, string(backends.PolicyDeny)))
	agent.Policy = asked
	if rules.ask == "always" {
		agent.Policy = backends.PolicyDeny
	} else if asked == backends.PolicyFull && rules.ask != "off" {
		agent.Policy = backends.PolicyWorkspace
	}
	if agent.Policy != asked {
		l.Ignored = append(l.Ignored, fmt.Sprintf(`%s (%s needs ask: "off", so agent %s runs as %s)`, rules.securityAt.Key(), asked, agent.ID, agent.Policy))
	}

	hasTools := slices.ContainsFunc(l.config.ProviderIDs(), func(provider string) bool { return l.config.HasTools(agent, provider) })
	for _, restriction := range append([]*document.Node{rules.sandbox}, rules.restrictions...) {
		switch {
		case restriction == nil:
		case hasTools:
			l.Failf(restriction, "Turnpike cannot enforce this on a CLI, and agent %s has tools (from tools.exec, "+
				"mcp.servers, a bundled CLI's args, or a custom backend without sideEffects: false); "+
				"remove this key, or take the tools away", agent.ID)
		default:
			l.Ignored = append(l.Ignored, restriction.Key())
		}
	}
	return agent.Policy
}
