package codex

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pelletier/go-toml/v2"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
)

func hostWith(t *testing.T, files map[string]string, env ...string) backends.Host {
	home := t.TempDir()
	for name, text := range files {
		driverrig.Write(t, filepath.Join(home, ".codex", name), text)
	}
	return backends.Host{Env: append(env, "HOME="+home)}
}

func loginOn(host backends.Host) backends.Login { return cli.NewDriver(backends.Config{}).Login(host) }

func TestIdentityFollowsTheKeyOrAccountThatCodexWouldUse(t *testing.T) {
	const custom = "\ufeffmodel_provider = 'p'\r\n[model_providers.p]\r\nname = 'p'\r\nenv_key = 'P_KEY'\r\n"
	keyFile := map[string]string{loginFile: `{"OPENAI_API_KEY": "one"}`}
	login := func(token string) map[string]string { return map[string]string{loginFile: chatGPTLogin(token)} }
	identities := map[string]string{}
	for name, hosts := range map[string][]backends.Host{
		"key one": {
			hostWith(t, keyFile), hostWith(t, keyFile, "OPENAI_API_KEY=two"), hostWith(t, nil, "OPENAI_API_KEY=one"),
			hostWith(t, map[string]string{"config.toml": custom, ".env": "P_KEY=one"}, "CODEX_API_KEY=two"),
		},
		"key two": {
			hostWith(t, keyFile, "CODEX_API_KEY=two"),
			hostWith(t, map[string]string{"config.toml": custom}, "P_KEY=two"),
		},
		"first, and rotated": {
			hostWith(t, login(chatGPTToken(time.Unix(1, 0)))), hostWith(t, login(chatGPTToken(time.Unix(2, 0)))),
		},
		"another account": {hostWith(t, login(jwt(`{"sub": "second"}`)))},
	} {
		first := loginOn(hosts[0]).Identity
		for i, host := range hosts {
			if got := loginOn(host); got.Identity != first || first == "" || identities[first] != "" {
				t.Errorf("%s, host %d: %+v", name, i, got)
			}
		}
		identities[first] = name
	}

	for words, host := range map[string]backends.Host{
		"codex login":    hostWith(t, nil),
		"set P_KEY":      hostWith(t, map[string]string{"config.toml": custom}),
		"config.toml:2:": hostWith(t, map[string]string{"config.toml": "a = 1\nb = \n"}),
		"is damaged":     hostWith(t, map[string]string{loginFile: "{"}),
	} {
		if got := loginOn(host); !strings.Contains(got.Problem, words) {
			t.Errorf("want a problem with %q, got %+v", words, got)
		}
	}
	got := loginOn(hostWith(t, map[string]string{"config.toml": "cli_auth_credentials_store = 'keyring'"}))
	if got.Problem != "" || got.Identity != "" {
		t.Errorf("a keyring gave %+v", got)
	}
}

func TestPrivateSettingsKeepTheProviderAndNoSecretOrProgram(t *testing.T) {
	user, err := readUser(backends.Config{}, hostWith(t, map[string]string{"config.toml": `
		notify = ["alert"]
		sandbox_mode = "danger-full-access"
		service_tier = "flex"
		model_provider = "p"
		mcp_servers.mine.command = "serve"
		model_providers.other = { name = "other" }
		[model_providers.p]
		name = "p"
		base_url = "https://p.example"
		experimental_bearer_token = "hush"
		stream_max_retries = 50`}))
	driverrig.Must(t, err)
	settings, env := user.processSettings(user.login(), backends.Setup{}, "/chat")
	encoded, err := toml.Marshal(settings)
	driverrig.Must(t, err)

	for words, want := range map[string]bool{
		"https://p.example": true, "flex": true, "stream_max_retries = 1": true, "shell_tool = false": true,
		"hush": false, "alert": false, "danger": false, "other": false, "mine": false,
	} {
		if strings.Contains(string(encoded), words) != want {
			t.Errorf("%q should be there: %t, in\n%s", words, want, encoded)
		}
	}
	if backends.Getenv(env, bearerVariable) != "hush" {
		t.Errorf("the token is not in %q", env)
	}
}
