package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config/document"
)

func (l *loader) readMCP(node *document.Node) {
	var section struct {
		Servers           *document.Node `json:"servers"`
		ConversationTools bool           `json:"conversationTools"`
		IdleMs            *int           `json:"sessionIdleTtlMs"`
	}
	l.decoder.Shared(node, &section)
	l.config.MCP.ConversationTools = section.ConversationTools
	if section.IdleMs != nil {
		idle := l.duration(node.Get("sessionIdleTtlMs"), *section.IdleMs, time.Millisecond)
		l.config.MCP.sessionIdle = cmp.Or(idle, century)
	}
	for _, entry := range l.decoder.Members(section.Servers) {
		server, enabled := l.readServer(entry)
		if enabled {
			l.config.MCP.Servers = append(l.config.MCP.Servers, server)
		}
	}
	slices.SortFunc(l.config.MCP.Servers, func(a, b backends.MCPServer) int {
		return strings.Compare(a.Name, b.Name)
	})
}

// SessionIdle returns how long an idle CLI process that has MCP servers is kept, given how long any other is.
func (m MCP) SessionIdle(warmIdle time.Duration) time.Duration {
	const byDefault = 10 * time.Minute
	return cmp.Or(m.sessionIdle, min(byDefault, warmIdle))
}

// ParseMCPFile reads a workspace's .mcp.json. It returns the enabled servers, and an error for each broken one.
func ParseMCPFile(
	path string, content []byte, getenv func(string) string,
) (servers []backends.MCPServer, problems []error) {
	root, err := document.Parse(path, content)
	if err != nil {
		return nil, []error{err}
	}
	var file struct {
		Servers *document.Node `json:"mcpServers"`
	}
	var outer document.Decoder
	outer.Shared(root, &file)
	if !file.Servers.Present() && len(outer.Ignored) > 0 {
		outer.Failf(file.Servers, "is missing; put the servers under this key")
	}
	entries := outer.Members(file.Servers)
	if err := outer.Err(); err != nil {
		return nil, []error{err}
	}
	for _, entry := range entries {
		l := loader{decoder: document.Decoder{Getenv: getenv}}
		server, enabled := l.readServer(entry)
		if err := l.decoder.Err(); err != nil {
			problems = append(problems, err)
		} else if enabled {
			servers = append(servers, server)
		}
	}
	return servers, problems
}

// serverNamePattern matches the names that every CLI accepts and that need no quoting in a key of Codex's TOML.
var serverNamePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)

// enabled reports whether a server or a skill is on. It reads only the two keys that say so, because an entry that is
// off may refer to variables that are unset.
func (l *loader) enabled(entry *document.Node) bool {
	enabled, disabled := true, false
	l.decoder.Strict(entry.Get("enabled"), &enabled)
	l.decoder.Strict(entry.Get("disabled"), &disabled)
	return enabled && !disabled
}

// enabledKeys is embedded in an entry so that its decoder knows the keys which loader.enabled has read.
type enabledKeys struct {
	Enabled  bool `json:"enabled"`
	Disabled bool `json:"disabled"`
}

func (l *loader) readServer(node *document.Node) (server backends.MCPServer, enabled bool) {
	if !l.enabled(node) {
		return server, false
	}
	var entry struct {
		enabledKeys
		Command   string            `json:"command"`
		Args      []string          `json:"args"`
		Env       map[string]string `json:"env"`
		URL       string            `json:"url"`
		Headers   map[string]string `json:"headers"`
		Transport string            `json:"transport"`
		Type      string            `json:"type"`
	}
	l.decoder.Shared(node, &entry)
	l.checkVariables(node.Get("env"))
	transports := []string{"stdio"}
	switch {
	case !serverNamePattern.MatchString(node.Name):
		l.failf(node, "a server's name is 1 to 64 letters, digits, _ and -, starting with a letter or digit")
	case strings.EqualFold(node.Name, backends.BridgeName):
		l.failf(node, "Turnpike's own bridge has this name; choose another")
	case strings.EqualFold(node.Name, backends.CallerName):
		l.failf(node, "the server that offers a caller's functions has this name; choose another")
	case node.Get("command").Truthy() == node.Get("url").Truthy():
		l.failf(node, "give either a command or a url")
	case node.Get("url").Truthy():
		l.checkURL(node.Get("url"), entry.URL)
		transports = []string{"streamable-http", "http", "sse"}
	}
	l.checkOneOf(node.Get("transport"), entry.Transport, transports...)
	l.checkOneOf(node.Get("type"), entry.Type, transports...)
	for _, key := range []string{"cwd", "workingDirectory", "toolFilter", "includeTools", "excludeTools"} {
		if node.Get(key).Present() {
			l.failf(node.Get(key),
				"cannot be passed on to every CLI; remove it, and set this in the server's own arguments")
		}
	}
	return backends.MCPServer{
		Name: node.Name, Command: l.resolveCommand(node.Get("command"), entry.Command),
		Args: entry.Args, Env: entry.Env,
		URL: entry.URL, Headers: entry.Headers, SSE: cmp.Or(entry.Transport, entry.Type) == "sse",
		TransportUnknown: entry.URL != "" && entry.Transport == "" && entry.Type == "",
	}, true
}
