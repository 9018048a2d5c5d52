package claude

import (
	"context"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/mcpjson"
	"github.com/turnpike/turnpike/internal/lazyregexp"
)

// unsafeInName matches what may not be in the name of a tool or a skill.
var unsafeInName = lazyregexp.New(`[^A-Za-z0-9_-]`)

func isBridge(server backends.MCPServer) bool { return server.Name == backends.BridgeName }

// toolPrefix is how Claude starts the names of a server's tools. As a permission rule, it allows them all.
func toolPrefix(server backends.MCPServer) string {
	return "mcp__" + unsafeInName().ReplaceAllString(server.Name, "_")
}

// serverTools are the tools with which Claude finds what MCP servers offer.
var serverTools = []string{
	"ListMcpResourcesTool", "ReadMcpResourceTool", "ReadMcpResourceDirTool", "ToolSearch", "WaitForMcpServers",
}

// comesWithServers reports whether a tool is one that Claude gets from being offered these servers.
func comesWithServers(tool string, servers []backends.MCPServer) bool {
	// Claude's spelling of an odd name may differ from ours in its underscores.
	bare := func(name string) string { return strings.ReplaceAll(name, "_", "") }
	return slices.ContainsFunc(servers, func(server backends.MCPServer) bool {
		return slices.Contains(serverTools, tool) || strings.HasPrefix(bare(tool), bare(toolPrefix(server)))
	})
}

// servers returns the MCP servers of the setup, and the one for its functions.
func (c command) servers() []backends.MCPServer {
	if len(c.functions()) == 0 {
		return c.setup.MCP
	}
	return append(slices.Clone(c.setup.MCP), callerServer)
}

// connect hands the servers over on stdin, which keeps their secrets out of files and the command line.
func (s *session) connect(ctx context.Context, stream *backends.Stream) error {
	if len(s.command.servers()) == 0 {
		return nil
	}
	servers := object{}
	for _, server := range s.command.setup.MCP {
		servers[server.Name] = mcpjson.Describe(server, s.command.launch.Token)
	}
	if len(s.command.functions()) > 0 {
		servers[callerServer.Name] = callerEntry
	}
	reply, err := s.conn.control(ctx, object{"subtype": "mcp_set_servers", "servers": servers})
	if err != nil {
		return err
	}
	for _, server := range s.command.setup.MCP {
		if reason, ok := reply.Errors[server.Name]; ok {
			stream.LackServer(server.Name, strings.TrimRight(reason, ": \n"))
		}
	}
	return nil
}
