package restrictions

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/turnpike/turnpike/backends/internal/clisettings"
)

const (
	// systemFolder holds the machine's settings. Codex reads it by itself, but lets Turnpike's settings override it.
	systemFolder = "/etc/codex"
	// SettingsFile is the name of the settings in a Codex home, and in the other folders that Codex reads.
	SettingsFile = "config.toml"
	// HomeVariable is the variable that moves the Codex home.
	HomeVariable = "CODEX_HOME"
)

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
	Hooks       hookSettings              `toml:"hooks"`
	Projects    map[string]project        `toml:"projects"`
}

type project struct {
	Trust string `toml:"trust_level"`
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
func settingsFolders(userHome, workspace string) []string {
	folders := []string{systemFolder, userHome}
	if workspace == "" {
		return folders
	}
	workspace = clisettings.RealPath(workspace)
	top := workspace
	if roots := clisettings.RepositoryRoots(workspace); roots != nil {
		top = roots[0]
	}
	var inRepository []string
	for dir := workspace; ; dir = filepath.Dir(dir) {
		// The user's home may be the workspace, or hold it.
		if folder := filepath.Join(dir, ".codex"); folder != clisettings.RealPath(userHome) {
			inRepository = slices.Insert(inRepository, 0, folder)
		}
		if dir == top {
			break
		}
	}
	return append(folders, inRepository...)
}

// checkTrust refuses tools in a workspace that the user has told Codex not to trust, since Codex would then have a
// person approve each command. The entry for the workspace decides, or else the one for its repository.
func checkTrust(layers []layer, workspace string) error {
	workspace = clisettings.RealPath(workspace)
	for _, dir := range append([]string{workspace}, clisettings.RepositoryRoots(workspace)...) {
		trusted := false
		for _, l := range layers {
			for name, project := range l.Projects {
				if l.inWorkspace || clisettings.RealPath(name) != dir {
					continue
				}
				if project.Trust == "untrusted" {
					return fmt.Errorf(`%s: trust_level "untrusted" for %s has a person approve each command, `+
						`and none can be asked; trust the folder, or set tools.exec.security to "deny"`, l.path, name)
				}
				trusted = trusted || project.Trust == "trusted"
			}
		}
		if trusted {
			break
		}
	}
	return nil
}

// readLayers reads each folder's config.toml. A profile that a file selects counts as one more layer.
func readLayers(folders []string, userHome string) (layers []layer, err error) {
	for _, folder := range folders {
		var file layer
		path := filepath.Join(folder, SettingsFile)
		if err := clisettings.DecodeTOML(path, &file); err != nil {
			return nil, err
		}
		for _, part := range []layer{file, file.Profiles[file.Profile]} {
			part.path = path
			part.inWorkspace = folder != systemFolder && folder != userHome
			layers = append(layers, part)
		}
	}
	return layers, nil
}

// stricter returns the stricter of a key's value, word, and the value so far, other. order lists the values from the
// strictest. An empty word, from a key that is not set, changes nothing.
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
