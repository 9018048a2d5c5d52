package backends

import "maps"

// BridgeName is the name under which a CLI sees the worker's own MCP server.
const BridgeName = "openclaw"

// MCPServer is a server to offer the model: a command to start, or a URL.
type MCPServer struct {
	Name    string
	Command string
	Args    []string
	// Env and Headers may hold secrets, so they stay out of every command line.
	Env     map[string]string
	URL     string
	Headers map[string]string
	// SSE selects the older event-stream transport for URL.
	SSE bool
	// TransportUnknown says that the config names no transport for URL. The worker then asks the server, and sets SSE.
	TransportUnknown bool
	// Tools is set only for the bridge, whose tools the worker knows in advance.
	Tools []BridgeTool
}

// BridgeTool is one of the bridge's tools.
type BridgeTool struct {
	Name     string
	ReadOnly bool
}

// HeadersWith returns the server's HTTP headers: its own and, for the bridge, the process's token.
func (s MCPServer) HeadersWith(token string) map[string]string {
	if s.Name != BridgeName {
		return s.Headers
	}
	headers := map[string]string{}
	maps.Copy(headers, s.Headers)
	headers["Authorization"] = "Bearer " + token
	return headers
}

// ReadOnlyTools returns the bridge's tools that change nothing, each under the name that the CLI gives it.
func (s Setup) ReadOnlyTools(name func(server, tool string) string) (names []string) {
	for _, server := range s.MCP {
		for _, tool := range server.Tools {
			if tool.ReadOnly {
				names = append(names, name(server.Name, tool.Name))
			}
		}
	}
	return names
}
