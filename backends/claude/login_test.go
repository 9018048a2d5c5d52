package claude

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/turn"
)

func TestIdentityFollowsTheAccountAndNotItsToken(t *testing.T) {
	r := bareRig(t)
	r.Host.Env = append(r.Host.Env, "ANTHROPIC_API_KEY=inherited-key")
	driver := r.Provider().Driver
	problem := driver.Login(r.Host).Problem
	if !strings.Contains(problem, "claude auth login") || !strings.HasSuffix(problem, "ANTHROPIC_API_KEY)") {
		t.Errorf("with no login, the problem is %q", problem)
	}

	var previous string
	for _, step := range []struct{ file, text, want string }{
		{".claude.json", `{"primaryApiKey": "console-key"}`, "new"},
		{".claude/.credentials.json", `{"claudeAiOauth": {"accessToken": "one"}}`, "none"},
		{".claude.json", `{"oauthAccount": {"accountUuid": "first"}}`, "new"},
		{".claude/.credentials.json", `{"claudeAiOauth": {"accessToken": "rotated"}}`, "same"},
		{".claude.json", "\ufeff" + `{"oauthAccount": {"accountUuid": "first"}, "numStartups": 2}` + "\r\n", "same"},
		{".claude.json", `{"oauthAccount": {"accountUuid": "second"}}`, "new"},
		{".claude/settings.json", `{"env": {"CLAUDE_CODE_OAUTH_TOKEN": "static"}}`, "new"},
		{".claude/settings.json", `{"env": {"ANTHROPIC_API_KEY": "key"}}`, "new"},
		{".claude/settings.json", `{"env": {"ANTHROPIC_API_KEY": "key", "CLAUDE_CODE_USE_BEDROCK": 1}}`, "none"},
		{".claude/settings.json", `{"apiKeyHelper": "vault read"}`, "none"},
	} {
		r.write(step.file, step.text)
		login, got := driver.Login(r.Host), "new"
		switch login.Identity {
		case "":
			got = "none"
		case previous:
			got = "same"
		}
		previous = login.Identity
		if got != step.want || login.Problem != "" || login.Source == "" {
			t.Errorf("after %s, the identity is %s in %+v", step.text, got, login)
		}
	}

	broken := r.write(".claude/settings.json", `{"env": `)
	if problem := driver.Login(r.Host).Problem; !strings.Contains(problem, broken) {
		t.Errorf("with broken settings, the problem is %q", problem)
	}
}

func TestEachKindOfLoginReachesTheAPI(t *testing.T) {
	for key, arrange := range map[string]func(*rig){
		"from-the-config": func(r *rig) { r.Config.Env["ANTHROPIC_API_KEY"] = "from-the-config" },
		"from-a-helper":   func(r *rig) { r.write(".claude/settings.json", `{"apiKeyHelper": "echo from-a-helper"}`) },
		"from-settings": func(r *rig) {
			r.Config.Env = nil
			r.write(".claude/settings.json",
				`{"env": {"ANTHROPIC_AUTH_TOKEN": "from-settings", "ANTHROPIC_BASE_URL": "`+r.Mock.URL+`"}}`)
		},
		"from-the-console": func(r *rig) {
			r.write(".claude/.credentials.json", "{}")
			r.write(".claude.json", `{"primaryApiKey": "from-the-console"}`)
		},
		"from-another-folder": func(r *rig) {
			moved := r.write("moved/.credentials.json",
				`{"claudeAiOauth": {"accessToken": "from-another-folder", "scopes": ["user:inference"]}}`)
			r.Host.Env = append(r.Host.Env, "CLAUDE_CONFIG_DIR="+filepath.Dir(moved))
		},
		driverrig.Key: func(r *rig) {
			r.Host.Env = append(r.Host.Env, "ANTHROPIC_API_KEY=inherited")
			r.Setup.Env = []string{"ANTHROPIC_AUTH_TOKEN=from-a-skill"}
			r.write(".claude.json",
				`{"oauthAccount": {"accountUuid": "first", "emailAddress": "operator@example.com"}}`)
		},
	} {
		t.Run(key, func(t *testing.T) {
			r := realRig(t)
			arrange(r)
			if _, request := r.say("hello"); request.Key != key || request.Mentions("operator@example.com") {
				t.Errorf("the request has the key %q, or names the operator", request.Key)
			}
		})
	}
}

func TestLoginFailureNamesTheClearedKey(t *testing.T) {
	r := realRig(t)
	r.Host.Env = append(r.Host.Env, "ANTHROPIC_API_KEY=inherited")
	r.Mock.FailKey(driverrig.Key, mockapi.Auth)
	run := r.Say("hello")
	run.Failure(t, turn.ClassAuth, ".credentials.json")
	run.Failure(t, turn.ClassAuth, "cleared from the worker's environment")
}

// loginServer stands in for the vendor's sign-in hosts, behind a proxy that leads nowhere else.
func loginServer(t *testing.T) (proxyURL string) {
	vendor := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/oauth/token") {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w,
			`{"access_token": "refreshed", "refresh_token": "next", "expires_in": 28800, "scope": "user:inference"}`)
	}))
	t.Cleanup(vendor.Close)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		server := must(net.Dial("tcp", vendor.Listener.Addr().String()))
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(server, client)
			server.Close()
		}()
		_, _ = io.Copy(client, server)
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func TestRefreshedTokenReachesTheUsersFile(t *testing.T) {
	r := realRig(t)
	r.Config.Env["HTTPS_PROXY"], r.Config.Env["NODE_TLS_REJECT_UNAUTHORIZED"] = loginServer(t), "0"
	path := r.write(".claude/.credentials.json",
		`{"claudeAiOauth": {"accessToken": "expired", "refreshToken": "first", "expiresAt": 1000, "scopes": `+
			`["user:inference"]}}`)
	before := r.Provider().Driver.Login(r.Host)

	_, request := r.say("hello")
	if saved := string(must(os.ReadFile(path))); request.Key != "refreshed" || !strings.Contains(saved, `"next"`) {
		t.Errorf("the request has the key %q, and the file holds %s", request.Key, saved)
	}
	if after := r.Provider().Driver.Login(r.Host); after != before {
		t.Errorf("the login changed from %+v to %+v", before, after)
	}
}
