package gemini

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/gemini/restrictions"
	"github.com/turnpike/turnpike/internal/lazyregexp"
)

// privateSettings returns the private settings.json.
func (u user) privateSettings(setup backends.Setup, restricted restrictions.Set, aliases map[string]*alias) table {
	tools := table{
		"useRipgrep": clihome.HasTools(setup.Policy), "shell": table{"enableInteractiveShell": false},
		"exclude": listOf(restricted.ExcludedTools),
	}
	// A tool that is not listed here does not exist, even if a system policy, which outranks ours, allows it.
	if listed := restricted.ListedTools(setup.Policy); listed != nil {
		tools["core"] = listed
	}
	settings := table{
		"tools": tools,
		"security": table{
			"auth":                         u.settings.Security.Auth,
			"environmentVariableRedaction": table{"enabled": true, "blocked": listOf(restricted.HiddenVariables)},
		},
		"general": table{
			// Its own retries take minutes. Waiting and falling back are Turnpike's job.
			"maxAttempts":                  1,
			"sessionRetention":             table{"enabled": false},
			"plan":                         table{"enabled": false},
			"topicUpdateNarration":         false,
			"enableAutoUpdate":             false,
			"enableAutoUpdateNotification": false,
		},
		// With no marker for a project's root, no parent folder is searched for instructions.
		"context": table{
			"memoryBoundaryMarkers": []string{}, "includeDirectoryTree": false,
			"fileFiltering": table{"customIgnoreFilePaths": listOf(restricted.IgnoreFiles)},
		},
		// Gemini mistakes a long table or list for a loop, and ends the turn. The output limits stop a real loop.
		"model":        table{"disableLoopDetection": true, "maxSessionTurns": cmp.Or(restricted.MaxModelCalls, -1)},
		"advanced":     table{"ignoreLocalEnv": true},
		"privacy":      table{"usageStatisticsEnabled": false},
		"telemetry":    table{"enabled": false},
		"skills":       table{"enabled": false},
		"hooksConfig":  table{"enabled": false},
		"experimental": table{"enableAgents": false},
	}
	for key, kept := range map[string]table{"billing": u.settings.Billing, "modelConfigs": u.modelConfigs(aliases)} {
		if kept != nil {
			settings[key] = kept
		}
	}
	return settings
}

// listOf makes nil encode as an empty list.
func listOf(names []string) []string { return append([]string{}, names...) }

// compileCache returns the variable that lets Node keep compiled code between starts.
func compileCache(host backends.Host) []string {
	if host.CacheDir == "" {
		return nil
	}
	return []string{"NODE_COMPILE_CACHE=" + filepath.Join(host.CacheDir, "node-compile-cache")}
}

var shellName = lazyregexp.New(`^[A-Za-z_]\w*$`)

// skillVariables makes the variables of skills reach the model's shell. Gemini hides from the shell whatever looks like
// a key, unless the name has Gemini's own prefix. So each variable is also set under that prefix, and the script, which
// bash runs first, gives it its name back.
func skillVariables(pairs []string) (env []string, script []byte) {
	const prefix = "GEMINI_CLI_SKILL_"
	for _, pair := range pairs {
		name, _, _ := strings.Cut(pair, "=")
		if shellName().MatchString(name) {
			env = append(env, prefix+pair)
			script = fmt.Appendf(script, "export %s=\"$%s%s\"\n", name, prefix, name)
		}
		// A skill's own Gemini key must not replace the login.
		if !providerVariable().MatchString(pair) {
			env = append(env, pair)
		}
	}
	return env, script
}
