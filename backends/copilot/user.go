package copilot

import (
	"cmp"
	"path/filepath"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/internal/acpcli"
	"github.com/turnpike/turnpike/internal/lazyregexp"
)

// The files in Copilot's home. It keeps the login in the first, where older versions kept the settings too.
const (
	stateFile     = "config.json"
	settingsFile  = "settings.json"
	providersFile = "providers.json"
)

// table is a part of Copilot's settings, whose keys and types are Copilot's to define.
type table = map[string]any

// user is what Turnpike takes from the user's own Copilot home.
type user struct {
	dir   string
	env   []string
	state gjson.Result
}

func readUser(config backends.Config, host backends.Host) (u user, err error) {
	u.env = config.Environ(host.Env)
	u.dir = cmp.Or(u.getenv(homeVariable), filepath.Join("/", u.getenv("HOME"), ".copilot"))
	u.state, err = acpcli.ReadSettings(filepath.Join(u.dir, stateFile))
	return u, err
}

func (u user) getenv(name string) string { return backends.Getenv(u.env, name) }

// login never has a Problem, since Copilot can also use the login of GitHub's `gh`.
func (u user) login() backends.Login {
	variables := []string{"COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN"}
	url := u.getenv("COPILOT_PROVIDER_BASE_URL")
	if url != "" {
		variables = []string{"COPILOT_PROVIDER_BEARER_TOKEN", "COPILOT_PROVIDER_API_KEY"}
	}
	for _, variable := range variables {
		if key := u.getenv(variable); key != "" {
			return clihome.Keyed(variable, key)
		}
	}
	account := u.state.Get("lastLoggedInUser")
	switch {
	case url != "":
		return clihome.Identified("COPILOT_PROVIDER_BASE_URL", "provider", url)
	case account.Exists():
		return clihome.Identified(filepath.Join(u.dir, stateFile), account.Get("host").Str, account.Get("login").Str)
	}
	return backends.Login{Source: "Copilot's keychain, or gh"}
}

// loginKey matches the keys of the state that name the accounts, and that hold their tokens where there is no keychain.
var loginKey = lazyregexp.New(`(?i)logged_?in|token|account`)

// loginState returns the state without the rest, such as plugins and trusted folders.
func (u user) loginState() table {
	state := table{}
	for key, value := range u.state.Map() {
		if loginKey().MatchString(key) {
			state[key] = value.Value()
		}
	}
	return state
}
