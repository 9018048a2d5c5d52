package config

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config/document"
	"github.com/turnpike/turnpike/internal/settings"
)

// Load reads the config file at path, and merges it over the defaults of the registered backends. An empty path means
// that there is no file. If two registered backends have the same id, the later one is used. The error has a line for
// each fault in the file, which starts with the file's name, the line and the key.
func Load(path string, registered []backends.Backend) (*Config, error) {
	found := readConfig(path, registered, document.Read)
	return found.config, found.err
}

// readDocument is document.Read or document.Reread.
type readDocument func(path string) (*document.Node, document.Files, error)

func readConfig(path string, registered []backends.Backend, read readDocument) *reading {
	found := &reading{at: time.Now()}
	root := &document.Node{}
	if path != "" {
		root, found.files, found.err = read(path)
	}
	if _, unreadable := errors.AsType[*fs.PathError](found.err); unreadable {
		found.err = fmt.Errorf("read the config: %w; set TURNPIKE_CONFIG to a JSON5 file", found.err)
	}
	if found.err == nil {
		found.config, found.err = build(path, root, registered)
	}
	if found.err == nil {
		found.config.Files = slices.Sorted(maps.Keys(found.files.Found))
	}
	return found
}

func build(path string, root *document.Node, registered []backends.Backend) (*Config, error) {
	l := loader{config: &Config{Path: path, root: root, unserved: map[string]string{}}}
	l.read(root, registered)
	if err := l.decoder.Err(); err != nil {
		return nil, err
	}
	l.config.Secrets = append(l.config.Secrets, secretVariables(root)...)
	l.config.SecretValues = l.secretValues(root)
	l.config.Ignored = slices.Compact(slices.Sorted(slices.Values(l.decoder.Ignored)))
	return l.config, nil
}

// loader builds a Config section by section. Its methods record an error and go on, so that they need not check each
// step. Load then returns the errors, and throws the config away.
type loader struct {
	decoder document.Decoder
	config  *Config
	// runtimes are the choices of agentRuntime that hold for every agent.
	runtimes runtimes
}

// failf records an error at a place in the file.
func (l *loader) failf(at *document.Node, format string, args ...any) {
	l.decoder.Failf(at, format, args...)
}

// read reads every section. The order matters: a section comes after those that it refers to.
func (l *loader) read(root *document.Node, registered []backends.Backend) {
	var file struct {
		Agents struct {
			Defaults *document.Node   `json:"defaults"`
			List     []*document.Node `json:"list"`
			Entries  *document.Node   `json:"entries"`
		} `json:"agents"`
		Models struct {
			Providers *document.Node `json:"providers"`
		} `json:"models"`
		Auth struct {
			Tokens *document.Node `json:"tokens"`
		} `json:"auth"`
		Accounts *document.Node   `json:"accounts"`
		Tools    *document.Node   `json:"tools"`
		Session  *document.Node   `json:"session"`
		Skills   *document.Node   `json:"skills"`
		MCP      *document.Node   `json:"mcp"`
		ACP      document.Foreign `json:"acp"`
		Env      *document.Node   `json:"env"`
	}
	var defaults struct {
		agentKeys
		Backends *document.Node `json:"cliBackends"`
	}
	l.refuseMisplaced(root)
	l.decoder.Shared(root, &file)
	l.decoder.Getenv = l.variableLookup(file.Env)
	l.decoder.Shared(file.Agents.Defaults, &defaults)

	l.readProviders(registered, file.Models.Providers, defaults.Backends)
	l.readProviderRuntimes(file.Models.Providers)
	l.readAllowList(defaults.Models)
	l.readMCP(file.MCP)
	agents := l.readAgentList(file.Agents.List, file.Agents.Entries)
	l.readAgents(file.Agents.Defaults, defaults.agentKeys, file.Tools, agents)
	l.readAccounts(file.Accounts)
	l.readTokens(file.Auth.Tokens)
	l.readReset(file.Session)
	l.readSkills(file.Skills)
}

// refuseMisplaced refuses our keys at the wrong level, where they would be ignored as keys of another program.
func (l *loader) refuseMisplaced(root *document.Node) {
	for _, key := range []struct{ wrong, right string }{
		{"cliBackends", "agents.defaults.cliBackends"},
		{"agents.cliBackends", "agents.defaults.cliBackends"},
		{"agents.modelPolicy", "agents.defaults.modelPolicy"},
		{"modelPolicy", "agents.defaults.modelPolicy"},
		{"agents.model", "agents.defaults.model"},
		{"agents.models", "agents.defaults.models"},
		{"agents.defaults.fallbacks", "agents.defaults.model.fallbacks"},
		{"agents.defaults.tools", "tools, at the top level"},
		{"agents.defaults.workers", "agents.list[].workers"},
		{"model", "agents.defaults.model"},
		{"providers", "models.providers"},
		{"mcpServers", "mcp.servers"},
		{"tools.security", "tools.exec.security"},
		{"tools.ask", "tools.exec.ask"},
	} {
		if node := root.Get(strings.Split(key.wrong, ".")...); node.Present() {
			l.failf(node, "has no effect here; move it to %s", key.right)
		}
	}
}

// namePattern matches an id that is valid as one token of a NATS subject and as part of a consumer's name.
var namePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,63}$`)

// checkID refuses a malformed id of a provider or an agent. It returns the id in lower case.
func (l *loader) checkID(at *document.Node, name string) string {
	id := strings.ToLower(name)
	if !namePattern.MatchString(id) {
		l.failf(at, "an id is 1 to 64 letters, digits, _ and -, starting with a letter or digit")
	}
	return id
}

// resolvePath makes a path absolute, starting from the folder of the file that gives it.
func (l *loader) resolvePath(at *document.Node, path string) string {
	resolved, err := settings.AbsolutePath(path, filepath.Dir(at.File))
	if err != nil {
		l.failf(at, "%w; give a full path", err)
	}
	return resolved
}

// resolveCommand makes a command absolute if it is a path. A relative one would be looked up in the workspace, where a
// model may be able to write.
func (l *loader) resolveCommand(at *document.Node, command string) string {
	if !strings.Contains(command, "/") {
		return command
	}
	return l.resolvePath(at, command)
}

// checkOneOf refuses a value that is neither empty nor one of the words.
func (l *loader) checkOneOf(at *document.Node, value string, words ...string) {
	if value != "" && !slices.Contains(words, value) {
		l.failf(at, "%.40q is not known; %s", value, document.Suggest(value, words))
	}
}

const century = 100 * 365 * 24 * time.Hour

// duration returns count units, and refuses a count so large that it might overflow.
func (l *loader) duration(at *document.Node, count int, unit time.Duration) time.Duration {
	if time.Duration(count) > century/unit {
		l.failf(at, "is more than 100 years; check the unit")
	}
	return time.Duration(count) * unit
}
