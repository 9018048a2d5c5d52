package generic

import (
	"bytes"
	"encoding/json"
	"maps"

	"github.com/titanous/json5"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/mcpjson"
	"github.com/turnpike/turnpike/turn"
)

// addMCP hands the turn's MCP servers to the CLI. Their secrets go into private files or the environment.
func (c *command) addMCP() error {
	if c.config.BundleMCP == nil || !*c.config.BundleMCP {
		return nil
	}
	servers := c.launch.Setup.MCP
	for _, server := range servers {
		if server.Name == backends.BridgeName {
			c.env = append(c.env, backends.TokenVariable+"="+c.launch.Token)
		}
	}
	switch c.config.BundleMCPMode {
	case backends.MCPCodexOverrides:
		return c.addCodexMCP(servers)
	case backends.MCPGeminiSettings:
		return c.addGeminiMCP(servers)
	default:
		return c.addClaudeMCP(servers)
	}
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

// writeMCPFile writes a CLI's settings, with the turn's servers added to their mcpServers, and returns the file's path.
// trust marks those servers as ones that Gemini may call without asking.
func (c *command) writeMCPFile(dir, name string, settings vendorSettings, trust bool) (path string, err error) {
	entries := vendorSettings{}
	existing, _ := settings["mcpServers"].(vendorSettings)
	maps.Copy(entries, existing)
	for _, server := range c.launch.Setup.MCP {
		entry := mcpjson.Describe(server, c.launch.Token)
		entry.Trust = trust
		entries[server.Name] = entry
	}
	settings["mcpServers"] = entries
	data, err := json.Marshal(settings)
	if err != nil {
		return "", backends.Reported(turn.ClassUnavailable,
			"merge the CLI's MCP settings: %v; make them plain JSON", err)
	}
	return writePrivate(dir, name, data)
}
