package codex

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/codex/restrictions"
	"github.com/turnpike/turnpike/backends/internal/clisettings"
)

// table is a part of Codex's settings, or a request's params, whose keys and types are Codex's to define.
type table = map[string]any

// user is what Turnpike takes from the user's own Codex home.
type user struct {
	home string
	// env is the child's environment, with what the home's .env file adds to it.
	env      []string
	settings table
}

func readUser(config backends.Config, host backends.Host) (user, error) {
	u := user{env: config.Environ(host.Env)}
	usual := filepath.Join("/", u.getenv("HOME"), ".codex")
	home, err := filepath.Abs(cmp.Or(u.getenv(restrictions.HomeVariable), usual))
	if err != nil {
		return user{}, fmt.Errorf("%w; set CODEX_HOME to a full path", err)
	}
	u.home = home
	if err := clisettings.DecodeTOML(filepath.Join(home, restrictions.SettingsFile), &u.settings); err != nil {
		return user{}, err
	}
	dotEnv, err := clisettings.ReadUnbounded(filepath.Join(home, ".env"))
	if err != nil {
		return user{}, err
	}
	// Codex does not let that file set its own variables.
	isCodexsOwn := func(pair string) bool { return strings.HasPrefix(pair, "CODEX_") }
	pairs := slices.DeleteFunc(clihome.DotEnv(dotEnv, u.env), isCodexsOwn)
	u.env = config.Environ(append(pairs, host.Env...))
	return u, nil
}

func (u user) getenv(name string) string { return backends.Getenv(u.env, name) }

func text(settings table, key string) string {
	value, _ := settings[key].(string)
	return value
}

// provider returns the id of the user's model provider and its settings, which are nil for a built-in one.
func (u user) provider() (string, table) {
	id := cmp.Or(text(u.settings, "model_provider"), openAI)
	providers, _ := u.settings["model_providers"].(table)
	provider, _ := providers[id].(table)
	return id, provider
}

// secretVariables names the variables from which the provider takes its key and headers.
func (u user) secretVariables() (names []string) {
	_, provider := u.provider()
	headers, _ := provider["env_http_headers"].(table)
	for header := range headers {
		names = append(names, text(headers, header))
	}
	return append(names, text(provider, "env_key"))
}
