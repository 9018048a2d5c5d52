package claude

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/clisettings"
)

// providerSettings are the keys of the user's settings.json that say how to reach the model.
var providerSettings = []string{
	"apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "proxyAuthHelper", "modelOverrides",
	"forceLoginMethod", "forceLoginOrgUUID",
}

// user is what a process takes from the user's own Claude Code folder.
type user struct {
	// config is the backend's, with the env of settings.json added. Its own variables win.
	config backends.Config
	// settings holds those of providerSettings that the user has set.
	settings map[string]json.RawMessage
	state    userState
	// loginStore is the value of CLAUDE_SECURESTORAGE_CONFIG_DIR that selects the user's own credentials file and,
	// on macOS, keychain entry. For the default folder it is empty.
	loginStore string

	credentialsPath, statePath, settingsPath string
}

// userState is the part of .claude.json that is about the login.
type userState struct {
	APIKey  string                     `json:"primaryApiKey"`
	Account map[string]json.RawMessage `json:"oauthAccount"`
}

func (d *driver) readUser(host backends.Host) (user, error) {
	env := d.config.Environ(host.Env)
	userHome := backends.Getenv(env, "HOME")
	moved := backends.Getenv(env, configDirVariable)
	if userHome == "" && moved == "" {
		return user{}, errors.New("HOME is not set, so Claude's login cannot be found; set it for the worker")
	}
	u := user{
		config: d.config, settings: map[string]json.RawMessage{},
		loginStore: cmp.Or(backends.Getenv(env, "CLAUDE_SECURESTORAGE_CONFIG_DIR"), moved),
		statePath:  filepath.Join(cmp.Or(moved, userHome), ".claude.json"),
	}
	usual := filepath.Join(userHome, ".claude")
	u.credentialsPath = filepath.Join(cmp.Or(u.loginStore, usual), ".credentials.json")
	var err error
	if u.state, err = d.state.read(u.statePath); err != nil {
		return user{}, err
	}
	u.settingsPath = filepath.Join(cmp.Or(moved, usual), "settings.json")
	return u, u.readSettings(u.settingsPath)
}

func (u *user) readSettings(path string) error {
	settings, err := readJSON[map[string]json.RawMessage](clisettings.Read, path)
	if err != nil {
		return err
	}
	for _, key := range providerSettings {
		if value, ok := settings[key]; ok {
			u.settings[key] = value
		}
	}
	var variables map[string]json.RawMessage
	if err := json.Unmarshal(settings["env"], &variables); err != nil && settings["env"] != nil {
		return fmt.Errorf("env in %s is not an object; correct it", path)
	}
	env := map[string]string{}
	for name, value := range variables {
		if !slices.Contains(foreignVariables, name) {
			env[name] = scalar(value)
		}
	}
	maps.Copy(env, u.config.Env)
	u.config.Env = env
	return nil
}
