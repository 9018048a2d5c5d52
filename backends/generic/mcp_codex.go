package generic

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/cliargs"
	"github.com/turnpike/turnpike/internal/lazyregexp"
	"github.com/turnpike/turnpike/internal/mcpsse"
	"github.com/turnpike/turnpike/turn"
)

var (
	codexServerName = lazyregexp.New(`^[\w-]+$`)
	shellVariable   = lazyregexp.New(`^[A-Za-z_]\w*$`)
)

// addCodexMCP overrides one server at a time, which leaves the others of config.toml in place.
func (c *command) addCodexMCP(servers []backends.MCPServer) error {
	for _, server := range servers {
		server = mcpsse.Relayed(server, c.launch.Host.Env)
		if problem := codexServerProblem(server); problem != "" {
			return backends.Reported(turn.ClassInvalid,
				"%s cannot use the MCP server %.60q: %s", c.provider, server.Name, problem)
		}
		var fields string
		if server.URL != "" {
			fields = c.codexRemote(server)
		} else {
			script, err := writePrivate(c.launch.Dir, "mcp-"+server.Name+".sh", serverScript(server))
			if err != nil {
				return err
			}
			fields = `command="/bin/sh",args=[` + cliargs.TOMLString(script) + "]"
		}
		// Without the approval every call fails, and without required a dead server is only a warning.
		fields += `,default_tools_approval_mode="approve",required=true`
		c.flags = append(c.flags, "-c", "mcp_servers."+server.Name+"={"+fields+"}")
	}
	return nil
}

// codexServerProblem says why a server cannot be described on Codex's command line, or returns "".
func codexServerProblem(server backends.MCPServer) string {
	address, err := url.Parse(server.URL)
	switch {
	case !codexServerName().MatchString(server.Name):
		return "rename it with letters, digits, _ and - alone"
	case err != nil:
		return "its url is malformed; correct it"
	case address.User != nil || backends.NamesSecret(address.RawQuery):
		return "its url holds a secret, which would show in the command line; move that to headers"
	}
	for name := range server.Env {
		if !shellVariable().MatchString(name) {
			return fmt.Sprintf("rename its variable %.60q with letters, digits and _ alone", name)
		}
	}
	return ""
}

// codexRemote returns the TOML fields of an HTTP server. Its headers' values go into variables, as they may be secret.
func (c *command) codexRemote(server backends.MCPServer) string {
	values := server.HeadersWith(c.launch.Token)
	var headers []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		variable := fmt.Sprintf("OPENCLAW_MCP_SECRET_%d", len(c.env))
		c.env = append(c.env, variable+"="+values[name])
		headers = append(headers, cliargs.TOMLString(name)+"="+cliargs.TOMLString(variable))
	}
	return "url=" + cliargs.TOMLString(server.URL) + ",env_http_headers={" + strings.Join(headers, ",") + "}"
}

// serverScript returns a shell script that starts a local server with its variables. This keeps them out of any command
// line, and out of Codex's own environment.
func serverScript(server backends.MCPServer) []byte {
	quote := func(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
	var script []byte
	for _, name := range slices.Sorted(maps.Keys(server.Env)) {
		script = fmt.Appendf(script, "export %s=%s\n", name, quote(server.Env[name]))
	}
	script = append(script, "exec "+quote(server.Command)...)
	for _, arg := range server.Args {
		script = append(script, " "+quote(arg)...)
	}
	return append(script, '\n')
}
