package restrictions

import (
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/clisettings"
)

const (
	mcpPrefix = "mcp_"
	// ShellTool is the name of Gemini's shell.
	ShellTool = "run_shell_command"
)

// MCPToolName returns the name that Gemini gives an MCP server's tool.
func MCPToolName(server, tool string) string { return mcpPrefix + server + "_" + tool }

var (
	// workspaceTools are those that Gemini itself confines to the workspace.
	workspaceTools = []string{
		"read_file", "read_many_files", "list_directory", "glob", "grep_search", "write_file", "replace",
	}
	// toolAliases holds the other names by which a model or a setting may know a tool.
	toolAliases = map[string]string{
		"search_file_content": "grep_search", "GrepTool": "grep_search", "RipGrepTool": "grep_search",
		"ShellTool": ShellTool, "EditTool": "replace", "WriteFileTool": "write_file", "ReadFileTool": "read_file",
		"ReadManyFilesTool": "read_many_files", "LSTool": "list_directory", "GlobTool": "glob",
		"WebFetchTool": "web_fetch", "WebSearchTool": "google_web_search", "WriteTodosTool": "write_todos",
	}
)

// CanonicalTool returns the usual name of a tool that may have several.
func CanonicalTool(name string) string {
	if canonical, isAlias := toolAliases[name]; isAlias {
		return canonical
	}
	return name
}

// Permits reports whether a policy has a tool on.
func Permits(policy backends.Policy, tool string) bool {
	if policy == backends.PolicyFull || strings.HasPrefix(tool, mcpPrefix) {
		return true
	}
	return policy == backends.PolicyWorkspace && slices.Contains(workspaceTools, tool)
}

// offerFor returns the tools that the model gets.
func offerFor(setup backends.Setup) clisettings.Offer {
	offer := clisettings.Offer{AllOwnTools: setup.Policy == backends.PolicyFull}
	if setup.Policy == backends.PolicyWorkspace {
		offer.Tools = slices.Clone(workspaceTools)
	}
	offer.AddServers(setup.MCP, MCPToolName)
	return offer
}
