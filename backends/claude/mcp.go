package claude

import (
	"context"
	"maps"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

type mcpServer struct {
	Type    string            `json:"type"`
	Command string            `json:"command,omitempty"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
}

func isBridge(server backends.MCPServer) bool { return server.Tools != nil }

// toolPrefix is how Claude starts the names of a server's tools. As a permission rule, it allows them all.
func toolPrefix(server backends.MCPServer) string {
	return "mcp__" + unsafeInName.ReplaceAllString(server.Name, "_")
}

func readOnlyTools(servers []backends.MCPServer) (names []string) {
	for _, server := range servers {
		for _, tool := range server.Tools {
			if tool.ReadOnly {
				names = append(names, toolPrefix(server)+"__"+tool.Name)
			}
		}
	}
	return names
}

func describeServer(server backends.MCPServer, token string) mcpServer {
	if server.URL == "" {
		return mcpServer{Type: "stdio", Command: server.Command, Args: server.Args, Env: server.Env}
	}
	described := mcpServer{Type: "http", URL: server.URL, Headers: map[string]string{}}
	maps.Copy(described.Headers, server.Headers)
	if server.SSE {
		described.Type = "sse"
	}
	if isBridge(server) {
		described.Headers["Authorization"] = "Bearer " + token
	}
	return described
}

// connect hands the servers over on stdin, which keeps their secrets out of files and the command line.
func (s *session) connect(ctx context.Context) error {
	if len(s.Setup.MCP) == 0 {
		return nil
	}
	servers := map[string]mcpServer{}
	for _, server := range s.Setup.MCP {
		servers[server.Name] = describeServer(server, s.Token)
	}
	reply, err := s.control(ctx, object{"subtype": "mcp_set_servers", "servers": servers})
	if err != nil {
		return err
	}
	var problems []string
	for _, server := range s.Setup.MCP {
		if reason, failed := reply.Errors[server.Name]; failed {
			problems = append(problems, "MCP server "+server.Name+" did not connect: "+strings.TrimRight(reason, ": \n"))
		}
	}
	if len(problems) > 0 {
		return backends.Reported(turn.ClassUnavailable, "%s; correct its entry in mcp.servers or the workspace, or disable it", strings.Join(problems, "; "))
	}
	return nil
}
