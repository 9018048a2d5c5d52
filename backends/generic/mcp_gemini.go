package generic

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// addGeminiMCP gives Gemini a private home whose settings allow only the turn's servers, even if it has none.
// A system settings file would be simpler, but Gemini skips one that root does not own. Everything else in the
// private home is a link into the real one, so the login and the sessions stay there.
func (c *command) addGeminiMCP(servers []backends.MCPServer) error {
	env := c.config.Environ(c.launch.Host.Env)
	home := backends.Getenv(env, "GEMINI_CLI_HOME")
	if home == "" {
		home = backends.Getenv(env, "HOME")
	}
	own, private := filepath.Join(home, ".gemini"), filepath.Join(c.launch.Dir, ".gemini")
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
		return backends.Reported(turn.ClassUnavailable,
			"read %s: %v; repair that file", filepath.Join(own, settingsFile), err)
	}
	// An empty list would allow every server, so it always has the bridge's name.
	allowed := []string{backends.BridgeName}
	for _, server := range servers {
		allowed = append(allowed, server.Name)
	}
	mcp := vendorSettings{}
	if existing, isObject := settings["mcp"].(vendorSettings); isObject {
		mcp = existing
	}
	mcp["allowed"] = slices.Compact(slices.Sorted(slices.Values(allowed)))
	settings["mcp"] = mcp
	delete(settings, "mcpServers")
	c.env = append(c.env, "GEMINI_CLI_HOME="+c.launch.Dir)
	_, err = c.writeMCPFile(private, settingsFile, settings, true)
	return err
}

// linkAllBut creates the folder private, with a link to each entry of the folder own except one.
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
