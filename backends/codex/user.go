package codex

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/pelletier/go-toml/v2"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
)

const (
	homeVariable = "CODEX_HOME"
	loginFile    = "auth.json"
	settingsFile = "config.toml"
)

// table is a part of Codex's settings, whose keys and types are Codex's to define.
type table = map[string]any

// user is what Turnpike takes from the user's own Codex home.
type user struct {
	home string
	// env is the child's environment, with the home's .env file under it.
	env      []string
	settings table
}

func readUser(config backends.Config, host backends.Host) (user, error) {
	u := user{env: config.Environ(host.Env)}
	home, err := filepath.Abs(cmp.Or(u.getenv(homeVariable), filepath.Join("/", u.getenv("HOME"), ".codex")))
	if err != nil {
		return user{}, fmt.Errorf("%w; set CODEX_HOME to a full path", err)
	}
	u.home = home
	if err := readSettings(filepath.Join(home, settingsFile), &u.settings); err != nil {
		return user{}, err
	}
	dotEnv, err := clihome.Read(filepath.Join(home, ".env"))
	if err != nil {
		return user{}, fmt.Errorf("%w; make it readable for the worker", err)
	}
	// Codex does not let that file set its own variables.
	pairs := slices.DeleteFunc(clihome.DotEnv(dotEnv, u.env), func(pair string) bool { return strings.HasPrefix(pair, "CODEX_") })
	u.env = config.Environ(append(pairs, host.Env...))
	return u, nil
}

// readFile returns one of the user's files, or nothing if there is no such file.
func readFile(path string) ([]byte, error) {
	// A repository could make the name a link to a device or a pipe, whose reading never ends.
	const largest = 4 << 20
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > largest) {
		return nil, fmt.Errorf("%s is not a plain file of at most 4 MiB; replace it, or remove it", path)
	}
	data, err := clihome.Read(path)
	// A workspace's .codex may be a plain file, which holds no settings.
	if err != nil && !errors.Is(err, syscall.ENOTDIR) {
		return nil, fmt.Errorf("%w; make it readable for the worker", err)
	}
	return data, nil
}

// readSettings decodes a TOML file, which need not exist.
func readSettings[Settings any](path string, settings *Settings) error {
	data, err := readFile(path)
	if err != nil {
		return err
	}
	if err := toml.Unmarshal(data, settings); err != nil {
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := syntax.Position()
			path = fmt.Sprintf("%s:%d", path, line)
		}
		return fmt.Errorf("%s: %w; correct the file", path, err)
	}
	return nil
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

// login is who Codex runs as, and how the process gets to know. With neither field set, it finds out by itself.
type login struct {
	backends.Login
	// apiKey comes from the environment, where the app-server does not look.
	apiKey string
	// inKeyring says that only a process in the user's own home can read the login.
	inKeyring bool
	// refreshed says that the login may be a token which other processes also refresh.
	refreshed bool
}

func keyLogin(source, key string) login { return login{Login: clihome.Keyed(source, key)} }

func (u user) login() login {
	id, provider := u.provider()
	variable, token := text(provider, "env_key"), text(provider, "experimental_bearer_token")
	switch {
	case variable != "" && u.getenv(variable) == "":
		return login{Login: backends.Login{Problem: fmt.Sprintf("Codex's provider %q needs a key; set %s for the worker", id, variable)}}
	case variable != "":
		return keyLogin(variable, u.getenv(variable))
	case token != "":
		return keyLogin(filepath.Join(u.home, settingsFile), token)
	case id != openAI && provider["requires_openai_auth"] != true:
		return login{Login: backends.Login{Source: "model provider " + id}}
	}
	return u.openAILogin()
}

func (u user) openAILogin() login {
	if found, ok := u.variableLogin("CODEX_API_KEY"); ok {
		return found
	}
	if token := u.getenv("CODEX_ACCESS_TOKEN"); token != "" {
		return login{Login: clihome.Identified("CODEX_ACCESS_TOKEN", "token", cmp.Or(clihome.ReadClaims(token).Subject, token))}
	}
	path, store := filepath.Join(u.home, loginFile), text(u.settings, "cli_auth_credentials_store")
	data, err := clihome.Read(path)
	switch {
	case store == "keyring" || store == "auto" && data == nil:
		return login{Login: backends.Login{Source: "the system keyring"}, inKeyring: true, refreshed: true}
	case err != nil:
		return login{Login: backends.Login{Problem: fmt.Sprintf("%v; make it readable for the worker", err)}}
	case data != nil:
		return fileLogin(path, data)
	}
	// Other programs use this variable too, so it never replaces a login.
	if found, ok := u.variableLogin("OPENAI_API_KEY"); ok {
		return found
	}
	return login{Login: backends.Login{Problem: notLoggedIn}}
}

const notLoggedIn = "Codex is not logged in; run `codex login` as the worker's user, or set CODEX_API_KEY"

func (u user) variableLogin(name string) (login, bool) {
	found := keyLogin(name, u.getenv(name))
	found.apiKey = u.getenv(name)
	return found, found.apiKey != ""
}

func fileLogin(path string, data []byte) login {
	var file struct {
		Mode   string `json:"auth_mode"`
		APIKey string `json:"OPENAI_API_KEY"`
		Tokens struct {
			IDToken string `json:"id_token"`
			Account string `json:"account_id"`
		} `json:"tokens"`
	}
	if json.Unmarshal(data, &file) != nil {
		return login{Login: backends.Login{Problem: path + " is damaged; run `codex login` as the worker's user"}}
	}
	claims := clihome.ReadClaims(file.Tokens.IDToken)
	account := cmp.Or(file.Tokens.Account, claims.OpenAI.Account)
	switch {
	case file.APIKey != "" && (file.Mode == "" || file.Mode == "apikey"):
		return keyLogin(path, file.APIKey)
	case account != "" || claims.Subject != "":
		return login{Login: clihome.Identified(path, "chatgpt", account, claims.Subject), refreshed: true}
	}
	return login{Login: backends.Login{Source: path}}
}
