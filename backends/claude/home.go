package claude

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/turnpike/turnpike/backends"
)

// configDirVariable moves the folder in which Claude keeps its settings and sessions.
const configDirVariable = "CLAUDE_CONFIG_DIR"

// foreignVariables tie a process to the Claude Code session that started the worker, or would undo what a turn asks for.
var foreignVariables = []string{
	"CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_MESSAGING_SOCKET", "CLAUDE_CODE_MESSAGING_TOKEN",
	"CLAUDE_CODE_SSE_PORT", "CLAUDE_CODE_REMOTE", "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST", "CLAUDE_CODE_OAUTH_TOKEN_FILE_DESCRIPTOR",
	"CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR", "CLAUDE_CODE_PLUGIN_DIRS", "CLAUDE_CODE_PLUGIN_SEED_DIR", "CLAUDE_CODE_PLUGIN_CACHE_DIR",
	"CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE", "CLAUDE_CODE_EFFORT_LEVEL", "CLAUDE_CODE_SKIP_PROMPT_HISTORY",
}

// defaultEnv holds the switches that a backend's env may override.
func defaultEnv() map[string]string {
	return map[string]string{
		// One retry covers a refreshed token and a dropped connection. Claude's own ten take three minutes.
		"CLAUDE_CODE_MAX_RETRIES": "1",
		// Text goes only to the model that was asked for.
		"CLAUDE_CODE_NO_MODEL_FALLBACK": "1", "CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP": "1",
		// These would start turns that nobody asked for.
		"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1", "CLAUDE_CODE_DISABLE_CRON": "1",
		"CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1", "CLAUDE_CODE_DISABLE_BUNDLED_SKILLS": "1", "CLAUDE_CODE_DISABLE_FILE_MENTIONS": "1",
		"DISABLE_AUTOUPDATER": "1",
	}
}

// providerSettings are the keys of the user's settings.json that say how to reach the model.
var providerSettings = []string{
	"apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "proxyAuthHelper", "modelOverrides",
	"forceLoginMethod", "forceLoginOrgUUID",
}

// home is what a process takes from the user's own Claude Code folder.
type home struct {
	// config is the backend's, with the env of settings.json beneath its own.
	config   backends.Config
	settings map[string]json.RawMessage
	state    userState
	// loginStore is the value of CLAUDE_SECURESTORAGE_CONFIG_DIR that selects the user's own credentials file and,
	// on macOS, keychain entry. For the default folder it is empty.
	loginStore                               string
	credentialsPath, statePath, settingsPath string
}

// userState is the part of .claude.json that is about the login.
type userState struct {
	APIKey  string                     `json:"primaryApiKey"`
	Account map[string]json.RawMessage `json:"oauthAccount"`
}

func (d *driver) readHome(host backends.Host) (home, error) {
	env := d.config.Environ(host.Env)
	userHome, moved := backends.Getenv(env, "HOME"), backends.Getenv(env, configDirVariable)
	if userHome == "" && moved == "" {
		return home{}, errors.New("HOME is not set, so Claude's login cannot be found; set it for the worker")
	}
	user := home{
		config: d.config, settings: map[string]json.RawMessage{},
		loginStore: cmp.Or(backends.Getenv(env, "CLAUDE_SECURESTORAGE_CONFIG_DIR"), moved),
		statePath:  filepath.Join(cmp.Or(moved, userHome), ".claude.json"),
	}
	usual := filepath.Join(userHome, ".claude")
	user.credentialsPath = filepath.Join(cmp.Or(user.loginStore, usual), ".credentials.json")
	var err error
	if user.state, err = d.state.read(user.statePath); err != nil {
		return home{}, err
	}
	user.settingsPath = filepath.Join(cmp.Or(moved, usual), "settings.json")
	return user, user.readSettings(user.settingsPath)
}

func (h *home) readSettings(path string) error {
	settings, err := readJSON[map[string]json.RawMessage](path)
	if err != nil {
		return err
	}
	for _, key := range providerSettings {
		if value, set := settings[key]; set {
			h.settings[key] = value
		}
	}
	var variables map[string]json.RawMessage
	if settings["env"] != nil && json.Unmarshal(settings["env"], &variables) != nil {
		return fmt.Errorf("env in %s is not an object; correct it", path)
	}
	env := map[string]string{}
	for name, value := range variables {
		if !slices.Contains(foreignVariables, name) {
			env[name] = scalar(value)
		}
	}
	maps.Copy(env, h.config.Env)
	h.config.Env = env
	return nil
}

// scalar returns a JSON string's value, and a number or a boolean as it is written.
func scalar(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}

// readJSON returns the zero value for a file that is missing or empty.
func readJSON[T any](path string) (value T, err error) {
	// Reading a pipe or a device might never end.
	if file, err := os.Stat(path); err == nil && !file.Mode().IsRegular() {
		return value, fmt.Errorf("%s is not a regular file; correct or remove it", path)
	}
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		return value, fmt.Errorf("%w; let the worker's user read it", err)
	}
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff")))
	if len(data) > 0 && json.Unmarshal(data, &value) != nil {
		// The parser's own message could quote a secret.
		return value, fmt.Errorf("%s is not the JSON that Claude Code expects; correct or remove it", path)
	}
	return value, nil
}

// jsonCache reads a file again only when it has changed.
type jsonCache[T any] struct {
	mutex sync.Mutex
	file  fs.FileInfo
	value T
}

func (c *jsonCache[T]) read(path string) (T, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	file, _ := os.Stat(path) // readJSON meets the same error.
	if file != nil && c.file != nil && os.SameFile(file, c.file) && file.Size() == c.file.Size() && file.ModTime().Equal(c.file.ModTime()) {
		return c.value, nil
	}
	value, err := readJSON[T](path)
	if err == nil {
		c.file, c.value = file, value
	}
	return value, err
}
