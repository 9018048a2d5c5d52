package backends

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/titanous/json5"

	"github.com/turnpike/turnpike/turn"
)

// addMCP hands the turn's MCP servers to the CLI. Their secrets go into private files or the environment.
func (r *genericRun) addMCP() error {
	if r.config.BundleMCP == nil || !*r.config.BundleMCP {
		return nil
	}
	servers := slices.Clone(r.launch.Setup.MCP)
	for i, server := range servers {
		if server.Name == BridgeName {
			servers[i].Headers = mapOver(map[string]string{"Authorization": "Bearer " + r.launch.Token}, server.Headers)
			r.env = append(r.env, TokenVariable+"="+r.launch.Token)
		}
	}
	switch r.config.BundleMCPMode {
	case MCPCodexOverrides:
		return r.addCodexMCP(servers)
	case MCPGeminiSettings:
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
	err = json5.Unmarshal(bytes.TrimPrefix(data, []byte(byteOrderMark)), &settings)
	if settings == nil {
		settings = vendorSettings{}
	}
	return settings, err
}

// writeMCPFile writes settings with servers laid over their mcpServers.
func writeMCPFile(dir, name string, settings vendorSettings, servers []MCPServer, trust bool) (path string, err error) {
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
		return "", Reported(turn.ClassUnavailable, "merge the CLI's MCP settings: %v; make them plain JSON", err)
	}
	return writePrivate(dir, name, data)
}

// addClaudeMCP replaces any --mcp-config with one strict file that holds its servers too.
func (r *genericRun) addClaudeMCP(servers []MCPServer) error {
	var sources []string
	r.args, sources = cutMCPConfigs(r.args)
	existing := vendorSettings{}
	for i, source := range sources {
		settings, err := r.readMCPConfig(source)
		if err != nil {
			return Reported(turn.ClassUnavailable, "--mcp-config number %d of %s: %v; repair it, or remove it from args", i+1, r.backend.ID, err)
		}
		entries, _ := settings["mcpServers"].(vendorSettings)
		maps.Copy(existing, entries)
	}
	path, err := writeMCPFile(r.launch.Dir, "mcp.json", vendorSettings{"mcpServers": existing}, servers, false)
	// Claude denies a headless call that no flag allows. Another CLI that reads this file may not know the flag.
	if r.config.JSONLDialect == DialectClaude || filepath.Base(r.config.Command) == "claude" {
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
func (r *genericRun) readMCPConfig(source string) (vendorSettings, error) {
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

// addGeminiMCP gives Gemini a private home, because it skips system settings that root does not own. All but the
// settings are links into the real home, which so keeps the login and the sessions.
func (r *genericRun) addGeminiMCP(servers []MCPServer) error {
	if len(servers) == 0 {
		return nil
	}
	env := r.config.Environ(r.launch.Host.Env)
	home := Getenv(env, "GEMINI_CLI_HOME")
	if home == "" {
		home = Getenv(env, "HOME")
	}
	own, private := filepath.Join(home, ".gemini"), filepath.Join(r.launch.Dir, ".gemini")
	const settingsFile = "settings.json"
	if err := linkAllBut(settingsFile, own, private); err != nil {
		return diskFailure(err)
	}
	data, err := os.ReadFile(filepath.Join(own, settingsFile))
	if errors.Is(err, fs.ErrNotExist) {
		data, err = []byte("{}"), nil
	}
	settings, parseErr := parseVendorSettings(data)
	if err := errors.Join(err, parseErr); err != nil {
		return Reported(turn.ClassUnavailable, "read %s: %v; repair that file", filepath.Join(own, settingsFile), err)
	}
	mcp, _ := settings["mcp"].(vendorSettings)
	if allowed, limited := mcp["allowed"].([]any); limited {
		for _, server := range servers {
			allowed = append(allowed, server.Name)
		}
		mcp["allowed"] = allowed
	}
	r.env = append(r.env, "GEMINI_CLI_HOME="+r.launch.Dir)
	_, err = writeMCPFile(private, settingsFile, settings, servers, true)
	return err
}

func linkAllBut(except, own, private string) error {
	if !filepath.IsAbs(own) {
		return fmt.Errorf("no home for %s, since HOME is not an absolute path", own)
	}
	// Sessions go to tmp, which must exist to be linked.
	if err := errors.Join(os.MkdirAll(filepath.Join(own, "tmp"), 0o700), os.Mkdir(private, 0o700)); err != nil {
		return err
	}
	entries, err := os.ReadDir(own)
	for _, entry := range entries {
		if name := entry.Name(); name != except {
			err = errors.Join(err, os.Symlink(filepath.Join(own, name), filepath.Join(private, name)))
		}
	}
	return err
}
