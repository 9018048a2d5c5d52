package gemini

import (
	"cmp"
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
func (u user) privateSettings(setup backends.Setup, limits restrictions) table {
	tools := table{
		"useRipgrep": clihome.HasTools(setup.Policy), "shell": table{"enableInteractiveShell": false},
		"exclude": listOf(limits.excludedTools),
	}
	// A tool that is not listed here does not exist, even if a system policy, which outranks ours, allows it.
	if listed := limits.listedTools(setup.Policy); listed != nil {
		tools["core"] = listed
	}
	settings := table{
		"tools": tools,
		"security": table{
			"auth":                         u.settings.Security.Auth,
			"environmentVariableRedaction": table{"enabled": true, "blocked": listOf(limits.hiddenVariables)},
		},
		"general": table{
			// Its own retries take minutes. Waiting and falling back are Turnpike's job.
			"maxAttempts":      1,
			"sessionRetention": table{"enabled": false}, "plan": table{"enabled": false}, "topicUpdateNarration": false,
			"enableAutoUpdate": false, "enableAutoUpdateNotification": false,
		},
		// With no marker for a project's root, no parent folder is searched for instructions.
		"context": table{
			"memoryBoundaryMarkers": []string{}, "includeDirectoryTree": false,
			"fileFiltering": table{"customIgnoreFilePaths": listOf(limits.ignoreFiles)},
		},
		// It takes a long table or list for a loop, and ends the turn. The output limits stop a real one.
		"model":        table{"disableLoopDetection": true, "maxSessionTurns": cmp.Or(limits.mostCalls, -1)},
		"advanced":     table{"ignoreLocalEnv": true},
		"privacy":      table{"usageStatisticsEnabled": false},
		"telemetry":    table{"enabled": false},
		"skills":       table{"enabled": false},
		"hooksConfig":  table{"enabled": false},
		"experimental": table{"enableAgents": false},
	}
	for key, kept := range map[string]table{"billing": u.settings.Billing, "modelConfigs": u.settings.ModelConfigs} {
		if kept != nil {
			settings[key] = kept
		}
	}
	return settings
}

// listOf makes nil encode as an empty list.
func listOf(names []string) []string { return append([]string{}, names...) }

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

func mcpServers(setup backends.Setup, limits restrictions, token string) []table {
	servers := []table{}
	for _, server := range limits.offered(setup.MCP) {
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
