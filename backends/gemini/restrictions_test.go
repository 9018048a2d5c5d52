package gemini

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/gemini/restrictions"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/turn"
)

func run(command string) string {
	return mockapi.Tool(restrictions.ShellTool, fmt.Sprintf(`{"command": %q}`, command))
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

	driverrig.Write(t, filepath.Join(rig.Home.Dir, restrictions.Folder, "policies", "mine.toml"), "\ufeff"+`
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
	if !request.Mentions("first") || strings.Contains(string(request.Body), "hidden words") ||
		second.SessionFile == "" {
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

func TestNoSessionAndNoSystemPromptAreHonoured(t *testing.T) {
	rig := newRig(t)
	rig.Config.SessionMode, rig.Config.SystemPromptWhen = backends.SessionNone, backends.SystemNever
	run := rig.Say("hello")
	run.Answer(t)
	traits := rig.Provider().Driver.Traits()
	if traits.Warm || traits.TakesSystem || run.SessionID != "" ||
		strings.Contains(rig.LastRequest().System, rig.Setup.System) {
		t.Errorf("got %+v from a driver with %+v, and the system prompt %q", run.Outcome, traits,
			rig.LastRequest().System)
	}

	rig.Config.ResumeArgs = []string{"--sandbox", "--resume", "{sessionId}"}
	_, err := rig.Provider().Driver.Probe(t.Context(), rig.Host)
	if err == nil || !strings.Contains(err.Error(), "resumeArgs") {
		t.Errorf("a key that does nothing gave %v", err)
	}
}
