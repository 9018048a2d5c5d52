package gemini

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/turn"
)

func run(command string) string {
	return mockapi.Tool(shellTool, fmt.Sprintf(`{"command": %q}`, command))
}

func TestRestrictionsHoldFromTheTurnAfterTheyAreWritten(t *testing.T) {
	rig := newRig(t)
	rig.Setup.Policy = backends.PolicyFull
	remote := rig.ServeMCP("off")
	remote.Headers = map[string]string{"Authorization": "Bearer b$HOME"}
	rig.Setup.MCP = []backends.MCPServer{driverrig.LocalMCP("x"), remote}
	inWorkspace := func(name string) string { return filepath.Join(rig.Setup.Workspace, name) }
	driverrig.Write(t, inWorkspace("secret"), "hidden words")
	rig.Say("first"+run("touch before")).Expect(t, "[run_shell_command completed!]")
	forbidden := []string{"write_file", "mcp_off_ping", "mcp_local_where"}
	expectOffered := func(want bool) {
		t.Helper()
		for _, tool := range forbidden {
			if offered := rig.LastRequest().Tools; slices.Contains(offered, tool) != want {
				t.Errorf("wrong about %s: the model was offered %q", tool, offered)
			}
		}
	}
	expectOffered(true)

	driverrig.Write(t, filepath.Join(rig.Home.Dir, homeFolder, "policies", "mine.toml"), "\ufeff"+`
		[[rule]]
		toolName = "run_shell_command"
		commandPrefix = ["touch", "tee"]
		decision = "ask_user"
		priority = 100
		[[rule]]
		toolName = "run_shell_command"
		commandPrefix = ["touch excepted", "mkdir"]
		decision = "allow"
		priority = 200`)
	driverrig.Write(t, inWorkspace(".gemini/settings.json"), `{ // the team's
		"tools": {"exclude": ["WriteFileTool", "run_shell_command(mkdir)"]}, "mcp": {"excluded": ["OFF"]},
		"mcpServers": {"local": {"excludeTools": ["where"]}}}`)
	driverrig.Write(t, inWorkspace(".geminiignore"), "secret\n")
	second := rig.Say("second" + run("touch excepted") + run("true && touch a") + run("echo x > b; touch c") +
		run("mkdir d") + writeFile("e") + mockapi.Tool("read_file", `{"file_path": "secret"}`) + run("echo x > free"))
	second.Answer(t)

	made, _ := filepath.Glob(inWorkspace("[a-z]*"))
	if want := []string{"before", "excepted", "free", "secret"}; !slices.EqualFunc(made, want, strings.HasSuffix) {
		t.Errorf("the workspace holds %q after %s", made, second.Trace())
	}
	expectOffered(false)
	request := rig.LastRequest()
	if !request.Mentions("first") || strings.Contains(string(request.Body), "hidden words") || second.SessionFile == "" {
		t.Errorf("the model got %s", request.Body)
	}

	driverrig.Write(t, inWorkspace(".gemini/settings.json"), `{"tools": {"core": ["glob", "ShellTool(ls)"]}}`)
	third := rig.Say("third" + run("ls") + run("touch excepted"))
	third.Expect(t, "[run_shell_command completed!]")
	third.Expect(t, "[run_shell_command denied]")
	if tools := rig.LastRequest().Tools; len(tools) != 2 {
		t.Errorf("tools.core left %q", tools)
	}

	driverrig.Write(t, inWorkspace(".gemini/settings.json"), `{"tools": `)
	if !rig.Say("fourth").Failure(t, turn.ClassUnavailable, "settings.json").AllToolsReported {
		t.Error("a turn that was never sent counts as having acted")
	}
}

func TestWhatCannotBeReadOrAppliedIsRefusedByName(t *testing.T) {
	const denyAll = "[[rule]]\ntoolName = '*'\ndecision = 'deny'\n"
	for _, c := range []struct {
		file, text, words string
		// harmless is a policy under which the restriction has nothing to restrict. Without tools, none has.
		harmless backends.Policy
	}{
		{settingsFile, `{"security": {"disableYoloMode": true}}`, "disableYoloMode", backends.PolicyWorkspace},
		{settingsFile, `{"tools": {"sandbox": {"enabled": true}}}`, "tools.sandbox", backends.PolicyWorkspace},
		{settingsFile, `{"sandbox": "docker"}`, "tools.sandbox", backends.PolicyWorkspace},
		{settingsFile, `{"hooks": {"BeforeTool": [{"matcher": "*"}]}}`, "hooks.BeforeTool", backends.PolicyDeny},
		{".env", "GEMINI_SANDBOX=docker\r\n", "GEMINI_SANDBOX", backends.PolicyWorkspace},
		{"trustedFolders.json", `{"/": "DO_NOT_TRUST"}`, "DO_NOT_TRUST", backends.PolicyDeny},
		{settingsFile, `{"tools": {"exclude": "replace"}}`, "correct the file", ""},
		{"../system.json", `{"tools"`, "system.json", ""},
		{"policies/a.toml", "[[rule]", "a.toml", ""},
		{"policies/a.toml", "[[rules]]\ntoolName = '*'", `"rules"`, ""},
		{"policies/a.toml", "[[rule]]\ndecision = 'deny'", "toolName", ""},
		{"policies/a.toml", "[[rule]]\ntoolName = '*'\ndecision = 'block'", "block", ""},
		{"policies/a.toml", denyAll + "argsPattern = '(a+)+'", "nested", ""},
		{"extensions/e/policies/a.toml", denyAll + "commandRegex = '(?!a)'", "RE2", ""},
	} {
		host := hostWith(t, map[string]string{c.file: c.text})
		system := filepath.Join(backends.Getenv(host.Env, "HOME"), "system.json")
		host.Env = append(host.Env, "GEMINI_CLI_SYSTEM_SETTINGS_PATH="+system)
		user, err := readUser(backends.Config{}, host)
		driverrig.Must(t, err)
		setup := backends.Setup{Policy: backends.PolicyFull, Workspace: t.TempDir()}
		if _, err := readRestrictions(user, setup); err == nil || !strings.Contains(err.Error(), c.words) {
			t.Errorf("%s gave %v", c.text, err)
		}
		setup.Policy = cmp.Or(c.harmless, backends.PolicyDeny)
		if _, err := readRestrictions(user, setup); err != nil {
			t.Errorf("%s under %q gave %v", c.text, c.harmless, err)
		}
	}

	pipe := filepath.Join(t.TempDir(), "pipe")
	driverrig.Must(t, syscall.Mkfifo(pipe, 0o600))
	if decodeFile(pipe, nil) == nil {
		t.Error("a pipe passes for an empty file")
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
		{shellTool, "local", backends.PolicyWorkspace, false},
		{shellTool, "", backends.PolicyFull, true},
		{"write_.*", "", backends.PolicyWorkspace, true},
		{"delete", "local", backends.PolicyDeny, true},
		{"*", "local", backends.PolicyDeny, true},
	} {
		settings := fmt.Sprintf(`{"hooks": {"BeforeTool": [{"matcher": %q}]}}`, c.matcher)
		user, err := readUser(backends.Config{}, hostWith(t, map[string]string{settingsFile: settings}))
		driverrig.Must(t, err)
		setup := backends.Setup{Policy: c.policy, Workspace: t.TempDir()}
		if c.server != "" {
			setup.MCP = []backends.MCPServer{{Name: c.server}}
		}
		if _, err := readRestrictions(user, setup); (err != nil) != c.refused {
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
		file, err := restrictions{ranked: written}.policyFile(backends.PolicyDeny)
		driverrig.Must(t, err)
		rules, err := parsePolicy(file, backends.PolicyDeny)
		driverrig.Must(t, err)
		isOwn := func(tool string) bool { return !strings.HasPrefix(tool, mcpPrefix) }
		for _, rule := range rules {
			if rule.Decision != deny && rule.Server == "" && slices.ContainsFunc(rule.Tools, isOwn) {
				t.Errorf("got %s", file)
			}
		}
	})
}

func TestNoSessionAndNoSystemPromptAreHonoured(t *testing.T) {
	rig := newRig(t)
	rig.Config.SessionMode, rig.Config.SystemPromptWhen = backends.SessionNone, backends.SystemNever
	run := rig.Say("hello")
	run.Answer(t)
	traits := rig.Provider().Driver.Traits()
	if traits.Warm || traits.TakesSystem || run.SessionID != "" ||
		strings.Contains(rig.LastRequest().System, rig.Setup.System) {
		t.Errorf("got %+v from a driver with %+v, and the system prompt %q", run.Outcome, traits, rig.LastRequest().System)
	}

	rig.Config.ResumeArgs = []string{"--sandbox", "--resume", "{sessionId}"}
	_, err := rig.Provider().Driver.Probe(t.Context(), rig.Host)
	if err == nil || !strings.Contains(err.Error(), "resumeArgs") {
		t.Errorf("a key that does nothing gave %v", err)
	}
}
