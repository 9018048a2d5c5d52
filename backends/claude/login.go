package claude

import (
	"runtime"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// cloudSwitches select a provider whose login is the cloud's own, and shows no identity here.
var cloudSwitches = []string{
	"CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY", "CLAUDE_CODE_USE_MANTLE",
	"CLAUDE_CODE_USE_ANTHROPIC_AWS", "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD", "CLAUDE_CODE_USE_GATEWAY",
}

// login is the credential that Claude will choose.
type login struct {
	backends.Login
	// stored says that Secret is the API key in .claude.json, a file that the process does not see.
	stored bool
}

type credentials struct {
	OAuth struct {
		AccessToken string `json:"accessToken"`
	} `json:"claudeAiOauth"`
}

func (d *driver) Login(host backends.Host) backends.Login {
	user, err := d.readHome(host)
	if err != nil {
		return backends.Login{Problem: err.Error()}
	}
	return user.login(host).Login
}

// login follows Claude's own order of precedence.
func (h home) login(host backends.Host) login {
	env := h.config.Environ(host.Env)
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
	if scalar(h.settings["apiKeyHelper"]) != "" {
		return opaque("apiKeyHelper")
	}
	if secret := backends.Getenv(env, "CLAUDE_CODE_OAUTH_TOKEN"); secret != "" {
		return static("CLAUDE_CODE_OAUTH_TOKEN", secret)
	}
	return h.storedLogin(host)
}

func (h home) storedLogin(host backends.Host) login {
	saved, err := readJSON[credentials](h.credentialsPath)
	account := scalar(h.state.Account["accountUuid"])
	var found login
	switch {
	case saved.OAuth.AccessToken != "" || err != nil: // Claude is the judge of a file that it may be writing just now.
		found = opaque(h.credentialsPath)
	case h.state.APIKey != "":
		found = static(h.statePath, h.state.APIKey)
		found.stored = true
		return found
	case runtime.GOOS == "darwin" && account != "":
		found = opaque("the keychain")
	case hasFlag(h.config.Args, "--settings"):
		return opaque("--settings")
	default:
		found.Problem = "Claude Code is not logged in; " + h.loginAdvice(host)
		return found
	}
	if account != "" {
		found.Identity = turn.Hash("claude account " + account + " " + scalar(h.state.Account["organizationUuid"]))
	}
	return found
}

func opaque(source string) login { return login{Login: backends.Login{Source: source}} }

func static(source, secret string) login {
	return login{Login: backends.Login{Source: source, Identity: turn.Hash("claude secret " + secret), Secret: backends.Secret(secret)}}
}

// loginAdvice says how to get a login, and names what the worker has but does not pass on.
func (h home) loginAdvice(host backends.Host) string {
	advice := "run `claude auth login` as the worker's user, or set ANTHROPIC_API_KEY in agents.defaults.cliBackends." + providerID + ".env"
	var cleared []string
	for _, pair := range host.Env {
		name, value, _ := strings.Cut(pair, "=")
		if _, set := h.config.Env[name]; strings.HasPrefix(name, "ANTHROPIC_") && value != "" && !set {
			cleared = append(cleared, name)
		}
	}
	if len(cleared) == 0 {
		return advice
	}
	return advice + " (cleared from the worker's environment unless set there: " + strings.Join(cleared, ", ") + ")"
}
