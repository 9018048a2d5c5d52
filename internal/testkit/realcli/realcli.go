// Package realcli runs the vendors' real CLIs safely: in a scratch home, with an empty environment, a dummy login
// and mockapi as their only server.
package realcli

import (
	"os"
	"path/filepath"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
)

// CLI is one vendor's command.
type CLI struct {
	// Command is its name in the folder, and Provider the id of its bundled backend.
	Command, Provider string
	// Model is one that the CLI accepts and passes to the API unchanged, but for a provider before a slash.
	Model  string
	Vendor mockapi.Vendor

	// login returns the login's files, by their path in the home, and the backend's env.
	login func(mockURL, key string) (files, env map[string]string)
	// plant adds instructions, memory, hooks and MCP servers to a home that has a login, and to a folder.
	plant func(home, folder string, markers Markers) error
}

// All returns the CLIs on which whole fleets are tested. OpenCode and Copilot start too slowly for that.
func All() []CLI { return []CLI{Claude, Codex, Gemini} }

// Home is a scratch home, which may hold a login for each CLI.
type Home struct {
	Dir string
	// Env is the whole environment for a CLI, or for a worker that starts one.
	Env []string

	commands, mockURL string
}

// NewHome prepares dir as a home whose CLIs talk to the mock at mockURL.
func NewHome(dir, mockURL string) (Home, error) {
	commands, err := findCommands()
	if err != nil {
		return Home{}, err
	}
	node, err := findNode()
	if err != nil {
		return Home{}, err
	}
	temp := filepath.Join(dir, "tmp")
	env := []string{
		"HOME=" + dir, "TMPDIR=" + temp, "PATH=" + commands + ":" + filepath.Dir(node) + ":/usr/bin:/bin",
		"LANG=C.UTF-8", "TERM=dumb",
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "DISABLE_TELEMETRY=1",
		"DISABLE_AUTOUPDATER=1", "DISABLE_ERROR_REPORTING=1",
		"DO_NOT_TRACK=1", "GEMINI_TELEMETRY_ENABLED=false", "COPILOT_OFFLINE=true",
		// Copilot would unpack itself again in each home, which takes seconds.
		"COPILOT_PKG_CACHE_HOME=" + filepath.Join(commands, "..", "..", "copilot"),
		// The mock refuses to act as a proxy, which keeps any call to a vendor's own host on this machine.
		"HTTPS_PROXY=" + mockURL, "NO_PROXY=127.0.0.1,localhost",
	}
	return Home{Dir: dir, Env: env, commands: commands, mockURL: mockURL}, os.MkdirAll(temp, 0o700)
}

// Login writes the CLI's own login file, with key in it, and returns the cliBackends entry that goes with it.
// The mock records key as Request.Key, and each key is another identity.
func (h Home) Login(cli CLI, key string) (backends.Config, error) {
	files, env := cli.login(h.mockURL, key)
	return backends.Config{Command: filepath.Join(h.commands, cli.Command), Env: env}, writeFiles(h.Dir, files)
}

// writeFiles writes each text to its path under root.
func writeFiles(root string, files map[string]string) error {
	for name, text := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			return err
		}
	}
	return nil
}
