package gemini

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/lazyregexp"
	"github.com/turnpike/turnpike/turn"
)

// literals returns values in which Gemini expands no variables.
func literals(values map[string]string) map[string]string {
	escaped := map[string]string{}
	for name, value := range values {
		escaped[name] = strings.ReplaceAll(value, "$", `\$`)
	}
	return escaped
}

// mcpServers returns servers as Gemini needs them. token is the process's secret for the bridge.
func mcpServers(offered []backends.MCPServer, workspace, token string) (servers []backends.MCPServer) {
	for _, server := range offered {
		server.Headers, server.Env = literals(server.HeadersWith(token)), literals(server.Env)
		if server.URL == "" {
			// ACP starts a server in the session's folder, which without tools is not the workspace.
			inWorkspace := []string{"-c", `cd "$0" && exec "$@"`, filepath.Clean(workspace), server.Command}
			server.Command, server.Args = "/bin/sh", append(inWorkspace, server.Args...)
		}
		servers = append(servers, server)
	}
	return servers
}

// failedServer captures a server's name and, unless it refused the login, the reason without its stack trace.
var failedServer = lazyregexp.New(`(?m)^\[\S+\] \[LOG\] \[MCP \w+\] (?:Error during discovery for )?` +
	`MCP server '([^']+)'(?:: (.*?)(?: \w*Error: .*)?$| requires authentication)`)

// reportFailedServers reports the MCP servers that Gemini could not use. It names them only in its debug log.
// It fails for the server of the caller's functions, without which the answer would be a wrong one.
func reportFailedServers(log []byte, stream *backends.Stream) error {
	for _, match := range failedServer().FindAllSubmatch(log, -1) {
		name, reason := string(match[1]), cmp.Or(string(match[2]), "it refused the credentials")
		if name == backends.CallerName {
			return backends.Killed(turn.ClassUnavailable,
				"gemini could not load the caller's tools (%.400s); check that NO_PROXY covers 127.0.0.1", reason)
		}
		stream.LackServer(name, reason)
	}
	return nil
}
