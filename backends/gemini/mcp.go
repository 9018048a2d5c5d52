package gemini

import (
	"cmp"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
)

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

// mcpServers describes servers as session/load takes them. token is the process's secret for the bridge.
func mcpServers(offered []backends.MCPServer, workspace, token string) []table {
	servers := []table{}
	for _, server := range offered {
		entry := table{"type": "http", "url": server.URL, "headers": literals(server.HeadersWith(token))}
		switch {
		case server.URL == "":
			// ACP starts a server in the session's folder, which without tools is not the workspace.
			inWorkspace := []string{"-c", `cd "$0" && exec "$@"`, filepath.Clean(workspace), server.Command}
			args := append(inWorkspace, server.Args...)
			entry = table{"command": "/bin/sh", "args": args, "env": literals(server.Env)}
		case server.SSE:
			entry["type"] = "sse"
		}
		entry["name"] = server.Name
		servers = append(servers, entry)
	}
	return servers
}

// failedServer captures a server's name and, unless it refused the login, the reason without its stack trace.
var failedServer = regexp.MustCompile(`(?m)^\[\S+\] \[LOG\] \[MCP \w+\] (?:Error during discovery for )?` +
	`MCP server '([^']+)'(?:: (.*?)(?: \w*Error: .*)?$| requires authentication)`)

// reportFailedServers reports the MCP servers that Gemini could not use. It names them only in its debug log.
func reportFailedServers(log []byte, stream *backends.Stream) {
	for _, match := range failedServer.FindAllSubmatch(log, -1) {
		stream.LackServer(string(match[1]), cmp.Or(string(match[2]), "it refused the credentials"))
	}
}
