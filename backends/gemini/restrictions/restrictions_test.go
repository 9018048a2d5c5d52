package restrictions

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
)

func TestWhatCannotBeReadOrAppliedIsRefusedByName(t *testing.T) {
	const denyAll = "[[rule]]\ntoolName = '*'\ndecision = 'deny'\n"
	for _, c := range []struct {
		file, text, words string
		// harmless is a policy under which the restriction has nothing to restrict. Without tools, none has.
		harmless backends.Policy
	}{
		{SettingsFile, `{"security": {"disableYoloMode": true}}`, "disableYoloMode", backends.PolicyWorkspace},
		{SettingsFile, `{"tools": {"sandbox": {"enabled": true}}}`, "tools.sandbox", backends.PolicyWorkspace},
		{SettingsFile, `{"sandbox": "docker"}`, "tools.sandbox", backends.PolicyWorkspace},
		{SettingsFile, `{"hooks": {"BeforeTool": [{"matcher": "*"}]}}`, "hooks.BeforeTool", backends.PolicyDeny},
		{".env", "GEMINI_SANDBOX=docker\r\n", "GEMINI_SANDBOX", backends.PolicyWorkspace},
		{"trustedFolders.json", `{"/": "DO_NOT_TRUST"}`, "DO_NOT_TRUST", backends.PolicyDeny},
		{SettingsFile, `{"tools": {"exclude": "replace"}}`, "correct the file", ""},
		{"../system.json", `{"tools"`, "system.json", ""},
		{"policies/a.toml", "[[rule]", "a.toml", ""},
		{"policies/a.toml", "[[rules]]\ntoolName = '*'", `"rules"`, ""},
		{"policies/a.toml", "[[rule]]\ndecision = 'deny'", "toolName", ""},
		{"policies/a.toml", "[[rule]]\ntoolName = '*'\ndecision = 'block'", "block", ""},
		{"policies/a.toml", denyAll + "argsPattern = '(a+)+'", "nested", ""},
		{"extensions/e/policies/a.toml", denyAll + "commandRegex = '(?!a)'", "RE2", ""},
	} {
		dir := filepath.Join(t.TempDir(), Folder)
		check.Write(t, dir, c.file, c.text)
		env := []string{"GEMINI_CLI_SYSTEM_SETTINGS_PATH=" + filepath.Join(dir, "../system.json")}
		setup := backends.Setup{Policy: backends.PolicyFull, Workspace: t.TempDir()}
		if _, err := Read(dir, env, setup); err == nil || !strings.Contains(err.Error(), c.words) {
			t.Errorf("%s gave %v", c.text, err)
		}
		setup.Policy = cmp.Or(c.harmless, backends.PolicyDeny)
		if _, err := Read(dir, env, setup); err != nil {
			t.Errorf("%s under %q gave %v", c.text, c.harmless, err)
		}
	}
}

func TestHookIsRefusedOnlyIfItCanMatchAnOfferedTool(t *testing.T) {
	for _, c := range []struct {
		matcher, server string
		policy          backends.Policy
		refused         bool
	}{
		{"mcp_github_.*", "", backends.PolicyWorkspace, false},
		{"mcp_github_.*", "local", backends.PolicyFull, false},
		{"mcp_github_.*", "github", backends.PolicyDeny, true},
		{ShellTool, "local", backends.PolicyWorkspace, false},
		{ShellTool, "", backends.PolicyFull, true},
		{"write_.*", "", backends.PolicyWorkspace, true},
		{"delete", "local", backends.PolicyDeny, true},
		{"*", "local", backends.PolicyDeny, true},
	} {
		settings := fmt.Sprintf(`{"hooks": {"BeforeTool": [{"matcher": %q}]}}`, c.matcher)
		dir := t.TempDir()
		check.Write(t, dir, SettingsFile, settings)
		setup := backends.Setup{Policy: c.policy, Workspace: t.TempDir()}
		if c.server != "" {
			setup.MCP = []backends.MCPServer{{Name: c.server}}
		}
		if _, err := Read(dir, nil, setup); (err != nil) != c.refused {
			t.Errorf("%+v gave %v", c, err)
		}
	}
}

func FuzzAUsersPolicyNeverTurnsOnAToolThatOursHasOff(f *testing.F) {
	f.Add("[[rule]]\ntoolName = ['*', 'ShellTool', 'mcp_a_b']\ndecision = 'allow'\npriority = 999")
	f.Add("[[rule]]\ntoolName = '*'\nmcpName = 'a'\ndecision = 'ask_user'\ntoolAnnotations = {readOnlyHint = false}")
	f.Fuzz(func(t *testing.T, text string) {
		written, err := parsePolicy([]byte(text), backends.PolicyDeny)
		if err != nil {
			return
		}
		file, err := (&Set{ranked: written}).PolicyFile(backends.PolicyDeny)
		check.Must(t, err)
		rules, err := parsePolicy(file, backends.PolicyDeny)
		check.Must(t, err)
		isOwn := func(tool string) bool { return !strings.HasPrefix(tool, mcpPrefix) }
		for _, rule := range rules {
			if rule.Decision != deny && rule.Server == "" && slices.ContainsFunc(rule.Tools, isOwn) {
				t.Errorf("got %s", file)
			}
		}
	})
}
