package claude

import (
	"runtime"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/internal/clisettings"
)

// cloudSwitches select a cloud provider, such as Bedrock. Its login is the cloud's own, and shows no identity.
var cloudSwitches = []string{
	"CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY", "CLAUDE_CODE_USE_MANTLE",
	"CLAUDE_CODE_USE_ANTHROPIC_AWS", "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD", "CLAUDE_CODE_USE_GATEWAY",
}

// login is the credential that Claude will choose.
type login struct {
	// public is what the worker is told.
	public backends.Login
	// stored says that the secret is the API key in .claude.json, a file that the process does not see.
	stored bool
}

type credentials struct {
	OAuth struct {
		AccessToken string `json:"accessToken"`
	} `json:"claudeAiOauth"`
}

func (d *driver) Login(host backends.Host) backends.Login {
	user, err := d.readUser(host)
	if err != nil {
		return backends.Login{Problem: err.Error()}
	}
	return user.login(host).public
}

// login follows Claude's own order of precedence.
func (u user) login(host backends.Host) login {
	env := u.config.Environ(host.Env)
	for _, name := range cloudSwitches {
		if slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(backends.Getenv(env, name))) {
			return opaque(name)
		}
	}
	for _, name := range []string{"ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"} {
		if secret := backends.Getenv(env, name); secret != "" {
			return static(name, secret)
		}
	}
	if scalar(u.settings["apiKeyHelper"]) != "" {
		return opaque("apiKeyHelper")
	}
	if secret := backends.Getenv(env, "CLAUDE_CODE_OAUTH_TOKEN"); secret != "" {
		return static("CLAUDE_CODE_OAUTH_TOKEN", secret)
	}
	return u.storedLogin(host)
}

// storedLogin returns the login that `claude auth login` has saved.
func (u user) storedLogin(host backends.Host) login {
	saved, err := readJSON[credentials](clisettings.ReadUnbounded, u.credentialsPath)
	account := scalar(u.state.Account["accountUuid"])
	var found login
	switch {
	case saved.OAuth.AccessToken != "" || err != nil:
		// A file that cannot be parsed may be one that Claude is writing just now, so it is left for Claude to judge.
		found = opaque(u.credentialsPath)
	case u.state.APIKey != "":
		found = static(u.statePath, u.state.APIKey)
		found.stored = true
		return found
	case runtime.GOOS == "darwin" && account != "":
		found = opaque("the keychain")
	case hasFlag(u.config.Args, "--settings"):
		return opaque("--settings")
	default:
		found.public.Problem = "Claude Code is not logged in; " + u.loginAdvice(host)
		return found
	}
	if account != "" {
		organization := scalar(u.state.Account["organizationUuid"])
		found.public = clihome.Identified(found.public.Source, "claude account "+account+" "+organization)
	}
	return found
}

// opaque returns a login that shows no identity.
func opaque(source string) login { return login{public: backends.Login{Source: source}} }

// static returns the login of a key or token that does not change.
func static(source, secret string) login {
	public := clihome.Identified(source, "claude secret "+secret)
	public.Secret = backends.Secret(secret)
	return login{public: public}
}

// loginAdvice says how to get a login. It also names the worker's ANTHROPIC_* variables, which are not passed on.
func (u user) loginAdvice(host backends.Host) string {
	advice := "run `claude auth login` as the worker's user, " +
		"or set ANTHROPIC_API_KEY in agents.defaults.cliBackends." + providerID + ".env"
	var cleared []string
	for _, pair := range host.Env {
		name, value, _ := strings.Cut(pair, "=")
		_, set := u.config.Env[name]
		if strings.HasPrefix(name, "ANTHROPIC_") && value != "" && !set {
			cleared = append(cleared, name)
		}
	}
	if len(cleared) == 0 {
		return advice
	}
	return advice + " (cleared from the worker's environment unless set there: " + strings.Join(cleared, ", ") + ")"
}
