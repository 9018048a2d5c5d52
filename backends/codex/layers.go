package codex

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
)

// systemFolder holds the machine's settings. Codex reads it by itself, but lets Turnpike's settings override it.
const systemFolder = "/etc/codex"

// layer is the part of one config.toml that can restrict the model.
type layer struct {
	path string
	// inWorkspace says that the file may come from anyone who can commit to a repository.
	inWorkspace bool

	Profile  string           `toml:"profile"`
	Profiles map[string]layer `toml:"profiles"`

	SandboxMode    string `toml:"sandbox_mode"`
	WorkspaceWrite struct {
		Network     bool `toml:"network_access"`
		ExcludeTemp bool `toml:"exclude_tmpdir_env_var"`
	} `toml:"sandbox_workspace_write"`
	DefaultPermissions string           `toml:"default_permissions"`
	Permissions        map[string]table `toml:"permissions"`
	// ApprovalPolicy is a word or a table.
	ApprovalPolicy any `toml:"approval_policy"`

	Environment environmentPolicy         `toml:"shell_environment_policy"`
	LoginShell  *bool                     `toml:"allow_login_shell"`
	WebSearch   string                    `toml:"web_search"`
	Tools       table                     `toml:"tools"`
	Features    table                     `toml:"features"`
	Servers     map[string]serverSettings `toml:"mcp_servers"`
}

type serverSettings struct {
	Enabled  *bool    `toml:"enabled"`
	Only     []string `toml:"enabled_tools"`
	Except   []string `toml:"disabled_tools"`
	Approval string   `toml:"default_tools_approval_mode"`
	Tools    map[string]struct {
		Approval string `toml:"approval_mode"`
	} `toml:"tools"`
}

// settingsFolders returns the folders in which Codex itself would look for settings and rules: the machine's, the
// user's, and those from the root of the workspace's repository down to the workspace.
func (u user) settingsFolders(setup backends.Setup) []string {
	folders := []string{systemFolder, u.home}
	workspace, err := filepath.EvalSymlinks(setup.Workspace)
	// A model with no tool at all has nothing to be kept from.
	if err != nil || setup.Workspace == "" || !clihome.HasTools(setup.Policy) && len(setup.MCP) == 0 {
		return folders
	}
	var above []string
	for dir := workspace; ; dir = filepath.Dir(dir) {
		above = slices.Insert(above, 0, filepath.Join(dir, ".codex"))
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return append(folders, above...)
		}
		if dir == filepath.Dir(dir) {
			return append(folders, filepath.Join(workspace, ".codex"))
		}
	}
}

// readLayers reads each folder's config.toml. A profile that a file selects counts as one more layer.
func (u user) readLayers(folders []string) (layers []layer, err error) {
	for _, folder := range folders {
		var file layer
		path := filepath.Join(folder, settingsFile)
		if err := readSettings(path, &file); err != nil {
			return nil, err
		}
		for _, part := range []layer{file, file.Profiles[file.Profile]} {
			part.path, part.inWorkspace = path, folder != systemFolder && folder != u.home
			layers = append(layers, part)
		}
	}
	return layers, nil
}

// stricter returns whichever of two words comes first in order. An empty word, from a key that is not set, is no limit.
func (l layer) stricter(key, word, other string, order []string) (string, error) {
	switch at := slices.Index(order, word); {
	case word == "":
		return other, nil
	case at < 0:
		return "", fmt.Errorf("%s: %s is %.60q; use one of %q", l.path, key, word, order)
	default:
		return order[min(at, slices.Index(order, other))], nil
	}
}
