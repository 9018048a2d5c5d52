package gemini

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
)

// The ways to log in, as security.auth.selectedType names them.
const (
	authGoogle  = "oauth-personal"
	authKey     = "gemini-api-key"
	authVertex  = "vertex-ai"
	authCompute = "compute-default-credentials"
)

const (
	homeFolder   = ".gemini"
	settingsFile = "settings.json"
	oauthFile    = "oauth_creds.json"
	accountsFile = "google_accounts.json"
	// keychainFile stands in for the system's keychain where there is none.
	keychainFile = "gemini-credentials.json"

	loginAdvice = "run `gemini` as the worker's user and sign in, or set GEMINI_API_KEY"
)

// providerVariable matches the pairs of a .env file that say where and as whom a model is reached.
var providerVariable = regexp.MustCompile(`^(?:GOOGLE_\w+|GEMINI_API_KEY\w*|GEMINI_CLI_CUSTOM_HEADERS|GEMINI_FORCE_\w+|(?i:(?:https?|all|no)_proxy))=`)

// table is a part of Gemini's settings, or a request's params, whose keys and types are Gemini's to define.
type table = map[string]any

// user is what Turnpike takes from the user's own Gemini home.
type user struct {
	dir string
	// env is the child's environment, with the provider variables of the home's .env file under it.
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
	home := filepath.Join("/", cmp.Or(u.getenv("GEMINI_CLI_HOME"), u.getenv("HOME")))
	u.dir = filepath.Join(home, homeFolder)
	if err := decodeFile(filepath.Join(u.dir, settingsFile), intoJSON(&u.settings)); err != nil {
		return user{}, err
	}
	for _, dir := range []string{u.dir, home} {
		// Gemini too takes the first such file, and passes over one that it can't read.
		if dotEnv, _ := clihome.Read(filepath.Join(dir, ".env")); dotEnv != nil {
			pairs := slices.DeleteFunc(clihome.DotEnv(dotEnv, u.env), func(pair string) bool { return !providerVariable.MatchString(pair) })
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

// impliedAuth picks the way to log in for a user who never chose one, which ACP insists on.
func (u user) impliedAuth() string {
	switch {
	case u.getenv("GOOGLE_GENAI_USE_GCA") == "true":
		return authGoogle
	case u.getenv("GOOGLE_GENAI_USE_VERTEXAI") == "true":
		return authVertex
	case u.getenv("GEMINI_API_KEY") != "":
		return authKey
	case u.getenv("CLOUD_SHELL") == "true" || u.getenv("GEMINI_CLI_USE_COMPUTE_ADC") == "true":
		return authCompute
	case u.has(oauthFile):
		return authGoogle
	}
	return ""
}

func (u user) login() backends.Login {
	project := cmp.Or(u.getenv("GOOGLE_CLOUD_PROJECT"), u.getenv("GOOGLE_CLOUD_PROJECT_ID"))
	switch auth := u.settings.Security.Auth.SelectedType; {
	case auth == "":
		return backends.Login{Problem: "Gemini CLI is not logged in; " + loginAdvice}
	case auth == authGoogle:
		return u.googleLogin()
	case auth == authVertex && u.getenv("GOOGLE_API_KEY") != "":
		return clihome.Keyed("GOOGLE_API_KEY", u.getenv("GOOGLE_API_KEY"))
	case auth == authVertex && project != "":
		return clihome.Identified("Vertex AI project "+project, "vertex", project)
	case auth == authVertex || auth == authCompute:
		return backends.Login{Source: "Google's application default credentials"}
	case u.getenv("GEMINI_API_KEY") != "":
		return clihome.Keyed("GEMINI_API_KEY", u.getenv("GEMINI_API_KEY"))
	}
	return backends.Login{Source: "Gemini CLI's keychain"}
}

func (u user) googleLogin() backends.Login {
	var tokens struct {
		IDToken string `json:"id_token"`
	}
	var accounts struct{ Active string }
	u.readLoginFile(oauthFile, &tokens)
	u.readLoginFile(accountsFile, &accounts)
	source := filepath.Join(u.dir, oauthFile)
	switch {
	case u.getenv("GOOGLE_GENAI_USE_GCA") != "" && u.getenv("GOOGLE_CLOUD_ACCESS_TOKEN") != "":
		return backends.Login{Source: "GOOGLE_CLOUD_ACCESS_TOKEN"}
	case u.getenv("GEMINI_FORCE_ENCRYPTED_FILE_STORAGE") == "true":
		source = "Gemini CLI's keychain"
	case u.has(oauthFile):
	case u.getenv("GOOGLE_APPLICATION_CREDENTIALS") != "":
		return backends.Login{Source: "GOOGLE_APPLICATION_CREDENTIALS"}
	default:
		return backends.Login{Problem: "Gemini CLI is set to log in with Google, but has no " + source + "; " + loginAdvice}
	}
	if account := cmp.Or(accounts.Active, clihome.ReadClaims(tokens.IDToken).Subject); account != "" {
		return clihome.Identified(source, "google", account)
	}
	return backends.Login{Source: source}
}

// readLoginFile leaves into as it is if the file is missing or damaged: the login then shows no identity.
func (u user) readLoginFile(name string, into any) {
	data, _ := clihome.Read(filepath.Join(u.dir, name))
	_ = json.Unmarshal(data, into)
}
