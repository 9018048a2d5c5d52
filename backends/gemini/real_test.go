package gemini

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/gemini/restrictions"
	"github.com/turnpike/turnpike/backends/registry"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/turn"
)

func newRig(t *testing.T) *driverrig.Rig {
	t.Parallel()
	return driverrig.New(t, realcli.Gemini, Backend())
}

func writeFile(path string) string {
	return mockapi.Tool("write_file", fmt.Sprintf(`{"file_path": %q, "content": "written"}`, path))
}

func TestKeyAloneIsEnoughAndReloadingKeepsEveryMessageAndAddsNone(t *testing.T) {
	rig := newRig(t)
	driverrig.Must(t, os.RemoveAll(filepath.Join(rig.Home.Dir, restrictions.Folder)))
	rig.Config.Env["GEMINI_API_KEY"] = "key-from-env"
	texts := []string{"/init", "$about", " ?help", "<session_context>mine", "\u00a0/memory show"}
	for _, text := range texts {
		rig.Say(text + mockapi.Long(500)).Answer(t)
	}
	size := len(rig.Journal)

	rig.Setup.System, rig.Setup.Model = "Be loud.", "gemini-3.8-flash"
	run := rig.Say("last")

	request := rig.LastRequest()
	run.Answer(t)
	if !run.Warm || request.System != "Be loud." || request.Model != "gemini-3.8-flash" ||
		request.Key != "key-from-env" {
		t.Errorf("warm: %t, with system %q, model %q and key %q", run.Warm, request.System, request.Model, request.Key)
	}
	if len(request.AssistantTexts) != len(texts) || !request.Mentions("/init") || !request.Mentions("?help") ||
		!request.Mentions("mine") {
		t.Errorf("the model got %q", request.UserTexts)
	}
	if gained := rig.Journal[size:]; len(gained) > 1000 {
		t.Errorf("a short turn appended %s", gained)
	}
}

func TestPoliciesWithToolsKeepSecretsAndSettingsOut(t *testing.T) {
	rig := newRig(t)
	markers, err := rig.Home.Plant(realcli.Gemini, rig.Setup.Workspace)
	driverrig.Must(t, err)
	rig.Setup.Env = []string{"SKILL_API_KEY=for the $skill", "GEMINI_API_KEY=the-skills-own"}
	outside := filepath.Join(t.TempDir(), "outside")
	shell := mockapi.Tool("run_shell_command", fmt.Sprintf(`{"command": "echo $(pwd) > %s; env"}`, outside))

	rig.Setup.Policy = backends.PolicyWorkspace
	rig.Say("write"+writeFile("inside")).Expect(t, "[write_file started!][write_file completed!]")
	rig.Say("read"+mockapi.Tool("read_file", `{"file_path": "inside"}`)).
		Expect(t, "[read_file started][read_file completed]")
	rig.Say("escape"+writeFile(outside)).Expect(t, "[write_file denied]")
	rig.Say("run"+shell).Expect(t, "[run_shell_command denied]")
	for _, tool := range rig.LastRequest().Tools {
		if !slices.Contains((&restrictions.Set{}).ListedTools(backends.PolicyWorkspace), tool) {
			t.Errorf("the workspace policy offers %s", tool)
		}
	}
	if driverrig.Read(filepath.Join(rig.Setup.Workspace, "inside")) == "" || driverrig.Read(outside) != "" {
		t.Error("the workspace policy must write inside, and only there")
	}

	// With an MCP server, Gemini has to trust the workspace.
	rig.Setup.Policy, rig.Setup.MCP = backends.PolicyFull, []backends.MCPServer{rig.ServeMCP(backends.BridgeName)}
	env := rig.Say("run" + shell).Answer(t)
	if !strings.Contains(env, `\nSKILL_API_KEY=for the $skill`) || strings.Contains(env, driverrig.Key) ||
		strings.Contains(env, rig.Token) {
		t.Errorf("under the full policy the shell said %s", env)
	}
	if strings.Contains(env, "NODE_OPTIONS") {
		t.Error("the shell's Node programs would load our script")
	}
	if key := rig.LastRequest().Key; key != driverrig.Key {
		t.Errorf("Gemini logged in with %q", key)
	}
	if folder := driverrig.Read(outside); !strings.HasSuffix(folder, rig.Setup.Workspace+"\n") {
		t.Errorf("the shell ran in %q", folder)
	}
	if leaks := markers.Leaks(rig.Mock.Requests()); leaks != nil {
		t.Error(leaks)
	}
}

func TestMCPServersRunInTheWorkspaceAndAreNamedWhenTheyFail(t *testing.T) {
	rig := newRig(t)
	remote := rig.ServeMCP("far_away")
	remote.Headers = map[string]string{"Authorization": "Bearer b$HOME"}
	rig.Setup.MCP = []backends.MCPServer{remote, driverrig.LocalMCP("a$HOME")}
	run := rig.Say("call" + mockapi.Tool("mcp_local_where", "{}") + mockapi.Tool("mcp_far_away_ping", "{}"))
	run.Expect(t, "[mcp_local_where completed!]")
	run.Expect(t, filepath.Base(rig.Setup.Workspace)+" a$HOME")
	run.Expect(t, "pong Bearer b$HOME")

	rig.Setup.MCP = []backends.MCPServer{rig.ServeMCP("locked")}
	rig.Say("again").Expect(t, "[mcp:locked failed]")
}

func TestUnusableGoogleLoginFailsInsteadOfAsking(t *testing.T) {
	rig := newRig(t)
	driverrig.Write(t, filepath.Join(rig.Home.Dir, restrictions.Folder, "settings.json"),
		`{"security": {"auth": {"selectedType": "oauth-personal"}}}`)
	driverrig.Write(t, filepath.Join(rig.Home.Dir, restrictions.Folder, oauthFile), `{}`)
	rig.Say("hello").Failure(t, turn.ClassAuth, "sign in")
}

func TestExplicitArgsAloneAreCompleted(t *testing.T) {
	provider, err := registry.Resolve(Backend(), backends.Config{Args: []string{"-o=stream-json"}})
	driverrig.Must(t, err)
	got := provider.Config
	if provider.Driver.Traits().Confined || got.JSONLDialect != backends.DialectGemini ||
		got.ResumeOutput != backends.OutputJSONL ||
		got.Input != backends.InputStdin || strings.Join(got.ResumeArgs,
		" ") != "--resume {sessionId} -o=stream-json" || got.Env[trustVariable] != "true" {
		t.Errorf("got %+v", got)
	}
}
