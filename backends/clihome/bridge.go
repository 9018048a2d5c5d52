package clihome

import (
	"maps"

	"github.com/turnpike/turnpike/backends"
)

// Headers returns the HTTP headers for an MCP server: its own and, for the bridge, the process's token.
func Headers(server backends.MCPServer, token string) map[string]string {
	if server.Name != backends.BridgeName {
		return server.Headers
	}
	headers := map[string]string{}
	maps.Copy(headers, server.Headers)
	headers["Authorization"] = "Bearer " + token
	return headers
}

// ReadOnlyTools returns the bridge's tools that change nothing, each under the name that the CLI gives it.
func ReadOnlyTools(setup backends.Setup, name func(server, tool string) string) map[string]bool {
	names := map[string]bool{}
	for _, server := range setup.MCP {
		for _, tool := range server.Tools {
			names[name(server.Name, tool.Name)] = tool.ReadOnly
		}
	}
	return names
}
