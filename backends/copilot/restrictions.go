package copilot

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/internal/acpcli"
	"github.com/turnpike/turnpike/backends/internal/clisettings"
	"github.com/turnpike/turnpike/internal/lazyregexp"
)

// restrictions is what the settings of the user and of the workspace decide for a process.
type restrictions struct {
	// Settings are those to copy to the private home.
	Settings table
	// DeniedHosts holds the host of each of the deniedUrls. Over ACP, Copilot does not apply them itself.
	DeniedHosts     []string
	DisabledServers []string
}

// keptKeys are the user's settings that say which model is reached, and how.
var keptKeys = []string{"model", "proxyUrl", "proxyKerberosServicePrincipal"}

func readRestrictions(u user, setup backends.Setup) (restrictions, error) {
	own := []string{filepath.Join(u.dir, stateFile), filepath.Join(u.dir, settingsFile)}
	paths, err := guardFiles(u, setup)
	if err != nil {
		return restrictions{}, err
	}
	r := restrictions{Settings: table{}}
	for _, path := range slices.Concat(own, paths) {
		settings, err := acpcli.ReadSettings(path)
		if err != nil {
			return restrictions{}, err
		}
		if key := unkeptRestriction(settings, setup); key != "" {
			return restrictions{}, fmt.Errorf("%s restricts the model's tools with %s, which %s cannot apply; "+
				"remove that, or give the agent no tools", path, key, providerID)
		}
		for _, url := range texts(settings.Get("deniedUrls")) {
			r.DeniedHosts = append(r.DeniedHosts, urlHost().FindStringSubmatch(strings.ToLower(url))[1])
		}
		r.DisabledServers = append(r.DisabledServers, texts(settings.Get("disabledMcpServers"))...)
		for _, key := range keptKeys {
			if value := settings.Get(key); value.Exists() && slices.Contains(own, path) {
				r.Settings[key] = value.Value()
			}
		}
	}
	return r, nil
}

// urlHost captures what follows any wildcard in the host of a URL or a pattern. It matches every text.
var urlHost = lazyregexp.New(`^\s*(?:[^/]*://)?(?:[^/]*\*\.?)?([^/:\s]*)`)

// guardFiles returns the files besides the user's settings that may restrict a tool.
func guardFiles(u user, setup backends.Setup) (paths []string, err error) {
	if !clihome.HasTools(setup.Policy) && len(setup.MCP) == 0 {
		return nil, nil
	}
	hookFolders := []string{filepath.Join(u.dir, "hooks")}
	for _, dir := range acpcli.ProjectFolders(setup.Workspace) {
		hookFolders = append(hookFolders, filepath.Join(dir, ".github", "hooks"))
		for _, name := range []string{settingsFile, "settings.local.json"} {
			paths = append(paths, filepath.Join(dir, ".github", "copilot", name))
		}
	}
	for _, dir := range hookFolders {
		files, err := clisettings.List(dir)
		if err != nil {
			return nil, err
		}
		isOther := func(path string) bool { return filepath.Ext(path) != ".json" }
		paths = append(paths, slices.DeleteFunc(files, isOther)...)
	}
	return paths, nil
}

// unkeptRestriction returns the key of a setting that could deny a call which the setup allows, or "" if there is none.
func unkeptRestriction(settings gjson.Result, setup backends.Setup) string {
	isOutside := func(server backends.MCPServer) bool { return server.Name != backends.BridgeName }
	if !clihome.HasTools(setup.Policy) && !slices.ContainsFunc(setup.MCP, isOutside) {
		return ""
	}
	for event, hooks := range settings.Get("hooks").Map() {
		guards := strings.EqualFold(event, "preToolUse") || strings.EqualFold(event, "permissionRequest")
		if guards && len(hooks.Array()) > 0 {
			return "hooks." + event
		}
	}
	for _, key := range []string{"permissions.deny", "permissions.ask", "permissions.limitTo"} {
		if len(settings.Get(key).Array()) > 0 {
			return key
		}
	}
	if settings.Get("sandbox.enabled").Bool() && clihome.HasTools(setup.Policy) {
		return "sandbox.enabled"
	}
	return ""
}

func texts(list gjson.Result) (texts []string) {
	for _, item := range list.Array() {
		texts = append(texts, item.String())
	}
	return texts
}
