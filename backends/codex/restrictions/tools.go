package restrictions

import (
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/internal/clisettings"
)

// ToolFeatures are the features of Codex that each give the model a tool of Codex's own.
var ToolFeatures = []string{"shell_tool", "view_image", "sleep_tool"}

// MCPToolName returns the name that Codex gives an MCP server's tool.
func MCPToolName(server, tool string) string { return "mcp__" + server + "__" + tool }

// Codex's own tools, by each name that a hook's matcher may use.
var (
	hookNames = []string{
		"Bash", "apply_patch", "Edit", "Write", "exec_command", "write_stdin", "exec", "wait", "sleep", "view_image",
		"update_plan", "web_search",
	}
	serverHookNames = []string{"tool_search", "list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"}
)

// offerFor returns the tools that the model gets.
func offerFor(setup backends.Setup) (offer clisettings.Offer) {
	if clihome.HasTools(setup.Policy) {
		offer.Tools = slices.Clone(hookNames)
	}
	if len(setup.MCP) > 0 {
		offer.Tools = append(offer.Tools, serverHookNames...)
	}
	offer.AddServers(setup.MCP, MCPToolName)
	return offer
}
