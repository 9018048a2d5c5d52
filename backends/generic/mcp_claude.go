package generic

import (
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// addClaudeMCP replaces any --mcp-config with one strict file that holds its servers too.
func (c *command) addClaudeMCP(servers []backends.MCPServer) error {
	var sources []string
	c.args, sources = cutMCPConfigs(c.args)
	existing := vendorSettings{}
	for i, source := range sources {
		settings, err := c.readMCPConfig(source)
		if err != nil {
			return backends.Reported(turn.ClassUnavailable,
				"--mcp-config number %d of %s: %v; repair it, or remove it from args", i+1, c.provider, err)
		}
		entries, _ := settings["mcpServers"].(vendorSettings)
		maps.Copy(existing, entries)
	}
	path, err := c.writeMCPFile(c.launch.Dir, "mcp.json", vendorSettings{"mcpServers": existing}, false)
	// Claude, with nobody to ask, denies any call that --allowedTools does not allow. Other CLIs may not know the flag.
	if c.config.JSONLDialect == backends.DialectClaude || filepath.Base(c.config.Command) == "claude" {
		for _, server := range servers {
			c.flags = append(c.flags, "--allowedTools", "mcp__"+server.Name)
		}
	}
	c.flags = append(c.flags, "--mcp-config", path, "--strict-mcp-config")
	return err
}

// cutMCPConfigs takes the MCP flags out of args, and returns the values of each --mcp-config.
func cutMCPConfigs(args []string) (rest, sources []string) {
	inList := false
	for _, arg := range args {
		source, joined := strings.CutPrefix(arg, "--mcp-config=")
		inList = inList && !strings.HasPrefix(arg, "-") && !holdsPrompt(arg)
		switch {
		case joined || inList:
			sources = append(sources, source)
		case arg == "--mcp-config":
			inList = true
		case arg != "--strict-mcp-config":
			rest = append(rest, arg)
		}
	}
	return rest, sources
}

// readMCPConfig reads a value of --mcp-config, which is either JSON or the name of a file.
func (c *command) readMCPConfig(source string) (vendorSettings, error) {
	if strings.HasPrefix(strings.TrimSpace(source), "{") {
		return parseVendorSettings([]byte(source))
	}
	if !filepath.IsAbs(source) {
		source = filepath.Join(c.launch.Setup.Workspace, source)
	}
	data, err := os.ReadFile(source)
	if err != nil {
		return nil, err
	}
	return parseVendorSettings(data)
}
