package config

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config/document"
	"github.com/turnpike/turnpike/internal/shell"
)

// toolRules is what the file says about one agent's tools: the top-level keys, overridden by the agent's own.
type toolRules struct {
	security, ask string
	// allow is nil unless the file has such a list, which may be empty.
	allow []shell.Prefix
	// securityAt and allowAt are where those keys were set, for messages.
	securityAt, allowAt *document.Node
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
			Security string   `json:"security"`
			Ask      string   `json:"ask"`
			Allow    []string `json:"allow"`
			Host     string   `json:"host"`
			Mode     string   `json:"mode"`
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
	if tools.Exec.Allow != nil {
		rules.allowAt = exec.Get("allow")
		rules.allow = l.readPrefixes(rules.allowAt, tools.Exec.Allow)
	}

	// A key whose value restricts nothing is listed as ignored. The others are judged by withTools.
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

func (l *loader) readPrefixes(list *document.Node, texts []string) []shell.Prefix {
	prefixes := []shell.Prefix{}
	for index, text := range texts {
		prefix, err := shell.ParsePrefix(text)
		if err != nil {
			l.failf(list.Index(index), "%w", err)
		}
		prefixes = append(prefixes, prefix)
	}
	return prefixes
}

// withTools returns the agent with the tools that its rules give it. It refuses a restriction that Turnpike cannot
// enforce if the agent has any tools.
func (l *loader) withTools(agent Agent, rules toolRules) Agent {
	security := backends.Policy(cmp.Or(rules.security, string(backends.PolicyDeny)))
	restrictions := slices.DeleteFunc(append([]*document.Node{rules.sandbox}, rules.restrictions...),
		func(restriction *document.Node) bool { return restriction == nil })
	agent.Policy, agent.Ask, agent.Allow = security, backends.AskNever, rules.allow
	switch {
	case security == backends.PolicyDeny:
	case rules.ask == "always" && len(restrictions) > 0:
		agent.Policy = backends.PolicyDeny
		l.ignoreBecause(rules.securityAt, "Turnpike cannot enforce %s, so agent %s runs as deny even with approvals",
			restrictions[0].Key(), agent.ID)
	case rules.ask == "always":
		agent.Policy, agent.Ask = backends.PolicyDeny, backends.AskAlways
	case rules.ask != "off":
		agent.Policy = backends.PolicyWorkspace
		if rules.ask == "on-miss" {
			agent.Ask = backends.AskCommands
		}
		if security == backends.PolicyFull {
			l.ignoreBecause(rules.securityAt, `full needs ask: "off", so agent %s runs as allowlist`, agent.ID)
		}
	}
	if agent.Policy == backends.PolicyDeny && agent.Allow != nil {
		agent.Allow = nil
		l.ignoreBecause(rules.allowAt, "agent %s runs no command unasked", agent.ID)
	}

	hasTools := slices.ContainsFunc(l.config.ProviderIDs(), func(provider string) bool {
		return l.config.HasTools(agent, provider)
	})
	for _, restriction := range restrictions {
		if hasTools {
			l.failf(restriction, "Turnpike cannot enforce this on a CLI, and agent %s has tools (from tools.exec, "+
				"mcp.servers, a bundled CLI's args, or a custom backend without sideEffects: false); "+
				"remove this key, or take the tools away", agent.ID)
		} else {
			l.decoder.Ignore(restriction)
		}
	}
	return agent
}

// ignoreBecause lists a key among those without effect, with the reason.
func (l *loader) ignoreBecause(at *document.Node, format string, args ...any) {
	l.decoder.Ignored = append(l.decoder.Ignored, at.Key()+" ("+fmt.Sprintf(format, args...)+")")
}
