package agentcontext

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/policy"
)

const (
	serversFile         = ".mcp.json"
	largestServersBytes = 1 << 20
)

// addServers adds the MCP servers of the workspace and of the config. If both have a name, the config's server is used.
func (b *builder) addServers(agent config.Agent) {
	byName := map[string]backends.MCPServer{}
	for _, server := range slices.Concat(b.workspaceServers(agent), b.config.MCP.Servers) {
		byName[server.Name] = server
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		server := byName[name]
		if server.Command != "" && !b.files.findsCommand(server.Command, cmp.Or(server.Env["PATH"], b.env["PATH"])) {
			b.reportf("the MCP server %s needs the command %q, which this host lacks; "+
				"install it, or set command to its full path", name, server.Command)
			continue
		}
		b.result.MCP = append(b.result.MCP, server)
	}
}

func (b *builder) workspaceServers(agent config.Agent) []backends.MCPServer {
	text := b.readTracked(b.key.workspace, serversFile, largestServersBytes)
	if text == "" {
		return nil
	}
	path := filepath.Join(b.key.workspace, serversFile)
	if policy.Editable(b.config, agent, b.key.workspace, path) {
		b.reportf("%s is not used, since an agent that may only edit files could make it run a command; "+
			"move its servers to mcp.servers", path)
		return nil
	}
	servers, problems := config.ParseMCPFile(path, []byte(text), func(name string) string { return b.env[name] })
	for _, problem := range problems {
		b.reportf("%v", problem)
	}
	return servers
}
