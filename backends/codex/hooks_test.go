package codex

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/codex/restrictions"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/turn"
)

func hookJSON(event, matcher, command string) string {
	return fmt.Sprintf(`%q: [{"matcher": %q, "hooks": [{"type": "command", "command": %q, "timeout": 60}]}]`,
		event, matcher, command)
}

// trustHooks does what /hooks does in the user's own Codex.
func trustHooks(t *testing.T, rig *driverrig.Rig) {
	path, err := rig.Provider().Config.LookPath(providerID, rig.Host.Env)
	driverrig.Must(t, err)
	spec := process.Spec{Path: path, Args: []string{"app-server"}, Env: rig.Host.Env, Dir: rig.Home.Dir}
	conn, err := startServer(t.Context(), rig.Host, spec)
	driverrig.Must(t, err)
	defer conn.Child().Stop()
	var list struct {
		Data []struct {
			Hooks []struct{ Key, CurrentHash string }
		}
	}
	driverrig.Must(t, conn.Call(t.Context(), "hooks/list", table{"cwds": []string{t.TempDir()}}, &list, jsonrpc.Ignore))
	settings := driverrig.Read(userSettings(rig))
	for _, hook := range list.Data[0].Hooks {
		settings += fmt.Sprintf("\n[hooks.state.%q]\ntrusted_hash = %q\n", hook.Key, hook.CurrentHash)
	}
	driverrig.Write(t, userSettings(rig), settings)
}

func TestUsersTrustedHookBlocksAndNoOtherRuns(t *testing.T) {
	underBothPolicies(t, func(t *testing.T, rig *driverrig.Rig) {
		workspace, trace := rig.Setup.Workspace, filepath.Join(t.TempDir(), "trace")
		block := func(word string) string { return "if grep -q " + word + "; then echo no >&2; exit 2; fi" }
		others := hookJSON("SessionStart", "", "touch "+trace) + "," + hookJSON("PostToolUse", "", "touch "+trace)
		driverrig.Write(t, filepath.Join(rig.Home.Dir, ".codex", "hooks.json"),
			`{"hooks": {`+others+","+hookJSON("PreToolUse", "Bash|mcp__local__where",
				block("-e by-json -e where"))+`}}`)
		driverrig.Write(t, filepath.Join(workspace, ".codex", "hooks.json"), `{"hooks": {`+others+`}}`)
		driverrig.Write(t, userSettings(rig), driverrig.Read(userSettings(rig))+fmt.Sprintf(`
			[[hooks.PreToolUse]]
			matcher = "mcp__absent__.*"
			hooks = [{ type = "command", command = "false" }]
			[[hooks.PreToolUse]]
			hooks = [{ type = "command", command = %q }]`, block("by-toml")))
		rig.Say("early").Failure(t, turn.ClassUnavailable, "not trusted")

		trustHooks(t, rig)
		run := rig.Say("go" + command("touch by-json") + command("touch by-toml") + command("touch free"))
		run.Expect(t, "[exec_command denied]")
		if exists(workspace, "by-json") || exists(workspace, "by-toml") || !exists(workspace, "free") || exists(trace) {
			t.Errorf("the turn went %s, %v", run.Trace(), run.Err)
		}

		rig.Setup.Policy, rig.Setup.MCP = backends.PolicyDeny, []backends.MCPServer{driverrig.LocalMCP("marker")}
		rig.Say("call"+mockapi.Tool("mcp__local/where", "{}")).Expect(t, "where denied]")
	})
}

func TestWorkspacesHookAndDistrustAreRefusedByName(t *testing.T) {
	root := t.TempDir()
	link := filepath.Join(t.TempDir(), "link")
	driverrig.Must(t, os.Symlink(root, link))
	driverrig.Write(t, filepath.Join(root, ".git/HEAD"), "")
	trust := func(dir, level string) string { return fmt.Sprintf("projects.%q.trust_level = %q\n", dir, level) }
	hooks := func(event, matcher string) string { return `{"hooks": {` + hookJSON(event, matcher, "x") + `}}` }
	for _, c := range []struct{ users, file, text, refusal string }{
		{file: "hooks.json", text: hooks("PreToolUse", "^Bash$"), refusal: "hooks.PreToolUse"},
		{file: "hooks.json", text: hooks("PermissionRequest", "Edit"), refusal: "hooks.PermissionRequest"},
		{file: "hooks.json", text: hooks("PreToolUse", "mcp__other__.*")},
		{file: "hooks.json", text: hooks("PreToolUse", ""), users: "features.hooks = false"},
		{file: "hooks.json", text: "{", refusal: "hooks.json"},
		{
			file: restrictions.SettingsFile, text: "[[hooks.PreToolUse]]\nhooks = [{ command = 'x' }]",
			refusal: "hooks.PreToolUse",
		},
		{users: trust(root+"/part/", "untrusted"), refusal: "trust_level"},
		{users: trust(link, "untrusted"), refusal: "trust_level"},
		{
			users: trust(root, "untrusted"), file: restrictions.SettingsFile, text: trust(root+"/part", "trusted"),
			refusal: "trust",
		},
		{users: trust(root, "untrusted") + trust(root+"/part", "trusted")},
		{users: trust(root+"/other", "untrusted")},
	} {
		setup := backends.Setup{Policy: backends.PolicyWorkspace, Workspace: filepath.Join(root, "part")}
		driverrig.Must(t, os.RemoveAll(setup.Workspace))
		driverrig.Write(t, filepath.Join(setup.Workspace, ".codex", cmp.Or(c.file, "unread")), c.text)
		user, err := readUser(backends.Config{}, hostWith(t, map[string]string{restrictions.SettingsFile: c.users}))
		driverrig.Must(t, err)
		_, err = cli.ReadRestrictions(user, setup)
		if (err != nil) != (c.refusal != "") || !strings.Contains(fmt.Sprint(err), c.refusal) {
			t.Errorf("%+v gave %v", c, err)
		}
		setup.Policy = backends.PolicyDeny
		if _, err := cli.ReadRestrictions(user, setup); err != nil {
			t.Errorf("without tools, %+v gave %v", c, err)
		}
	}
}
