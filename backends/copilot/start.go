package copilot

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/acp"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/internal/acpcli"
	"github.com/turnpike/turnpike/turn"
)

// shellFile is the script that Copilot starts in place of bash.
const shellFile = "bin/bash"

// intrusiveVariables would approve every call, add instructions, skills or plugins, or send the session elsewhere.
var intrusiveVariables = backends.Config{ClearEnv: []string{
	"COPILOT_ALLOW_ALL", "COPILOT_ASSISTED_APPROVAL", "COPILOT_CUSTOM_INSTRUCTIONS_DIRS", "COPILOT_SKILLS_DIRS",
	"COPILOT_PLUGIN_*", "COPILOT_EVENTS_LOG_*", "COPILOT_OTEL_*", "OTEL_*",
}}

// efforts holds Copilot's name for each thinking level. Not every model has one below "low".
var efforts = map[turn.Think]string{
	turn.ThinkOff: "low", turn.ThinkMinimal: "low", turn.ThinkLow: "low", turn.ThinkMedium: "medium",
	turn.ThinkHigh: "high", turn.ThinkXHigh: "xhigh", turn.ThinkMax: "max",
}

func (s *session) path(name string) string { return filepath.Join(s.plan.Home.Dir, name) }

func (s *session) arguments() []string {
	setup := s.plan.Launch.Setup
	tools := toolsOf(setup)
	if len(s.offered(setup.MCP)) > 0 {
		tools = append(tools, "mcp:*") // A server's name would also turn on a tool of Copilot's with that name.
	}
	args := []string{
		"--acp", "--no-auto-update", "--disable-client-telemetry", "--no-remote-export", "--disable-builtin-mcps",
		"--no-ask-user", "--log-level=none", "--available-tools=" + cmp.Or(strings.Join(tools, ","), "none"),
	}
	if setup.Model != acp.DefaultModel && setup.Model != "" {
		args = append(args, "--model="+setup.Model)
	}
	if s.effort != "" {
		args = append(args, "--reasoning-effort="+s.effort)
	}
	return args
}

func (s *session) environment() []string {
	home := s.plan.Home
	return intrusiveVariables.Environ(s.plan.User.env,
		homeVariable+"="+home.Dir, "TMPDIR="+home.Temp, "COPILOT_BASH_PATH="+s.path(shellFile),
		"COPILOT_AUTO_UPDATE=false", "COPILOT_DISABLE_LOGIN_SHELL_ENV=true",
		backends.TokenVariable+"="+s.plan.Launch.Token,
	)
}

// fillHome writes the settings, the login and the instructions.
//
// Over ACP, Copilot obeys the instructions and runs the hooks of the folder that it is in, whatever its flags say. So
// it stays in the empty folder, and only the model's shells and the MCP servers start in the workspace.
func (s *session) fillHome() error {
	home, user, setup := s.plan.Home, s.plan.User, s.plan.Launch.Setup
	settings := table{
		"disableAllHooks": true, "memory": false, "autoUpdate": false, "includeCoAuthoredBy": false,
		"ide": table{"autoConnect": false}, "customAgents": table{"defaultLocalOnly": true},
	}
	maps.Copy(settings, s.plan.Restrictions.Settings)
	system := setup.System
	if clihome.HasTools(setup.Policy) {
		system += fmt.Sprintf("\n\nYour workspace is %s, not the working directory named above. "+
			"Shell commands start there. Give every other tool an absolute path.", s.plan.WorkingDir)
	}
	return cmp.Or(
		acpcli.Isolate(home.Empty),
		clihome.WriteJSON(s.path(settingsFile), settings),
		clihome.WriteJSON(s.path(stateFile), user.loginState()),
		// Copilot replaces "@file" in instructions with a file from their folder, so they are kept from the login.
		clihome.Write(filepath.Join(home.Empty, ".github", "copilot-instructions.md"), []byte(system)),
		clihome.Write(s.path(shellFile), []byte("#!/bin/sh\n"+enter(s.plan.WorkingDir, setup.Env)+`exec bash "$@"`)),
		clihome.Unprepared(os.Chmod(s.path(shellFile), 0o700)), //nolint:gosec // It is a program.
		home.Link(providersFile, filepath.Join(user.dir, providersFile)),
		s.writeCommandServers(),
	)
}

// offered returns the servers that Copilot's own settings do not disable.
func (s *session) offered(servers []backends.MCPServer) []backends.MCPServer {
	return slices.DeleteFunc(slices.Clone(servers), func(server backends.MCPServer) bool {
		return slices.Contains(s.plan.Restrictions.DisabledServers, server.Name)
	})
}

// urlServers returns the servers to hand over in the protocol, through which Copilot takes no command.
func (s *session) urlServers(servers []backends.MCPServer) []backends.MCPServer {
	return slices.DeleteFunc(s.offered(servers), func(server backends.MCPServer) bool { return server.URL == "" })
}

// writeCommandServers configures the other servers. Each gets a script, since Copilot would expand a "$" in its values.
func (s *session) writeCommandServers() error {
	setup, servers := s.plan.Launch.Setup, table{}
	for at, server := range s.offered(setup.MCP) {
		if server.URL != "" {
			continue
		}
		script := enter(filepath.Clean(setup.Workspace), backends.Config{Env: server.Env}.Environ(nil)) + "exec"
		for _, word := range append([]string{server.Command}, server.Args...) {
			script += " " + quote(word)
		}
		path := s.path(fmt.Sprintf("server-%d.sh", at))
		if err := clihome.Write(path, []byte(script+"\n")); err != nil {
			return err
		}
		servers[server.Name] = table{"command": "/bin/sh", "args": []string{path}, "tools": []string{"*"}}
	}
	return clihome.WriteJSON(s.path("mcp-config.json"), table{"mcpServers": servers})
}

// enter returns the lines of a script that change to a folder and set variables.
func enter(dir string, env []string) string {
	lines := []string{"cd " + quote(dir) + " || exit\n"}
	for _, pair := range env {
		// Without "command", a name that the shell does not take would end the script.
		lines = append(lines, "command export "+quote(pair)+"\n")
	}
	return strings.Join(lines, "")
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// toolsOf returns Copilot's own tools that a setup allows. Which of them a model has depends on its family.
func toolsOf(setup backends.Setup) (tools []string) {
	if clihome.HasTools(setup.Policy) {
		tools = append(tools, "view", "grep", "rg", "glob", "create", "edit", "apply_patch")
	}
	if acpcli.HasShell(setup) {
		tools = append(tools, "bash", "read_bash", "stop_bash", "list_bash", "web_fetch")
	}
	return tools
}
