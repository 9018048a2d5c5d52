package restrictions

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
)

func TestOnlyACommandThatNoRuleMayForbidIsPutToAPerson(t *testing.T) {
	setup := backends.Setup{Policy: backends.PolicyWorkspace, Ask: backends.AskCommands, Workspace: t.TempDir()}
	const rule = "[[rule]]\ntoolName = 'run_shell_command'\ndecision = 'deny'\n"
	for _, c := range []struct{ file, text, asked, forbidden string }{
		{SettingsFile, `{"tools": {"allowed": ["ShellTool(make)"]}}`, "make test", "makeover"},
		{SettingsFile, `{"tools": {"allowed": ["ShellTool(make)"]}}`, "make", "make; ls"},
		{SettingsFile, `{"tools": {"exclude": ["ShellTool(git push)"]}}`, "git log | wc", "env git push"},
		{"policies/a.toml", rule + "commandRegex = 'rm -r'", "rm x", "sudo rm -r x"},
		{"policies/a.toml", rule + "argsPattern = 'secret'", "cat x", "cat sec''ret"},
	} {
		dir := t.TempDir()
		check.Write(t, dir, c.file, c.text)
		set, err := Read(dir, nil, setup)
		if err != nil || set.Forbids(ShellTool, c.asked) || !set.Forbids(ShellTool, c.forbidden) {
			t.Errorf("wrong about %+v: %v", c, err)
		}
	}
}

func TestWhatWouldGetAroundAQuestionIsRefused(t *testing.T) {
	setup := backends.Setup{Policy: backends.PolicyWorkspace, Ask: backends.AskCommands, Workspace: t.TempDir()}
	admin := check.Write(t, t.TempDir(), "admin.toml", "[[rule]]\ntoolName = '*'\ndecision = 'allow'")
	for words, settings := range map[string]string{
		"unasked": `{"adminPolicyPaths": ["` + filepath.Dir(admin) + `"]}`, "sandbox": `{"tools": {"sandbox": true}}`,
	} {
		dir := t.TempDir()
		check.Write(t, dir, SettingsFile, settings)
		if _, err := Read(dir, nil, setup); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s gave %v", settings, err)
		}
	}
}
