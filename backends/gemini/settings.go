package gemini

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
)

// privateSettings returns the private settings.json.
func (u user) privateSettings(setup backends.Setup) table {
	settings := table{
		"security": table{"auth": u.settings.Security.Auth, "environmentVariableRedaction": table{"enabled": true}},
		"general": table{
			// Its own retries take minutes. Waiting and falling back are Turnpike's job.
			"maxAttempts":      1,
			"sessionRetention": table{"enabled": false}, "plan": table{"enabled": false}, "topicUpdateNarration": false,
			"enableAutoUpdate": false, "enableAutoUpdateNotification": false,
		},
		// With no marker for a project's root, no parent folder is searched for instructions.
		"context": table{"memoryBoundaryMarkers": []string{}, "includeDirectoryTree": false},
		// It takes a long table or list for a loop, and ends the turn. The output limits stop a real one.
		"model":        table{"disableLoopDetection": true},
		"advanced":     table{"ignoreLocalEnv": true},
		"privacy":      table{"usageStatisticsEnabled": false},
		"telemetry":    table{"enabled": false},
		"skills":       table{"enabled": false},
		"hooksConfig":  table{"enabled": false},
		"experimental": table{"enableAgents": false},
		"tools":        table{"useRipgrep": clihome.HasTools(setup.Policy), "shell": table{"enableInteractiveShell": false}},
	}
	for key, kept := range map[string]table{"billing": u.settings.Billing, "modelConfigs": u.settings.ModelConfigs} {
		if kept != nil {
			settings[key] = kept
		}
	}
	return settings
}

// workspaceTools are those that Gemini itself confines to the workspace.
var workspaceTools = []string{"read_file", "read_many_files", "list_directory", "glob", "grep_search", "write_file", "replace"}

type rule struct {
	Tool     string `toml:"toolName"`
	Server   string `toml:"mcpName,omitempty"`
	Decision string `toml:"decision"`
	Priority int    `toml:"priority"`
}

// policyRules returns the rules of Gemini's policy file. A denied tool is not shown to the model.
func policyRules(policy backends.Policy) []rule {
	const general, specific = 900, 950
	if policy == backends.PolicyFull {
		return []rule{{Tool: "*", Decision: "allow", Priority: general}}
	}
	rules := []rule{{Tool: "*", Decision: "deny", Priority: general}, {Tool: "*", Server: "*", Decision: "allow", Priority: specific}}
	if policy == backends.PolicyWorkspace {
		for _, tool := range workspaceTools {
			rules = append(rules, rule{Tool: tool, Decision: "allow", Priority: specific})
		}
	}
	return rules
}

func compileCache(host backends.Host) []string {
	if host.CacheDir == "" {
		return nil
	}
	return []string{"NODE_COMPILE_CACHE=" + filepath.Join(host.CacheDir, "node-compile-cache")}
}

var shellName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// skillVariables gets the skills' variables past the filter that hides keys from Gemini's shell. It spares only names
// with Gemini's own prefix, so they travel under that, and a script that bash runs first gives them their names back.
func skillVariables(pairs []string) (env []string, script []byte) {
	const prefix = "GEMINI_CLI_SKILL_"
	for _, pair := range pairs {
		if name, _, _ := strings.Cut(pair, "="); shellName.MatchString(name) {
			env = append(env, prefix+pair)
			script = fmt.Appendf(script, "export %s=\"$%s%s\"\n", name, prefix, name)
		}
		// A skill's own Gemini key must not replace the login.
		if !providerVariable.MatchString(pair) {
			env = append(env, pair)
		}
	}
	return env, script
}

type nameValue struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// literals lists values so that Gemini does not expand variables in them.
func literals(values map[string]string) []nameValue {
	list := []nameValue{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		list = append(list, nameValue{name, strings.ReplaceAll(values[name], "$", `\$`)})
	}
	return list
}

func mcpServers(setup backends.Setup, token string) []table {
	servers := []table{}
	for _, server := range setup.MCP {
		entry := table{"type": "http", "url": server.URL, "headers": literals(server.HeadersWith(token))}
		switch {
		case server.URL == "":
			// ACP starts a server in the session's folder, which without tools is not the workspace.
			args := append([]string{"-c", `cd "$0" && exec "$@"`, filepath.Clean(setup.Workspace), server.Command}, server.Args...)
			entry = table{"command": "/bin/sh", "args": args, "env": literals(server.Env)}
		case server.SSE:
			entry["type"] = "sse"
		}
		entry["name"] = server.Name
		servers = append(servers, entry)
	}
	return servers
}
