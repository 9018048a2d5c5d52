package gemini

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/gemini/restrictions"
	"github.com/turnpike/turnpike/backends/internal/clisettings"
	"github.com/turnpike/turnpike/internal/lazyregexp"
)

// providerVariable matches the pairs of a .env file that say where and as whom a model is reached.
var providerVariable = lazyregexp.New(`^(?:GOOGLE_\w+|GEMINI_API_KEY\w*|GEMINI_CLI_CUSTOM_HEADERS|` +
	`GEMINI_FORCE_\w+|(?i:(?:https?|all|no)_proxy))=`)

// table is a part of Gemini's settings, or a request's params, whose keys and types are Gemini's to define.
type table = map[string]any

// user is what Turnpike takes from the user's own Gemini home.
type user struct {
	dir string
	// env is the child's environment, with the provider variables that the home's .env file adds to it.
	env      []string
	settings struct {
		Security struct {
			Auth struct {
				SelectedType string `json:"selectedType"`
				EnforcedType string `json:"enforcedType,omitempty"`
				UseExternal  bool   `json:"useExternal,omitempty"`
			} `json:"auth"`
		} `json:"security"`
		Billing      table `json:"billing"`
		ModelConfigs table `json:"modelConfigs"`
	}
}

func readUser(config backends.Config, host backends.Host) (user, error) {
	u := user{env: config.Environ(host.Env)}
	home := filepath.Join("/", cmp.Or(u.getenv(homeVariable), u.getenv("HOME")))
	u.dir = filepath.Join(home, restrictions.Folder)
	if err := clisettings.DecodeJSON(filepath.Join(u.dir, restrictions.SettingsFile), &u.settings); err != nil {
		return user{}, err
	}
	for _, dir := range []string{u.dir, home} {
		// Gemini too takes the first such file, and passes over one that it can't read.
		dotEnv, _ := clisettings.ReadUnbounded(filepath.Join(dir, ".env"))
		if dotEnv != nil {
			unwanted := func(pair string) bool { return !providerVariable().MatchString(pair) }
			pairs := slices.DeleteFunc(clihome.DotEnv(dotEnv, u.env), unwanted)
			u.env = config.Environ(append(pairs, host.Env...))
			break
		}
	}
	auth := &u.settings.Security.Auth
	auth.SelectedType = cmp.Or(auth.SelectedType, u.impliedAuth())
	return u, nil
}

func (u user) getenv(name string) string { return backends.Getenv(u.env, name) }

func (u user) has(file string) bool {
	_, err := os.Stat(filepath.Join(u.dir, file))
	return err == nil
}
