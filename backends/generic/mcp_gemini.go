package generic

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// addGeminiMCP gives Gemini a private home, because it skips system settings that root does not own. All but the
// settings are links into the real home, which so keeps the login and the sessions.
func (r *cliRun) addGeminiMCP(servers []backends.MCPServer) error {
	if len(servers) == 0 {
		return nil
	}
	env := r.config.Environ(r.launch.Host.Env)
	home := backends.Getenv(env, "GEMINI_CLI_HOME")
	if home == "" {
		home = backends.Getenv(env, "HOME")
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
		return backends.Reported(turn.ClassUnavailable, "read %s: %v; repair that file", filepath.Join(own, settingsFile), err)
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
