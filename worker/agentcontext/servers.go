package agentcontext

import (
	"cmp"
	"fmt"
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

// addServers sets the workspace's servers and, over them, the config's.
func (d *draft) addServers(agent config.Agent) {
	byName := map[string]backends.MCPServer{}
	for _, server := range slices.Concat(d.workspaceServers(agent), d.config.MCP.Servers) {
		byName[server.Name] = server
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		server := byName[name]
		if server.Command != "" && !d.findsCommand(server.Command, cmp.Or(server.Env["PATH"], d.env["PATH"])) {
			d.report(fmt.Errorf("the MCP server %s needs the command %q, which this host lacks; install it, or set command to its full path", name, server.Command))
			continue
		}
		d.MCP = append(d.MCP, server)
	}
}

func (d *draft) workspaceServers(agent config.Agent) []backends.MCPServer {
	text := d.readWatched(d.workspace, serversFile, largestServersBytes)
	if text == "" {
		return nil
	}
	path := filepath.Join(d.workspace, serversFile)
	if policy.Editable(d.config, agent, d.workspace, path) {
		d.report(fmt.Errorf("%s is not used, since an agent that may only edit files could make it run a command; move its servers to mcp.servers", path))
		return nil
	}
	servers, problems := config.ParseMCPFile(path, []byte(text), func(name string) string { return d.env[name] })
	for _, problem := range problems {
		d.report(problem)
	}
	return servers
}
