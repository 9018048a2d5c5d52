package generic

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"github.com/titanous/json5"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// addMCP hands the turn's MCP servers to the CLI. Their secrets go into private files or the environment.
func (r *cliRun) addMCP() error {
	if r.config.BundleMCP == nil || !*r.config.BundleMCP {
		return nil
	}
	servers := slices.Clone(r.launch.Setup.MCP)
	for i, server := range servers {
		if server.Name == backends.BridgeName {
			servers[i].Headers = server.HeadersWith(r.launch.Token)
			r.env = append(r.env, backends.TokenVariable+"="+r.launch.Token)
		}
	}
	switch r.config.BundleMCPMode {
	case backends.MCPCodexOverrides:
		return r.addCodexMCP(servers)
	case backends.MCPGeminiSettings:
		return r.addGeminiMCP(servers)
	default:
		return r.addClaudeMCP(servers)
	}
}

// mcpFileEntry is a server as Claude's and Gemini's files both describe it.
type mcpFileEntry struct {
	Type    string            `json:"type,omitempty"`
	Command string            `json:"command,omitempty"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	// Trust lets headless Gemini call the server's tools.
	Trust bool `json:"trust,omitempty"`
}

// vendorSettings is an object from a CLI's own file, most of which is passed on unread.
type vendorSettings = map[string]any

func parseVendorSettings(data []byte) (settings vendorSettings, err error) {
	err = json5.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &settings)
	if settings == nil {
		settings = vendorSettings{}
	}
	return settings, err
}

// writeMCPFile writes settings with servers laid over their mcpServers.
func writeMCPFile(dir, name string, settings vendorSettings, servers []backends.MCPServer, trust bool) (path string, err error) {
	entries := vendorSettings{}
	existing, _ := settings["mcpServers"].(vendorSettings)
	maps.Copy(entries, existing)
	for _, server := range servers {
		entry := mcpFileEntry{Command: server.Command, Args: server.Args, Env: server.Env, URL: server.URL, Headers: server.Headers, Trust: trust}
		if server.SSE {
			entry.Type = "sse"
		} else if server.URL != "" {
			entry.Type = "http"
		}
		entries[server.Name] = entry
	}
	settings["mcpServers"] = entries
	data, err := json.Marshal(settings)
	if err != nil {
		return "", backends.Reported(turn.ClassUnavailable, "merge the CLI's MCP settings: %v; make them plain JSON", err)
	}
	return writePrivate(dir, name, data)
}
