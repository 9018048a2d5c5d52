package opencode

import (
	"cmp"
	"crypto/rand"
	_ "embed"
	"net/url"
	"os"
	"path/filepath"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/internal/acpcli"
	"github.com/turnpike/turnpike/turn"
)

//go:embed plugin.js
var plugin []byte

// The files in the private home. plugin.js finds its own beside itself.
const (
	pluginFile  = "plugin.js"
	launchFile  = "launch.json"
	turnFile    = "turn.json"
	journalFile = "session.jsonl"
	configFile  = "config.json"
)

// movedFolders are the variables that give OpenCode a home of its own. It keeps the user's cache, which holds the
// list of models and the providers' packages.
var movedFolders = []string{"XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"}

func privateFolders(home string) (env []string) {
	for _, variable := range movedFolders {
		env = append(env, variable+"="+filepath.Join(home, variable))
	}
	return env
}

// intrusiveVariables would add a config, turn plugins off, move the database, or send the session elsewhere.
var intrusiveVariables = backends.Config{ClearEnv: []string{
	"OPENCODE_CONFIG*", "OPENCODE_PERMISSION", "OPENCODE_PURE", "OPENCODE_AUTO_*", "OPENCODE_EXPERIMENTAL",
	"OPENCODE_EXPERIMENTAL_CODE_MODE", "OPENCODE_EXPERIMENTAL_NATIVE_LLM", "OPENCODE_SERVER_*", "OTEL_*",
}}

func (s *session) path(name string) string { return filepath.Join(s.plan.Home.Dir, name) }

func (s *session) environment() []string {
	home := s.plan.Home
	own := append(privateFolders(home.Dir),
		"TMPDIR="+home.Temp,
		"OPENCODE_TEST_HOME="+home.Dir, // The only way to keep it from loading the plugins in ~/.opencode.
		"OPENCODE_CONFIG="+s.path(configFile),
		"OPENCODE_DB="+s.path("sessions.db"),
		// OpenCode also serves its whole API on a loopback port, by default to anyone.
		"OPENCODE_SERVER_PASSWORD="+rand.Text(),
		backends.TokenVariable+"="+s.plan.Launch.Token,
	)
	for _, feature := range []string{
		"AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "PROJECT_CONFIG", "CLAUDE_CODE", "EXTERNAL_SKILLS", "FFF",
	} {
		own = append(own, "OPENCODE_DISABLE_"+feature+"=true")
	}
	// The variables of skills go only to the model's shell, through the plugin, so that none replaces a login.
	return intrusiveVariables.Environ(s.plan.User.env, own...)
}

// fillHome writes the config and the plugin, and links to the login.
func (s *session) fillHome() error {
	user, restricted := s.plan.User, s.plan.Restrictions
	config := table{
		"$schema": "https://opencode.ai/config.json", "autoupdate": false, "share": "disabled",
		"snapshot": false, "formatter": false, "lsp": false,
		"plugin":        []string{(&url.URL{Scheme: "file", Path: s.path(pluginFile)}).String()},
		"experimental":  table{"continue_loop_on_deny": true},
		"default_agent": "turnpike",
		"agent": table{
			"title": table{"disable": true},
			// The plugin replaces this rule, so that without the plugin there are no tools.
			"turnpike": table{"mode": "primary", "permission": table{"*": "deny"}},
		},
	}
	merge(config, restricted.Providers)
	restored := map[string]string{}
	for _, variable := range movedFolders {
		restored[variable] = user.getenv(variable)
	}
	launch := table{
		"permissions": restricted.Permissions, "denied": restricted.Denied, "restored": restored,
		"skillVariables": s.plan.Launch.Setup.Env, "hasTools": clihome.HasTools(s.plan.Launch.Setup.Policy),
	}
	configDir, auth := s.path("XDG_CONFIG_HOME/opencode"), "XDG_DATA_HOME/opencode/auth.json"
	return cmp.Or(
		acpcli.Isolate(s.plan.Home.Empty),
		clihome.WriteJSON(s.path(configFile), config),
		clihome.WriteJSON(s.path(launchFile), launch),
		clihome.Write(s.path(pluginFile), plugin),
		// These two keep OpenCode from downloading a library for plugins, which ours does not need.
		clihome.Unprepared(os.MkdirAll(filepath.Join(configDir, "node_modules"), 0o700)),
		clihome.Write(filepath.Join(configDir, "package-lock.json"),
			[]byte(`{"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}`)),
		clihome.Unprepared(os.MkdirAll(filepath.Dir(s.path(auth)), 0o700)),
		s.plan.Home.Link(auth, user.authFile),
	)
}

// variants holds, for each thinking level, OpenCode's names for it and for the levels that come closest.
var variants = map[turn.Think][]string{
	turn.ThinkOff:     {"none", "minimal", "low"},
	turn.ThinkMinimal: {"minimal", "low"},
	turn.ThinkLow:     {"low", "medium", "high"},
	turn.ThinkMedium:  {"medium", "high"},
	turn.ThinkHigh:    {"high", "medium"},
	turn.ThinkXHigh:   {"xhigh", "max", "high"},
	turn.ThinkMax:     {"max", "xhigh", "high"},
}

// writeTurn writes what the plugin reads again for each prompt.
func (s *session) writeTurn(prompt backends.Prompt) error {
	return clihome.WriteJSON(s.path(turnFile), table{
		"system": cmp.Or(s.setup.System, "You are a helpful assistant."), "variants": variants[s.setup.Think],
		"hasImages": len(prompt.Images) > 0,
	})
}

// inWorkspace makes each server that is a command start in the workspace, which is not OpenCode's folder if the
// model has no tools.
func (s *session) inWorkspace(servers []backends.MCPServer) []backends.MCPServer {
	for at, server := range servers {
		if server.URL == "" {
			start := []string{"-c", `cd "$0" && exec "$@"`, filepath.Clean(s.setup.Workspace), server.Command}
			servers[at].Command, servers[at].Args = "/bin/sh", append(start, server.Args...)
		}
	}
	return servers
}
