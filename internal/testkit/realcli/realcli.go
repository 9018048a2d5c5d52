// Package realcli runs the vendors' real CLIs safely: in a scratch home, with an empty environment, a dummy login
// and mockapi as their only server.
package realcli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
)

// Variable names the folder that holds the CLIs' commands.
const Variable = "TURNPIKE_TEST_CLIS"

// CLI is one vendor's command.
type CLI struct {
	// Command is its name in the folder, and Provider the id of its bundled backend.
	Command, Provider string
	// Model is one that the CLI accepts and passes to the API unchanged.
	Model  string
	Vendor mockapi.Vendor

	// login returns the login's files, by their path in the home, and the backend's env.
	login func(mockURL, key string) (files, env map[string]string)
	// plant adds instructions, memory, hooks and MCP servers to a home that has a login, and to a folder.
	plant func(home, folder string, markers Markers) error
}

// All returns the three CLIs.
func All() []CLI { return []CLI{Claude, Codex, Gemini} }

// Folder returns the folder that holds the commands.
func Folder() (string, error) {
	folder := os.Getenv(Variable)
	if folder == "" {
		return "", errors.New("the real CLIs are not installed; run: export " + Variable + "=$(scripts/install-clis)")
	}
	return filepath.Abs(folder)
}

// Require ends a test that cannot have the real CLIs: loudly, and in CI as a failure.
func Require(t testing.TB) {
	t.Helper()
	_, err := Folder()
	if err == nil {
		return
	}
	if os.Getenv("CI") == "true" {
		t.Fatal(err)
	}
	fmt.Fprintf(os.Stderr, "LEFT OUT: %s, because %v\n", t.Name(), err)
	t.Skip(err)
}

// Home is a scratch home, which may hold a login for each CLI.
type Home struct {
	Dir string
	// Env is the whole environment for a CLI, or for a worker that starts one.
	Env []string

	commands, mockURL string
}

// NewHome prepares dir as a home whose CLIs talk to the mock at mockURL.
func NewHome(dir, mockURL string) (Home, error) {
	commands, err := Folder()
	if err != nil {
		return Home{}, err
	}
	node, err := exec.LookPath("node")
	if err != nil {
		return Home{}, fmt.Errorf("the real CLIs need Node.js: %w", err)
	}
	temp := filepath.Join(dir, "tmp")
	env := []string{
		"HOME=" + dir, "TMPDIR=" + temp, "PATH=" + commands + ":" + filepath.Dir(node) + ":/usr/bin:/bin", "LANG=C.UTF-8", "TERM=dumb",
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "DISABLE_TELEMETRY=1", "DISABLE_AUTOUPDATER=1", "DISABLE_ERROR_REPORTING=1",
		"DO_NOT_TRACK=1", "GEMINI_TELEMETRY_ENABLED=false",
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
