package gemini

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/gemini/restrictions"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
)

func hostWith(t *testing.T, files map[string]string, env ...string) backends.Host {
	home := t.TempDir()
	for name, text := range files {
		driverrig.Write(t, filepath.Join(home, restrictions.Folder, name), text)
	}
	return backends.Host{Env: append(env, "HOME="+home)}
}

func loginOn(host backends.Host) backends.Login { return cli.NewDriver(backends.Config{}).Login(host) }

func TestIdentityFollowsTheKeyOrAccountThatGeminiWouldUse(t *testing.T) {
	const chooseGoogle = "\ufeff{\r\n// mine\r\n\"security\": {\"auth\": {\"selectedType\": \"oauth-personal\"}}}\r\n"
	google := func(account, token string) map[string]string {
		return map[string]string{
			"settings.json": chooseGoogle, oauthFile: `{"access_token": "` + token + `"}`,
			accountsFile: `{"active": "` + account + `"}`,
		}
	}
	identities := map[string]string{}
	for name, hosts := range map[string][]backends.Host{
		"key one": {
			hostWith(t, nil, "GEMINI_API_KEY=one"),
			hostWith(t, map[string]string{".env": "export GEMINI_API_KEY='one'\r\n"}),
			hostWith(t, map[string]string{"../.env": "GEMINI_API_KEY=one"}),
			hostWith(t, nil, "GOOGLE_GENAI_USE_VERTEXAI=true", "GOOGLE_API_KEY=one"),
		},
		"key two": {hostWith(t, map[string]string{".env": "GEMINI_API_KEY=one"}, "GEMINI_API_KEY=two")},
		"first, and rotated": {
			hostWith(t, google("first", "old")), hostWith(t, google("first", "new"), "GEMINI_API_KEY=one"),
		},
		"second": {hostWith(t, google("second", "old"))},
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
		"not logged in":    hostWith(t, nil),
		oauthFile:          hostWith(t, map[string]string{"settings.json": chooseGoogle}),
		"correct the file": hostWith(t, map[string]string{"settings.json": "{"}),
	} {
		if got := loginOn(host); !strings.Contains(got.Problem, words) {
			t.Errorf("want a problem with %q, got %+v", words, got)
		}
	}
}

func TestOnlyProviderVariablesComeFromTheUsersDotEnv(t *testing.T) {
	host := hostWith(t, map[string]string{".env": "GOOGLE_CLOUD_PROJECT=p\nGOOGLE_API_KEY=k\n" +
		"GEMINI_SYSTEM_MD=mine.md\nDATABASE_URL=secret\n"})
	user, err := readUser(backends.Config{ClearEnv: []string{"GOOGLE_API_KEY"}}, host)
	if want := "GOOGLE_CLOUD_PROJECT=p " + host.Env[0]; err != nil || strings.Join(user.env, " ") != want {
		t.Errorf("got %q, %v; want %s", user.env, err, want)
	}
}
