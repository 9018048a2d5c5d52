package acp

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/lazyregexp"
)

// mcpServer is a server as the protocol describes it. Each kind must have its own lists, even if they are empty.
type mcpServer struct {
	Name    string      `json:"name"`
	Type    string      `json:"type,omitempty"`
	URL     string      `json:"url,omitempty"`
	Headers []nameValue `json:"headers,omitzero"`
	Command string      `json:"command,omitempty"`
	Args    []string    `json:"args,omitzero"`
	Env     []nameValue `json:"env,omitzero"`
}

type nameValue struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func describeServers(servers []backends.MCPServer) []mcpServer {
	described := []mcpServer{}
	for _, server := range servers {
		entry := mcpServer{Name: server.Name, Type: "http", URL: server.URL, Headers: listOf(server.Headers)}
		switch {
		case server.URL == "":
			args := append([]string{}, server.Args...)
			entry = mcpServer{Name: server.Name, Command: server.Command, Args: args, Env: listOf(server.Env)}
		case server.SSE:
			entry.Type = "sse"
		}
		described = append(described, entry)
	}
	return described
}

func listOf(values map[string]string) []nameValue {
	list := []nameValue{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		list = append(list, nameValue{name, values[name]})
	}
	return list
}

// reaches reports whether the agent can connect to a server. Every agent can start one that is a command.
func (c Capabilities) reaches(server backends.MCPServer) bool {
	return server.URL == "" || server.SSE && c.MCPCapabilities.SSE || !server.SSE && c.MCPCapabilities.HTTP
}

// toolNamePattern matches the names that MCP allows a tool.
var toolNamePattern = lazyregexp.New(`^[\w.-]+$`)

// hasTitleOfModel reports whether a call's title may be a text that the model chose. An agent may leave out the kind.
func (c ToolCall) hasTitleOfModel() bool {
	for _, argument := range gjson.ParseBytes(c.RawInput).Map() {
		if argument.Str == c.Title {
			return true
		}
	}
	return len(c.Locations) > 0
}

// MCPTool finds the server and the tool that a call is for. The protocol has no field for either, so this goes by the
// ways in which agents join the two names, such as mcp__server__tool, server_tool and server/tool.
func (c ToolCall) MCPTool(servers []backends.MCPServer) (server backends.MCPServer, tool string, found bool) {
	// The title of a call of another kind may be a command or a path, which the model chooses.
	if c.Kind != "" && c.Kind != "other" {
		return server, "", false
	}
	idStart, _, _ := strings.Cut(c.ID, "__")
	labels := []string{c.Name, idStart}
	if !c.hasTitleOfModel() {
		labels = append(labels, c.Title)
	}
	for _, server := range servers {
		for _, label := range labels {
			tool, _, found := strings.Cut(label, " ("+server.Name+" MCP Server)")
			if found && toolNamePattern().MatchString(tool) {
				return server, tool, true
			}
			rest, named := strings.CutPrefix(strings.TrimLeft(strings.TrimPrefix(label, "mcp"), "_"), server.Name)
			if tool := strings.TrimLeft(rest, "_-./:"); named && tool != rest && toolNamePattern().MatchString(tool) {
				return server, tool, true
			}
		}
	}
	return server, "", false
}
