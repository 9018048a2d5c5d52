package testfleet

import (
	"encoding/json"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/stub"
)

// object is a section of a config file.
type object = map[string]any

// ConfigFile builds the text of a config file, one key at a time.
type ConfigFile struct {
	// Backends becomes agents.defaults.cliBackends.
	Backends map[string]backends.Config

	root        object
	tokens      []object
	stubCommand string
	stubFolder  stub.Folder
}

// NewConfigFile returns an empty config. Its stub backends will run stubCommand, and keep their record in stubFolder.
func NewConfigFile(stubCommand string, stubFolder stub.Folder) *ConfigFile {
	return &ConfigFile{
		Backends: map[string]backends.Config{}, root: object{}, stubCommand: stubCommand, stubFolder: stubFolder,
	}
}

// Set puts a value at a dotted path, such as "agents.defaults.model".
func (c *ConfigFile) Set(path string, value any) {
	keys := strings.Split(path, ".")
	section := c.root
	for _, key := range keys[:len(keys)-1] {
		if section[key] == nil {
			section[key] = object{}
		}
		section = section[key].(object)
	}
	section[keys[len(keys)-1]] = value
}

// Delete removes a section from the top level.
func (c *ConfigFile) Delete(section string) { delete(c.root, section) }

// SetModels gives the agents their default model and its fallbacks.
func (c *ConfigFile) SetModels(primary string, fallbacks ...string) {
	c.Set("agents.defaults.model", object{"primary": primary, "fallbacks": fallbacks})
}

// AddStub adds a custom backend that runs the stub CLI. It is serial and has side effects, unless adjust, which may be
// nil, changes that.
func (c *ConfigFile) AddStub(id string, adjust func(*backends.Config)) {
	backend := StubConfig(c.stubCommand, c.stubFolder, id)
	if adjust != nil {
		adjust(&backend)
	}
	c.Backends[id] = backend
}

// Harmless is an adjustment for AddStub that makes the backend safe to run twice.
func Harmless(backend *backends.Config) { backend.SideEffects = new(false) }

// GrantToken gives an account a token for the HTTP API, and returns it.
func (c *ConfigFile) GrantToken(account string) string {
	token := "token-of-the-account-" + account
	c.tokens = append(c.tokens, object{"token": token, "account": account})
	c.Set("auth.tokens", c.tokens)
	return token
}

// GrantAgent lets an account use the default agent on backends that have tools.
func (c *ConfigFile) GrantAgent(account string) {
	c.Set("accounts."+account+".agents", []string{"main"})
	c.Set("accounts."+account+".mayReadWorkerFiles", true)
}

// Text returns the config as it stands.
func (c *ConfigFile) Text() string {
	c.Set("agents.defaults.cliBackends", c.Backends)
	return string(check.Value(json.MarshalIndent(c.root, "", "  ")))
}
