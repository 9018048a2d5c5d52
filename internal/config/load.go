package config

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config/document"
	"github.com/turnpike/turnpike/internal/settings"
)

// Load reads the file at path, unless that is empty, over the registered backends. Of two with one id, the later counts.
// An error starts with the file, line and key.
func Load(path string, registered []backends.Backend) (*Config, error) {
	root := &document.Node{}
	if path != "" {
		var err error
		if root, err = document.Read(path); err != nil {
			if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
				err = fmt.Errorf("read the config: %w; set TURNPIKE_CONFIG to a JSON5 file", err)
			}
			return nil, err
		}
	}
	l := loader{config: &Config{Path: path, root: root}}
	l.read(root, registered)
	if l.Err != nil {
		return nil, l.Err
	}
	l.config.Secrets = secretVariables(root)
	l.config.Ignored = slices.Compact(slices.Sorted(slices.Values(l.Ignored)))
	return l.config, nil
}

// loader builds a Config section by section. After the first error its work is thrown away.
type loader struct {
	document.Decoder
	config *Config
}

// read takes the sections in an order in which each finds what it refers to.
func (l *loader) read(root *document.Node, registered []backends.Backend) {
	var file struct {
		Agents struct {
			Defaults *document.Node   `json:"defaults"`
			List     []*document.Node `json:"list"`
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
		Models   *document.Node `json:"models"`
	}
	l.refuseMisplaced(root)
	l.Shared(root, &file)
	l.Getenv = l.variables(file.Env)
	l.Shared(file.Agents.Defaults, &defaults)

	l.readProviders(registered, file.Models.Providers, defaults.Backends)
	l.readAllowList(defaults.Models)
	l.readMCP(file.MCP)
	l.readAgents(file.Agents.Defaults, defaults.agentKeys, file.Tools, file.Agents.List)
	l.readAccounts(file.Accounts)
	l.readTokens(file.Auth.Tokens)
	l.readReset(file.Session)
	l.readSkills(file.Skills)
}

// refuseMisplaced catches our keys at a level where they would pass for another program's.
func (l *loader) refuseMisplaced(root *document.Node) {
	for _, key := range []struct{ wrong, right string }{
		{"cliBackends", "agents.defaults.cliBackends"},
		{"agents.cliBackends", "agents.defaults.cliBackends"},
		{"agents.entries", "agents.list, as [{id, ...}]"},
		{"agents.model", "agents.defaults.model"},
		{"agents.models", "agents.defaults.models"},
		{"agents.defaults.fallbacks", "agents.defaults.model.fallbacks"},
		{"agents.defaults.tools", "tools, at the top level"},
		{"agents.defaults.workers", "agents.list[].workers"},
		{"model", "agents.defaults.model"},
		{"providers", "models.providers"},
		{"mcpServers", "mcp.servers"},
		{"tools.security", "tools.exec.security"},
	} {
		if node := root.Get(strings.Split(key.wrong, ".")...); node.Present() {
			l.Failf(node, "has no effect here; move it to %s", key.right)
		}
	}
}

// namePattern is what can be one token of a subject and part of a consumer's name.
var namePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,63}$`)

// id returns a provider's or an agent's id in lower case.
func (l *loader) id(at *document.Node, name string) string {
	id := strings.ToLower(name)
	if !namePattern.MatchString(id) {
		l.Failf(at, "an id is 1 to 64 letters, digits, _ and -, starting with a letter or digit")
	}
	return id
}

// path resolves a path against the folder of the file that gives it.
func (l *loader) path(at *document.Node, path string) string {
	resolved, err := settings.AbsolutePath(path, filepath.Dir(at.File))
	if err != nil {
		l.Failf(at, "%w; give a full path", err)
	}
	return resolved
}

// command resolves a command given as a path, which would otherwise be looked up in the model's workspace.
func (l *loader) command(at *document.Node, command string) string {
	if !strings.Contains(command, "/") {
		return command
	}
	return l.path(at, command)
}

// oneOf refuses a value that is neither empty nor one of the words.
func (l *loader) oneOf(at *document.Node, value string, words ...string) {
	if value != "" && !slices.Contains(words, value) {
		l.Failf(at, "%.40q is not known; %s", value, document.Suggest(value, words))
	}
}

// Truthy reports whether the file gives a dotted key, in any section, a value other than false, 0 or "".
func (c *Config) Truthy(key string) bool {
	return c.root != nil && c.root.Get(strings.Split(key, ".")...).Truthy()
}

func (l *loader) duration(at *document.Node, count int, unit time.Duration) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	if time.Duration(count) > century/unit {
		l.Failf(at, "is more than 100 years; check the unit")
	}
	return time.Duration(count) * unit
}
