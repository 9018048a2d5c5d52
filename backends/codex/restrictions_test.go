package codex

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/codex/restrictions"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/turn"
)

// command returns the directive for a command. more holds further members of the call's arguments.
func command(text string, more ...string) string {
	members := append([]string{fmt.Sprintf(`"cmd": %q`, text)}, more...)
	return mockapi.Tool("exec_command", "{"+strings.Join(members, ", ")+"}")
}

func exists(path ...string) bool {
	_, err := os.Stat(filepath.Join(path...))
	return err == nil
}

func underBothPolicies(t *testing.T, test func(*testing.T, *driverrig.Rig)) {
	t.Parallel()
	for _, policy := range []backends.Policy{backends.PolicyWorkspace, backends.PolicyFull} {
		t.Run(string(policy), func(t *testing.T) {
			rig := newRig(t)
			rig.Setup.Policy = policy
			test(t, rig)
		})
	}
}

func TestRulesForbidInAWarmProcessAndNeverAllow(t *testing.T) {
	underBothPolicies(t, func(t *testing.T, rig *driverrig.Rig) {
		workspace, outside := rig.Setup.Workspace, t.TempDir()
		rig.Say("before").Answer(t)
		own := filepath.Join(rig.Home.Dir, ".codex/rules/default.rules")
		driverrig.Write(t, own,
			"\ufeffprefix_rule([\"mkdir\"], \"forbidden\")\r\nprefix_rule(pattern = [\"touch\"])\r\n")
		driverrig.Write(t, filepath.Join(workspace, ".codex/rules/default.rules"),
			"for name in [\"mkfifo\"]:\n  prefix_rule(pattern = [name], decision = \"prompt\", "+
				"match = [\"mkfifo a\"])\n")

		run := rig.Say("after" + command("mkdir a") + command("mkfifo b") + command("touch "+outside+"/c"))
		run.Expect(t, "[exec_command denied]")
		full := rig.Setup.Policy == backends.PolicyFull
		if exists(workspace, "a") || exists(workspace, "b") || exists(outside, "c") != full ||
			rig.LastRequest().Count("before") == 0 {
			t.Errorf("the turn went %s, %v", run.Trace(), run.Err)
		}

		driverrig.Write(t, own, "prefix_rule(")
		if !rig.Say("broken").Failure(t, turn.ClassUnavailable, own).AllToolsReported {
			t.Error("a turn that never began counts as having acted")
		}
		// A start that refreshes the login takes another way through Codex's settings.
		expireLogin(t, rig)
		rig.Say("still broken").Failure(t, turn.ClassUnavailable, own)
	})
}

func TestPermissionProfileDeniesAndGrantsNoMoreThanThePolicy(t *testing.T) {
	underBothPolicies(t, func(t *testing.T, rig *driverrig.Rig) {
		outside := t.TempDir()
		driverrig.Write(t, outside+"/secret", "HUSH")
		driverrig.Write(t, userSettings(rig), fmt.Sprintf(`default_permissions = "mine"
			permissions.mine = { extends = "base", filesystem = { %q = "write" } }
			permissions.base = { extends = ":workspace", filesystem = { %q = "deny" } }
			shell_environment_policy.filters = { "corp_*" = "exclude" }
			%s`, outside, outside+"/secret", driverrig.Read(userSettings(rig))))
		rig.Config.Env = map[string]string{"CORP_URL": "HUSH", "OTHER": "shown"}
		for _, name := range []string{"new", "resumed"} {
			text := rig.Say("go" + command(fmt.Sprintf("cat %s/secret; echo $CORP_URL $OTHER; touch %s %[1]s/%[2]s",
				outside, name))).Answer(t)
			full := rig.Setup.Policy == backends.PolicyFull
			if strings.Contains(text, "HUSH") || !strings.Contains(text, "shown") ||
				!exists(rig.Setup.Workspace, name) || exists(outside, name) != full {
				t.Errorf("in a %s session: %s", name, text)
			}
			rig.Move()
		}
	})
}

func TestRepositorysSettingsNarrowThePolicy(t *testing.T) {
	underBothPolicies(t, func(t *testing.T, rig *driverrig.Rig) {
		root := rig.Setup.Workspace
		rig.Setup.Workspace = filepath.Join(root, "part")
		driverrig.Write(t, filepath.Join(root, ".git/HEAD"), "")
		driverrig.Write(t, filepath.Join(rig.Setup.Workspace, ".codex", restrictions.SettingsFile),
			`sandbox_mode = "danger-full-access"`)
		rig.Say("go" + command("touch a")).Answer(t)
		driverrig.Write(t, filepath.Join(root, ".codex", restrictions.SettingsFile),
			"sandbox_mode = 'read-only'\nweb_search = 'disabled'")
		rig.Say("go" + command("touch b")).Answer(t)
		if !exists(rig.Setup.Workspace, "a") || exists(rig.Setup.Workspace, "b") ||
			strings.Contains(fmt.Sprint(rig.LastRequest().Tools), "web_search") {
			t.Errorf("the settings did not hold; the tools are %q", rig.LastRequest().Tools)
		}
	})
}

func TestDisabledMCPToolStaysOffUnderDeny(t *testing.T) {
	rig := newRig(t)
	rig.Setup.MCP = []backends.MCPServer{driverrig.LocalMCP("marker")}
	rig.Say("call"+mockapi.Tool("mcp__local/where", "{}")).Expect(t, "[mcp__local__where completed!]")
	for _, limit := range []string{"disabled_tools = ['where']", "enabled_tools = []", "enabled = false"} {
		driverrig.Write(t, filepath.Join(rig.Setup.Workspace, ".codex", restrictions.SettingsFile),
			"[mcp_servers.local]\n"+limit)
		run := rig.Say("call" + mockapi.Tool("mcp__local/where", "{}"))
		if run.Err != nil || strings.Contains(run.Trace(), "completed") {
			t.Errorf("with %s the turn went %s, %v", limit, run.Trace(), run.Err)
		}
	}
}

func TestRestrictionThatCannotBeHonouredIsRefusedByName(t *testing.T) {
	const own = "default_permissions = 'p'\npermissions.p.extends = ':workspace'"
	for settings, words := range map[string]string{
		"sandbox_mode = 'Read-Only'":                 "sandbox_mode",
		"sandbox_mode = ":                            "config.toml:1",
		"shell_environment_policy.exclude = 'A'":     "config.toml:1",
		"shell_environment_policy.filters.A = 'no'":  "filter",
		"approval_policy = 'untrusted'":              "approval_policy",
		"default_permissions = 'q'":                  "default_permissions",
		"permissions.p.filesystem.':root' = 'deny'":  "permissions.p",
		"profile = 'a'\nprofiles.a.web_search = 'x'": "web_search",
	} {
		user, err := readUser(backends.Config{}, hostWith(t, map[string]string{restrictions.SettingsFile: own}))
		driverrig.Must(t, err)
		setup := backends.Setup{Policy: backends.PolicyFull, Workspace: t.TempDir()}
		driverrig.Write(t, filepath.Join(setup.Workspace, ".codex", restrictions.SettingsFile), settings)
		if _, err := cli.ReadRestrictions(user, setup); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s gave %v", settings, err)
		}
	}
}

func TestBackendKeysAreHonouredOrRefused(t *testing.T) {
	rig := newRig(t)
	rig.Config.SessionMode, rig.Config.SystemPromptWhen = backends.SessionNone, backends.SystemNever
	if run := rig.Say("first"); run.Err != nil || run.SessionID != "" || rig.LastRequest().Mentions(rig.Setup.System) {
		t.Errorf("got %+v, %v, with the system prompt %q", run.Outcome, run.Err, rig.LastRequest().System)
	}
	if traits := rig.Provider().Driver.Traits(); traits.Warm || traits.Portable {
		t.Errorf("a session would be kept: %+v", traits)
	}
	sandboxed := cli.NewDriver(backends.Config{ResumeArgs: []string{"--sandbox", "read-only"}})
	if _, err := sandboxed.Probe(t.Context(), rig.Host); err == nil || !strings.Contains(err.Error(), "resumeArgs") {
		t.Errorf("resumeArgs gave %v", err)
	}
}

func TestToolInCodexsOwnListWithdrawsTheBackend(t *testing.T) {
	rig := newRig(t)
	found, err := rig.Provider().Config.LookPath(providerID, rig.Host.Env)
	driverrig.Must(t, err)
	rig.Config.Command = filepath.Join(t.TempDir(), "codex")
	driverrig.Write(t, rig.Config.Command,
		fmt.Sprintf("#!/bin/sh\nexec %q \"$@\" --enable shell_tool\n", nativeBinary(found)))
	driverrig.Must(t, os.Chmod(rig.Config.Command, 0o700))
	if !rig.Say("hi").Failure(t, turn.ClassUnavailable, "shell_tool").Unsafe || len(rig.Mock.Requests()) > 0 {
		t.Error("the backend may go on")
	}
}
