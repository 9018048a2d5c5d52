// Package mcpjson describes an MCP server in the JSON that both Claude Code and Gemini CLI take under "mcpServers".
package mcpjson

import "github.com/turnpike/turnpike/backends"

// Entry is one server: a command to start, or a URL with its Type.
type Entry struct {
	Type    string            `json:"type,omitempty"`
	Command string            `json:"command,omitempty"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	// Trust lets a one-shot Gemini call the server's tools without asking.
	Trust bool `json:"trust,omitempty"`
}

// Describe returns a server's entry. token is the process's secret for the bridge, and goes to no other server.
func Describe(server backends.MCPServer, token string) Entry {
	if server.URL == "" {
		return Entry{Command: server.Command, Args: server.Args, Env: server.Env}
	}
	entry := Entry{Type: "http", URL: server.URL, Headers: server.HeadersWith(token)}
	if server.SSE {
		entry.Type = "sse"
	}
	return entry
}
