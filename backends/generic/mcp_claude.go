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
func (r *cliRun) addClaudeMCP(servers []backends.MCPServer) error {
	var sources []string
	r.args, sources = cutMCPConfigs(r.args)
	existing := vendorSettings{}
	for i, source := range sources {
		settings, err := r.readMCPConfig(source)
		if err != nil {
			return backends.Reported(turn.ClassUnavailable, "--mcp-config number %d of %s: %v; repair it, or remove it from args", i+1, r.backend.ID, err)
		}
		entries, _ := settings["mcpServers"].(vendorSettings)
		maps.Copy(existing, entries)
	}
	path, err := writeMCPFile(r.launch.Dir, "mcp.json", vendorSettings{"mcpServers": existing}, servers, false)
	// Claude denies a headless call that no flag allows. Another CLI that reads this file may not know the flag.
	if r.config.JSONLDialect == backends.DialectClaude || filepath.Base(r.config.Command) == "claude" {
		for _, server := range servers {
			r.flags = append(r.flags, "--allowedTools", "mcp__"+server.Name)
		}
	}
	r.flags = append(r.flags, "--mcp-config", path, "--strict-mcp-config")
	return err
}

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

// readMCPConfig takes, as Claude does, JSON or the name of a file.
func (r *cliRun) readMCPConfig(source string) (vendorSettings, error) {
	if strings.HasPrefix(strings.TrimSpace(source), "{") {
		return parseVendorSettings([]byte(source))
	}
	if !filepath.IsAbs(source) {
		source = filepath.Join(r.launch.Setup.Workspace, source)
	}
	data, err := os.ReadFile(source)
	if err != nil {
		return nil, err
	}
	return parseVendorSettings(data)
}
