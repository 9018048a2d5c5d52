// Package restrictions reads what Gemini's own settings and policy files forbid the model, and turns it into the
// policy file of a process. Restrictions add up: no file lifts what another forbids, and none turns on a tool.
package restrictions

import (
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
)

// table is a part of Gemini's settings, whose keys and types are Gemini's to define.
type table = map[string]any

// Set is all that the system's, the user's and the workspace's Gemini files forbid.
type Set struct {
	// Guards holds the rules to check when Gemini asks whether a call may run. It asks either because of such a rule,
	// or without having looked at the rules.
	Guards []Rule
	// ExcludedTools, HiddenVariables and IgnoreFiles are for the settings of the same meaning.
	ExcludedTools, HiddenVariables, IgnoreFiles []string
	// MaxModelCalls limits the requests of one turn, unless it is 0.
	MaxModelCalls int

	// ChecksPaths says that a hidden path lies in the workspace. Gemini cannot leave one out, so the model gets only
	// the file tools that work on one path, and Gemini asks about each call.
	ChecksPaths bool

	ask backends.Ask
	// denied holds the rules that nothing overrides.
	denied []Rule
	// ranked holds the rules of the user's own policy files, strongest first. Among them, an allow makes an exception.
	ranked []Rule
	tools  allowList
	// commands holds the prefixes of the shell commands that may run.
	commands allowList
	// servers and excludedServers hold the names of MCP servers, in lower case.
	servers         allowList
	excludedServers []string
	// ignoreFilesText is kept only so that a change in those files replaces the process, which reads them once.
	ignoreFilesText string
}

// allowList allows every name until it is limited.
type allowList struct {
	limited bool
	names   []string
}

func (l *allowList) has(name string) bool { return !l.limited || slices.Contains(l.names, name) }

// limit keeps only the names that are allowed so far and also in the given list.
func (l *allowList) limit(names []string) {
	l.names = slices.DeleteFunc(names, func(name string) bool { return !l.has(name) })
	l.limited = true
}

// Offered returns the MCP servers that the settings do not turn off.
func (s *Set) Offered(servers []backends.MCPServer) []backends.MCPServer {
	return slices.DeleteFunc(slices.Clone(servers), func(server backends.MCPServer) bool {
		name := serverKey(server.Name)
		return !s.servers.has(name) ||
			slices.Contains(s.excludedServers, name) || slices.Contains(s.excludedServers, "*")
	})
}

func serverKey(name string) string { return strings.ToLower(strings.TrimSpace(name)) }
