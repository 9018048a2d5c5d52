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
	editTools = []string{"write_file", "replace"}
	// onePathTools give away nothing before Gemini has asked. A failed replace tells whether a file holds a text.
	onePathTools = []string{"read_file", "list_directory", "write_file"}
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

// IsMCP reports whether a tool is an MCP server's.
func IsMCP(tool string) bool { return strings.HasPrefix(tool, mcpPrefix) }

// Permits reports whether a policy has a tool on.
func (s *Set) Permits(policy backends.Policy, tool string) bool {
	if policy == backends.PolicyFull || IsMCP(tool) {
		return true
	}
	return policy == backends.PolicyWorkspace && slices.Contains(s.confinedTools(), tool)
}

// confinedTools returns the tools of PolicyWorkspace. The shell is among them only if each command is asked about.
func (s *Set) confinedTools() []string {
	tools := workspaceTools
	if s.ChecksPaths {
		tools = onePathTools
	}
	if s.ask != backends.AskNever {
		return append(slices.Clip(tools), ShellTool)
	}
	return slices.Clone(tools)
}

// hasShell reports whether a setup lets the model run any command.
func hasShell(setup backends.Setup) bool {
	return setup.Policy == backends.PolicyFull || setup.Ask != backends.AskNever
}

// offerFor returns the tools that the model may get.
func offerFor(setup backends.Setup) clisettings.Offer {
	offer := clisettings.Offer{AllOwnTools: setup.Policy == backends.PolicyFull}
	if setup.Policy == backends.PolicyWorkspace {
		offer.Tools = (&Set{ask: setup.Ask}).confinedTools()
	}
	offer.AddServers(setup.MCP, MCPToolName)
	return offer
}
