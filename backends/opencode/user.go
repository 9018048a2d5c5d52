package opencode

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/internal/acpcli"
	"github.com/turnpike/turnpike/backends/internal/clisettings"
	"github.com/turnpike/turnpike/internal/lazyregexp"
)

// table is a part of OpenCode's config, whose keys and types are OpenCode's to define.
type table = map[string]any

// user is what Turnpike takes from the user's own OpenCode.
type user struct {
	env []string
	// authFile holds a key or a token for each provider, and auth is its content.
	authFile string
	auth     gjson.Result
}

func readUser(config backends.Config, host backends.Host) (user, error) {
	u := user{env: config.Environ(host.Env)}
	u.authFile = filepath.Join(u.folder("XDG_DATA_HOME", ".local/share"), "auth.json")
	data, err := clisettings.ReadUnbounded(u.authFile)
	u.auth = gjson.Parse(cmp.Or(u.getenv("OPENCODE_AUTH_CONTENT"), string(data)))
	return u, err
}

func (u user) getenv(name string) string { return backends.Getenv(u.env, name) }

// folder returns OpenCode's folder in one of the XDG base folders.
func (u user) folder(variable, usual string) string {
	return filepath.Join(cmp.Or(u.getenv(variable), filepath.Join("/", u.getenv("HOME"), usual)), "opencode")
}

// login never has a Problem, since a provider may need no key, or take one from the environment.
func (u user) login() backends.Login {
	logins := u.auth.Map()
	if len(logins) == 0 {
		return backends.Login{Source: "OpenCode's config and environment"}
	}
	var parts []string
	for _, provider := range slices.Sorted(maps.Keys(logins)) {
		login := logins[provider]
		parts = append(parts, provider, cmp.Or(login.Get("key").Str, login.Get("accountId").Str))
	}
	return clihome.Identified(u.authFile, parts...)
}

// reference matches the place in a config's value that a variable or a file fills.
var reference = lazyregexp.New(`\{(env|file):([^}]+)\}`)

// expand returns a config's value as OpenCode uses it.
func (u user) expand(value string) string {
	return reference().ReplaceAllStringFunc(value, func(text string) string {
		parts := reference().FindStringSubmatch(text)
		if parts[1] == "env" {
			return u.getenv(parts[2])
		}
		path := parts[2]
		if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
			path = filepath.Join(u.getenv("HOME"), rest)
		}
		data, _ := clisettings.ReadUnbounded(path) // OpenCode cannot read it either.
		return strings.TrimSpace(string(data))
	})
}

// secrets returns the keys and tokens of all logins, and of the providers in the config.
func (u user) secrets() (secrets []string) {
	configs, _ := u.configs() // One that cannot be read fails the next start.
	for _, config := range configs {
		for _, provider := range config.Get("provider").Map() {
			options := provider.Get("options")
			for _, values := range []gjson.Result{options, options.Get("headers")} {
				for name, value := range values.Map() {
					if value.Str != "" && (backends.NamesSecret(name) || strings.EqualFold(name, "authorization")) {
						secrets = append(secrets, u.expand(value.Str))
					}
				}
			}
		}
	}
	for _, login := range u.auth.Map() {
		for _, key := range []string{"key", "access", "refresh", "token"} {
			if secret := login.Get(key).Str; secret != "" {
				secrets = append(secrets, secret)
			}
		}
	}
	return secrets
}

// configs returns the user's own configs, each of which overrides those before it.
func (u user) configs() ([]gjson.Result, error) {
	global := u.folder("XDG_CONFIG_HOME", ".config")
	paths := append([]string{filepath.Join(global, "config.json")}, configFiles(global)...)
	if path := u.getenv("OPENCODE_CONFIG"); path != "" {
		paths = append(paths, path)
	}
	paths = append(paths, configFiles(filepath.Join("/", u.getenv("HOME"), ".opencode"))...)
	if dir := u.getenv("OPENCODE_CONFIG_DIR"); dir != "" {
		paths = append(paths, configFiles(dir)...)
	}
	configs, err := readConfigs(paths)
	if content := u.getenv("OPENCODE_CONFIG_CONTENT"); content != "" && err == nil {
		config, err := acpcli.ParseSettings([]byte(content))
		if err != nil {
			return nil, fmt.Errorf("read OPENCODE_CONFIG_CONTENT: %w; correct the variable", err)
		}
		configs = append(configs, config)
	}
	return configs, err
}

func configFiles(dir string) []string {
	return []string{filepath.Join(dir, "opencode.json"), filepath.Join(dir, "opencode.jsonc")}
}

// relativeFile matches the start of a reference to a file beside the config.
var relativeFile = lazyregexp.New(`\{file:[^/~]`)

func readConfigs(paths []string) (configs []gjson.Result, err error) {
	for _, path := range paths {
		config, err := acpcli.ReadSettings(path)
		if err != nil {
			return nil, err
		}
		dir := strconv.Quote(filepath.Dir(path))
		anchored := relativeFile().ReplaceAllStringFunc(config.Raw, func(start string) string {
			return "{file:" + dir[1:len(dir)-1] + "/" + start[len("{file:"):]
		})
		configs = append(configs, gjson.Parse(anchored))
	}
	return configs, nil
}

// providerKeys are the keys of a config that say which models there are and how they are reached.
var providerKeys = []string{"provider", "providers", "model", "enabled_providers", "disabled_providers", "compaction"}

// providersOf returns the providerKeys of some configs, merged.
func providersOf(configs []gjson.Result) table {
	merged := table{}
	for _, config := range configs {
		for _, key := range providerKeys {
			if value := config.Get(key); value.Exists() {
				merge(merged, table{key: value.Value()})
			}
		}
	}
	return merged
}

func merge(into, from table) {
	for key, value := range from {
		old, wasTable := into[key].(table)
		if added, isTable := value.(table); wasTable && isTable {
			merge(old, added)
		} else {
			into[key] = value
		}
	}
}
