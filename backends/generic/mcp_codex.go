package generic

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/lazyregexp"
	"github.com/turnpike/turnpike/turn"
)

var (
	codexServerName = lazyregexp.New(`^[\w-]+$`)
	shellVariable   = lazyregexp.New(`^[A-Za-z_]\w*$`)
)

// addCodexMCP overrides one server at a time, which leaves the others of config.toml in place.
func (r *cliRun) addCodexMCP(servers []backends.MCPServer) error {
	for _, server := range servers {
		if problem := codexServerProblem(server); problem != "" {
			return backends.Reported(turn.ClassInvalid, "%s cannot use the MCP server %.60q: %s", r.backend.ID, server.Name, problem)
		}
		var fields string
		if server.URL != "" {
			fields = r.codexRemote(server)
		} else {
			script, err := writePrivate(r.launch.Dir, "mcp-"+server.Name+".sh", serverScript(server))
			if err != nil {
				return err
			}
			fields = `command="/bin/sh",args=[` + tomlString(script) + "]"
		}
		// Without the approval every call fails, and without required a dead server is only a warning.
		r.flags = append(r.flags, "-c", "mcp_servers."+server.Name+"={"+fields+`,default_tools_approval_mode="approve",required=true}`)
	}
	return nil
}

func codexServerProblem(server backends.MCPServer) string {
	address, err := url.Parse(server.URL)
	switch {
	case !codexServerName().MatchString(server.Name):
		return "rename it with letters, digits, _ and - alone"
	case server.SSE:
		return "Codex has no SSE transport; use the server's streamable HTTP address"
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

func (r *cliRun) codexRemote(server backends.MCPServer) string {
	var headers []string
	for _, name := range slices.Sorted(maps.Keys(server.Headers)) {
		variable := fmt.Sprintf("OPENCLAW_MCP_SECRET_%d", len(r.env))
		r.env = append(r.env, variable+"="+server.Headers[name])
		headers = append(headers, tomlString(name)+"="+tomlString(variable))
	}
	return "url=" + tomlString(server.URL) + ",env_http_headers={" + strings.Join(headers, ",") + "}"
}

// serverScript starts a server with its variables, which so reach neither a command line nor Codex itself.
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

// tomlString relies on TOML's basic strings having JSON's escapes.
func tomlString(text string) string {
	quoted, _ := json.Marshal(text) // A string always encodes.
	return string(quoted)
}
