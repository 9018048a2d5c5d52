package codex

import (
	"context"
	"errors"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/lazyregexp"
	"github.com/turnpike/turnpike/internal/mcpsse"
	"github.com/turnpike/turnpike/turn"
)

// mcpServer is an entry of mcp_servers in Codex's settings.
type mcpServer struct {
	Command string            `json:"command,omitempty"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	Dir     string            `json:"cwd,omitempty"`
	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"http_headers,omitempty"`
	// Required makes Codex wait for the server, and say why it cannot be reached.
	Required bool   `json:"required"`
	Approval string `json:"default_tools_approval_mode"`
	// Only lists the tools to offer, unless it is nil.
	Only   []string `json:"enabled_tools,omitzero"`
	Except []string `json:"disabled_tools,omitempty"`
	// CallSeconds is how long a call may take, and SchemaBytes the size past which Codex prunes a tool's schema.
	CallSeconds int `json:"tool_timeout_sec,omitempty"`
	SchemaBytes int `json:"tool_input_schema_max_bytes,omitempty"`
}

// serversDown is Codex's list of the servers that kept a thread from opening: "name: reason; name: reason".
type serversDown string

func (d serversDown) Error() string { return "codex could not connect to MCP server " + string(d) }

// rustTypes matches the names of transports that Codex puts into the errors of MCP servers.
var rustTypes = lazyregexp.New(`Send message error Transport \[\S+\] error: `)

func (d serversDown) reason(server string) (reason string, down bool) {
	_, reason, down = strings.Cut("; "+string(d), "; "+server+": ")
	reason, _, _ = strings.Cut(reason, "; ")
	return rustTypes().ReplaceAllString(reason, ""), down
}

// connect opens the thread with those of the MCP servers that work, and reports the others.
func (s *session) connect(ctx context.Context, stream *backends.Stream) error {
	servers := map[string]mcpServer{}
	for _, server := range s.setup.MCP {
		if !s.plan.Restrictions.Server(server.Name).Off {
			servers[server.Name] = s.describe(mcpsse.Relayed(server, s.plan.Launch.Host.Env))
		}
	}
	for {
		err := s.open(ctx, servers)
		down, failed := errors.AsType[serversDown](err)
		if !failed {
			return err
		}
		tried := len(servers)
		for name := range servers {
			if reason, ok := down.reason(name); ok && name != backends.CallerName {
				stream.LackServer(name, reason)
				delete(servers, name)
			}
		}
		if len(servers) == tried {
			return backends.Reported(turn.ClassUnavailable, "%.600s; repair it, or disable it", down.Error())
		}
	}
}

func (s *session) describe(server backends.MCPServer) mcpServer {
	entry := mcpServer{URL: server.URL, Headers: server.HeadersWith(s.plan.Launch.Token)}
	if server.URL == "" {
		entry = mcpServer{Command: server.Command, Args: server.Args, Env: server.Env, Dir: s.setup.Workspace}
	}
	entry.Required = true
	entry.Approval = "approve"
	limits := s.plan.Restrictions.Server(server.Name)
	entry.Only, entry.Except = limits.Only, limits.Except
	return entry
}
