package gemini

import (
	"cmp"
	"encoding/json"
	"path/filepath"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/internal/clisettings"
)

// The ways to log in, as security.auth.selectedType names them.
const (
	authGoogle  = "oauth-personal"
	authKey     = "gemini-api-key"
	authVertex  = "vertex-ai"
	authCompute = "compute-default-credentials"
)

const (
	oauthFile    = "oauth_creds.json"
	accountsFile = "google_accounts.json"
	// keychainFile stands in for the system's keychain where there is none.
	keychainFile = "gemini-credentials.json"

	loginAdvice = "run `gemini` as the worker's user and sign in, or set GEMINI_API_KEY"
)

// impliedAuth picks the way to log in for a user who never chose one. Over ACP, Gemini does not start without one.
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
		problem := "Gemini CLI is set to log in with Google, but has no " + source
		return backends.Login{Problem: problem + "; " + loginAdvice}
	}
	if account := cmp.Or(accounts.Active, clihome.ReadClaims(tokens.IDToken).Subject); account != "" {
		return clihome.Identified(source, "google", account)
	}
	return backends.Login{Source: source}
}

// readLoginFile decodes one of the login files. If it is missing or damaged, the login just shows no identity.
func (u user) readLoginFile(name string, into any) {
	data, _ := clisettings.ReadUnbounded(filepath.Join(u.dir, name))
	_ = json.Unmarshal(data, into)
}
