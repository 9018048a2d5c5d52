package codex

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/clidriver"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/turn"
)

func newRig(t *testing.T) *driverrig.Rig {
	t.Parallel()
	return driverrig.New(t, realcli.Codex, Backend())
}

func shellWrite(path string) string {
	return mockapi.Tool("exec_command", fmt.Sprintf(`{"cmd": "echo written > %s"}`, path))
}

func TestKeyInTheEnvironmentIsEnoughAndEffortFitsTheModel(t *testing.T) {
	rig := newRig(t)
	driverrig.Must(t, os.RemoveAll(filepath.Join(rig.Home.Dir, ".codex")))
	rig.Config.Env = map[string]string{"CODEX_API_KEY": "sk-from-env", "OPENAI_BASE_URL": rig.Mock.URL + "/v1"}
	driverrig.Write(t, filepath.Join(rig.Home.Dir, ".agents/skills/mine/SKILL.md"),
		"---\nname: mine\ndescription: d\n---\nSKILL-BODY")

	for _, step := range []struct {
		model  string
		think  turn.Think
		effort string
	}{{"gpt-6-luna", turn.ThinkMax, "max"}, {"gpt-6-luna", turn.ThinkOff, "low"}, {"gpt-6-luna", "", "medium"}} {
		rig.Setup.Model, rig.Setup.Think = step.model, step.think
		rig.Say("use $mine").Answer(t)
		request := rig.LastRequest()
		if request.Key != "sk-from-env" || request.Effort != step.effort || request.Mentions("SKILL-BODY") {
			t.Errorf("%+v: sent key %q, effort %q, the skill: %t", step, request.Key, request.Effort,
				request.Mentions("SKILL-BODY"))
		}
	}
	if _, err := os.Stat(filepath.Join(rig.Home.Dir, ".codex")); err == nil {
		t.Error("something was written to the user's home")
	}

	rig.Setup.MCP = []backends.MCPServer{rig.ServeMCP(backends.BridgeName)}
	rig.Say("script"+mockapi.Tool("exec", "text(await tools.mcp__openclaw__ping({}))")).
		Expect(t, "[mcp__openclaw__ping completed]")
	rig.Say("script"+mockapi.Tool("exec", `text(await tools.exec_command({cmd: "ls"}))`)).Expect(t, "[exec denied]")
	rig.Say("script"+mockapi.Tool("exec", `text(await tools.apply_patch("*** Begin Patch\n*** Add File: a\n+a\n`+
		`*** End Patch"))`)).Expect(t, "[exec denied]")

	rig.Setup.Model, rig.Setup.Think = "gpt-5.5", turn.ThinkMax
	rig.Say("another model").Answer(t)
	if request := rig.LastRequest(); request.Model != "gpt-5.5" || request.Effort != "xhigh" {
		t.Errorf("sent model %q with effort %q", request.Model, request.Effort)
	}
	before := len(rig.Mock.Requests())
	rig.Say("fail"+mockapi.Fail(mockapi.ServerError)).Failure(t, turn.ClassServerError, "")
	if tries := len(rig.Mock.Requests()) - before; tries > 2 {
		t.Errorf("the built-in provider tried %d times", tries)
	}
}

func jwt(claims string) string {
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".c2ln"
}

func chatGPTToken(expiry time.Time) string {
	const account = `{"chatgpt_account_id": "team", "chatgpt_user_id": "first"}`
	return jwt(fmt.Sprintf(`{"sub": "first", "exp": %d, "https://api.openai.com/auth": %s}`, expiry.Unix(), account))
}

func chatGPTLogin(token string) string {
	return fmt.Sprintf(`{"auth_mode": "chatgpt", "last_refresh": "2020-01-01T00:00:00Z",
		"tokens": {"id_token": %q, "access_token": %[1]q,
		"refresh_token": "old-refresh", "account_id": "team"}}`, token)
}

// expireLogin gives the rig's home a ChatGPT login that needs a refresh, and returns the token that one brings.
func expireLogin(t *testing.T, rig *driverrig.Rig) (fresh string) {
	fresh = chatGPTToken(time.Now().Add(24 * time.Hour))
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/token" {
			http.NotFound(w, r)
			return
		}
		fmt.Fprintf(w, `{"id_token": %q, "access_token": %[1]q, "refresh_token": "new-refresh"}`, fresh)
	}))
	t.Cleanup(issuer.Close)
	rig.Config.Env = map[string]string{"CODEX_REFRESH_TOKEN_URL_OVERRIDE": issuer.URL + "/token"}
	settings := filepath.Join(rig.Home.Dir, ".codex/config.toml")
	driverrig.Write(t, settings, fmt.Sprintf("chatgpt_base_url = %q\n%s", issuer.URL, driverrig.Read(settings)))
	driverrig.Write(t, filepath.Join(rig.Home.Dir, ".codex", loginFile),
		chatGPTLogin(chatGPTToken(time.Now().Add(-time.Hour))))
	return fresh
}

func TestRefreshedTokenReachesTheUsersFile(t *testing.T) {
	rig := newRig(t)
	fresh := expireLogin(t, rig)
	host := backends.Host{Env: rig.Home.Env}
	before := cli.NewDriver(rig.Config).Login(host)

	rig.Say("hello").Answer(t)

	saved := driverrig.Read(filepath.Join(rig.Home.Dir, ".codex", loginFile))
	if rig.LastRequest().Key != fresh || !strings.Contains(saved, "new-refresh") {
		t.Errorf("sent %q, and the user's file holds %s", rig.LastRequest().Key, saved)
	}
	if after := cli.NewDriver(rig.Config).Login(host); after != before || after.Identity == "" {
		t.Errorf("the login went from %+v to %+v", before, after)
	}
}

// The lender reads whichever store the user's home names, so a file can stand in for the keyring.
func TestBorrowedLoginIsRefreshedInTheUsersHome(t *testing.T) {
	rig := newRig(t)
	fresh := expireLogin(t, rig)
	rig.Config.Env["CODEX_API_KEY"] = "replaced-by-the-borrowed-login"
	var s *session
	observed := cli
	observed.NewSession = func(plan plan) clidriver.Session {
		s = newSession(plan).(*session)
		return s
	}
	launch := backends.Launch{Host: rig.Host, Dir: t.TempDir(), Setup: rig.Setup}
	started, err := observed.NewDriver(rig.Config).Start(t.Context(), launch)
	driverrig.Must(t, err)
	defer started.Close()
	s.login = login{inKeyring: true}
	s.thread = ""
	driverrig.Must(t, s.logIn(t.Context()))
	driverrig.Write(t, filepath.Join(s.plan.User.home, loginFile),
		chatGPTLogin(chatGPTToken(time.Now().Add(time.Hour))))

	driverrig.Replay(t, func(stream *backends.Stream) (backends.Result, error) {
		return s.Run(t.Context(), backends.Prompt{Text: "hello" + mockapi.Fail(mockapi.Auth) + mockapi.Once}, stream)
	}).Answer(t)

	saved := driverrig.Read(filepath.Join(s.plan.User.home, loginFile))
	if rig.LastRequest().Key != fresh || !strings.Contains(saved, "new-refresh") {
		t.Errorf("sent %q, and the user's store holds %s", rig.LastRequest().Key, saved)
	}
	if driverrig.Read(filepath.Join(s.plan.Home.Dir, loginFile)) != "" || !strings.Contains(s.plan.Path, "/vendor/") {
		t.Errorf("the login was copied, or %s is not the native binary", s.plan.Path)
	}
}

func TestPoliciesWithToolsKeepSecretsAndSettingsOut(t *testing.T) {
	rig := newRig(t)
	markers, err := rig.Home.Plant(realcli.Codex, rig.Setup.Workspace)
	driverrig.Must(t, err)
	driverrig.Write(t, filepath.Join(rig.Setup.Workspace, ".agents/skills/ours/SKILL.md"),
		"---\nname: ours\ndescription: d\n---\nPLANTED-skill")
	rig.Config.Env = map[string]string{"CODEX_API_KEY": "sk-from-env"}
	rig.Setup.Env = []string{"SKILL_API_KEY=for-the-skill"}
	outside := filepath.Join(t.TempDir(), "outside")

	rig.Setup.Policy = backends.PolicyWorkspace
	rig.Say("use $ours"+shellWrite("inside")).Expect(t, "[shell started!][shell completed!]")
	rig.Say("escape" + shellWrite(outside)).Answer(t)
	if driverrig.Read(filepath.Join(rig.Setup.Workspace, "inside")) == "" || driverrig.Read(outside) != "" {
		t.Error("the workspace policy must write inside, and only there")
	}

	rig.Setup.Policy = backends.PolicyFull
	env := rig.Say("look" + shellWrite(outside) + mockapi.Tool("exec_command", `{"cmd": "env"}`)).Answer(t)
	if driverrig.Read(outside) == "" || !strings.Contains(env, "for-the-skill") ||
		strings.Contains(env, "sk-from-env") || strings.Contains(env, rig.Token) {
		t.Errorf("under the full policy the shell said %s", env)
	}
	if leaks := markers.Leaks(rig.Mock.Requests()); leaks != nil {
		t.Error(leaks)
	}
}

func TestMCPServersRunInTheWorkspaceAndAreNamedWhenTheyFail(t *testing.T) {
	rig := newRig(t)
	rig.Setup.MCP = []backends.MCPServer{driverrig.LocalMCP("a$HOME")}
	run := rig.Say("call" + mockapi.Tool("mcp__local/where", "{}"))
	run.Expect(t, "[mcp__local__where completed!]")
	run.Expect(t, filepath.Base(rig.Setup.Workspace)+" a$HOME")
	if strings.Contains(string(rig.Journal), rig.Token) {
		t.Error("the session's file holds the bridge token")
	}

	rig.Setup.MCP = append(rig.Setup.MCP, rig.ServeMCP("locked"),
		backends.MCPServer{Name: "old", URL: rig.Mock.URL, SSE: true})
	run = rig.Say("again" + mockapi.Tool("mcp__local/where", "{}"))
	for _, step := range []string{"[mcp:locked failed]", "[mcp:old failed]", "[mcp__local__where completed!]"} {
		run.Expect(t, step)
	}
	if len(rig.LastRequest().UserTexts) != 2 {
		t.Error("a server's failure cost the session")
	}
}

func TestCompactionSurvivesAMove(t *testing.T) {
	rig := newRig(t)
	rig.Say("first").Answer(t)
	if run := rig.Ask(backends.Prompt{Compact: true}); run.Err != nil || run.Usage != mockapi.Usage {
		t.Errorf("compaction gave %+v, %v", run.Outcome, run.Err)
	}
	rig.Move()
	run := rig.Say("second")
	if run.Usage != mockapi.Usage || len(rig.LastRequest().AssistantTexts) != 0 ||
		rig.LastRequest().Count("first") == 0 {
		t.Errorf("after compaction: %+v, %v; the model got %s", run.Outcome, run.Err, rig.LastRequest().Body)
	}
}

func TestExplicitArgsAloneRunCodexExec(t *testing.T) {
	rig := newRig(t)
	rig.Config.Args = []string{"exec", "--json", "--color", "never", "--sandbox", "workspace-write",
		"--skip-git-repo-check"}
	rig.Say("review").Answer(t)
	rig.Setup.System, rig.Setup.Think = "Be loud.", turn.ThinkHigh
	text := rig.Say("-x").Answer(t)
	request := rig.LastRequest()
	if text != mockapi.Echo("-x", 2) || request.Effort != "high" || !strings.Contains(request.System, "Be loud.") {
		t.Errorf("answered %q to effort %q and system %.80q", text, request.Effort, request.System)
	}
}
