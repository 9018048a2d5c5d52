package codex

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/codex/restrictions"
	"github.com/turnpike/turnpike/backends/internal/clisettings"
)

const loginFile = "auth.json"

// login is who Codex runs as.
type login struct {
	// public is what the worker is told.
	public backends.Login
	// apiKey comes from the environment, where the app-server does not look.
	apiKey string
	// inKeyring says that only a process in the user's own home can read the login.
	inKeyring bool
	// refreshed says that the login may be a token which other processes also refresh.
	refreshed bool
}

// handedOver reports whether the process must be given the login, because it would not find it in its private home.
func (l login) handedOver() bool { return l.apiKey != "" || l.inKeyring }

func noLogin(problem string) login { return login{public: backends.Login{Problem: problem}} }

func keyLogin(source, key string) login { return login{public: clihome.Keyed(source, key)} }

// login follows Codex's own order of precedence.
func (u user) login() login {
	id, provider := u.provider()
	variable, token := text(provider, "env_key"), text(provider, "experimental_bearer_token")
	switch {
	case variable != "" && u.getenv(variable) == "":
		return noLogin(fmt.Sprintf("Codex's provider %q needs a key; set %s for the worker", id, variable))
	case variable != "":
		return keyLogin(variable, u.getenv(variable))
	case token != "":
		return keyLogin(filepath.Join(u.home, restrictions.SettingsFile), token)
	case id != openAI && provider["requires_openai_auth"] != true:
		return login{public: backends.Login{Source: "model provider " + id}}
	}
	return u.openAILogin()
}

func (u user) openAILogin() login {
	if found, ok := u.variableLogin("CODEX_API_KEY"); ok {
		return found
	}
	if token := u.getenv("CODEX_ACCESS_TOKEN"); token != "" {
		account := cmp.Or(clihome.ReadClaims(token).Subject, token)
		return login{public: clihome.Identified("CODEX_ACCESS_TOKEN", "token", account)}
	}
	path := filepath.Join(u.home, loginFile)
	store := text(u.settings, "cli_auth_credentials_store")
	data, err := clisettings.ReadUnbounded(path)
	switch {
	case store == "keyring" || store == "auto" && data == nil:
		return login{public: backends.Login{Source: "the system keyring"}, inKeyring: true, refreshed: true}
	case err != nil:
		return noLogin(err.Error())
	case data != nil:
		return fileLogin(path, data)
	}
	// Other programs use this variable too, so it never replaces a login.
	if found, ok := u.variableLogin("OPENAI_API_KEY"); ok {
		return found
	}
	return noLogin(notLoggedIn)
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
	if err := json.Unmarshal(data, &file); err != nil {
		return noLogin(path + " is damaged; run `codex login` as the worker's user")
	}
	claims := clihome.ReadClaims(file.Tokens.IDToken)
	account := cmp.Or(file.Tokens.Account, claims.OpenAI.Account)
	switch {
	case file.APIKey != "" && (file.Mode == "" || file.Mode == "apikey"):
		return keyLogin(path, file.APIKey)
	case account != "" || claims.Subject != "":
		return login{public: clihome.Identified(path, "chatgpt", account, claims.Subject), refreshed: true}
	}
	return login{public: backends.Login{Source: path}}
}
