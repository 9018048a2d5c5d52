package opencode

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/internal/acpcli"
)

// restrictions is what the configs of the user and of the workspace decide for a process.
type restrictions struct {
	// Providers holds the user's providers and default model.
	Providers table
	// Permissions holds each `permission` of the user's as it is written, since the order of its rules counts.
	Permissions []json.RawMessage
	// Denied holds the rules that come after those, by tool and by pattern. All deny, so none undoes another.
	Denied map[string]map[string]string
}

func readRestrictions(u user, setup backends.Setup) (restrictions, error) {
	own, err := u.configs()
	if err != nil {
		return restrictions{}, err
	}
	var paths []string
	if clihome.HasTools(setup.Policy) || len(setup.MCP) > 0 {
		for _, dir := range acpcli.ProjectFolders(setup.Workspace) {
			paths = slices.Concat(paths, configFiles(dir), configFiles(filepath.Join(dir, ".opencode")))
		}
	}
	project, err := readConfigs(paths)
	if err != nil {
		return restrictions{}, err
	}
	r := restrictions{Providers: providersOf(own), Denied: map[string]map[string]string{}}
	for _, config := range own {
		if permission := config.Get("permission"); permission.Exists() {
			r.Permissions = append(r.Permissions, json.RawMessage(permission.Raw))
		}
	}
	if text := u.getenv("OPENCODE_PERMISSION"); text != "" {
		if !json.Valid([]byte(text)) {
			return restrictions{}, errors.New("OPENCODE_PERMISSION is not JSON; correct the variable")
		}
		r.Permissions = append(r.Permissions, json.RawMessage(text))
	}
	for at, config := range project {
		namesPlugins := len(config.Get("plugin").Array())+len(config.Get("plugins").Array()) > 0
		if namesPlugins && clihome.HasTools(setup.Policy) {
			return restrictions{}, fmt.Errorf("%s names plugins, which OpenCode cannot be kept from loading; "+
				"remove them, or give the agent no tools", paths[at])
		}
		r.denyRules(config.Get("permission"))
	}
	agent := "build"
	configs := slices.Concat(own, project)
	for _, config := range configs {
		agent = cmp.Or(config.Get("default_agent").Str, agent)
	}
	for _, config := range configs {
		r.denyTools(config.Get("tools"))
		for _, key := range []string{"agent", "mode"} {
			settings := config.Get(key).Map()[agent]
			r.denyTools(settings.Get("tools"))
			r.denyRules(settings.Get("permission"))
		}
	}
	for _, tool := range toolsOff(setup) {
		r.deny(tool, "*")
	}
	return r, nil
}

func (r restrictions) deny(tool, pattern string) {
	// OpenCode hides a tool only if the last rule for it is the one for every pattern.
	if r.Denied[tool] == nil || pattern == "*" {
		r.Denied[tool] = map[string]string{}
	}
	if r.Denied[tool]["*"] == "" {
		r.Denied[tool][pattern] = "deny"
	}
}

// denyRules takes every rule of a `permission` that does not allow.
func (r restrictions) denyRules(permission gjson.Result) {
	for tool, rules := range byKey(permission) {
		for pattern, action := range byKey(rules) {
			if action.Str != "allow" {
				r.deny(tool, pattern)
			}
		}
	}
}

// byKey returns the members of an object. A lone action stands for one that applies to "*".
func byKey(value gjson.Result) map[string]gjson.Result {
	if value.Type == gjson.String {
		return map[string]gjson.Result{"*": value}
	}
	return value.Map()
}

// denyTools takes the tools that an older `tools` setting turns off.
func (r restrictions) denyTools(tools gjson.Result) {
	for tool, on := range tools.Map() {
		if tool == "write" || tool == "patch" {
			tool = "edit"
		}
		if on.Type == gjson.False {
			r.deny(tool, "*")
		}
	}
}

// toolsOff returns OpenCode's own tools that a setup has no use for. The plugin asks about any other.
func toolsOff(setup backends.Setup) []string {
	off := []string{"task", "skill", "question", "todowrite", "lsp", "plan_enter", "plan_exit"}
	if !acpcli.HasShell(setup) {
		off = append(off, "bash", "webfetch", "websearch", "codesearch")
	}
	if !clihome.HasTools(setup.Policy) {
		off = append(off, "read", "glob", "grep", "list", "edit")
	}
	return off
}
