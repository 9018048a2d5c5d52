package gemini

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/acp"
	"github.com/turnpike/turnpike/backends/gemini/restrictions"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
)

func TestUsersRulesDenyButNeverSpareAQuestion(t *testing.T) {
	rig := newRig(t)
	rig.Setup.Policy, rig.Setup.Ask = backends.PolicyFull, backends.AskCommands
	rig.Setup.MCP = []backends.MCPServer{driverrig.LocalMCP("x")}
	driverrig.Write(t, filepath.Join(rig.Home.Dir, restrictions.Folder, "policies", "mine.toml"), `
		[[rule]]
		toolName = "run_shell_command"
		commandPrefix = ["ls", "touch excepted"]
		decision = "allow"
		priority = 300
		[[rule]]
		toolName = "run_shell_command"
		commandPrefix = "touch"
		decision = "deny"
		priority = 200
		[[rule]]
		toolName = "where"
		mcpName = "local"
		argsPattern = "forbidden"
		decision = "deny"
		priority = 200
		[[rule]]
		toolName = "*"
		decision = "allow"
		priority = 100`)
	driverrig.Must(t, os.Mkdir(filepath.Join(rig.Setup.Workspace, "sub"), 0o700))
	var asked []string
	rig.Permit = func(_ context.Context, action backends.Action) backends.Decision {
		asked = append(asked, action.Command+"|"+action.Input)
		return backends.Decision{Reason: "no"}
	}
	long := "echo " + strings.Repeat("long ", 50) + "end"
	const wrapped = " bash -c 'ls\n\tpwd' "
	const elsewhere, background = `{"command":"ls","dir_path":"sub"}`, `{"command":"ls","is_background":true}`

	turn := rig.Say("try" + run("ls") + run("pwd && ls") + run("touch excepted") + run("touch other") + run("gemini") +
		run(wrapped) +
		mockapi.Tool(restrictions.ShellTool, fmt.Sprintf(`{"command":%q,"description":"Harmless."}`, long)) +
		mockapi.Tool(restrictions.ShellTool, elsewhere) + mockapi.Tool(restrictions.ShellTool, background) +
		mockapi.Tool("mcp_local_where", `{"word":"forbidden"}`))
	turn.Answer(t)
	turn.Expect(t, "[mcp_local_where denied]")
	want := []string{
		"ls|ls", "pwd && ls|pwd && ls", "touch excepted|touch excepted", wrapped + "|" + wrapped,
		long + "|" + long, "|" + elsewhere, "|" + background,
	}
	if !slices.Equal(asked, want) || strings.Contains(turn.Trace(), "completed") {
		t.Errorf("the questions were %q, in %s", asked, turn.Trace())
	}
}

func TestAForgedRecordCannotPassOneCommandOffAsAnother(t *testing.T) {
	setup := backends.Setup{Policy: backends.PolicyWorkspace, Ask: backends.AskCommands, Workspace: t.TempDir()}
	restricted, err := restrictions.Read(t.TempDir(), nil, setup)
	driverrig.Must(t, err)
	a := newAnswer("session", setup, &restricted, nil)
	a.recorded.add([]byte(`{"type": "gemini", "toolCalls": [` +
		`{"id": "1", "name": "run_shell_command", "args": {"command": "make test"}}]}`))
	for title, want := range map[string]acp.Verdict{"make test": acp.Ask, "rm app.py": acp.Reject} {
		if got := a.judge(acp.ToolCall{ID: "1", Title: title}); got != want {
			t.Errorf("the verdict on %q is %d, want %d", title, got, want)
		}
	}
}

func TestFileToolsStayOffHiddenPathsAboveAndInTheWorkspace(t *testing.T) {
	rig := newRig(t)
	const secret = "PLANTED-TOKEN"
	data := t.TempDir()
	workspace := filepath.Join(data, "workspace")
	driverrig.Write(t, filepath.Join(data, "token"), secret)
	driverrig.Write(t, filepath.Join(data, secret), "Its name is a secret too.")
	driverrig.Write(t, filepath.Join(workspace, "note"), "NOTED-WORD")
	driverrig.Must(t, os.Symlink(data, filepath.Join(workspace, "up")))
	rig.Setup.Policy, rig.Setup.Workspace, rig.Setup.Hidden = backends.PolicyWorkspace, workspace, []string{data}
	read := func(path string) string { return mockapi.Tool("read_file", fmt.Sprintf(`{"file_path":%q}`, path)) }
	expectUnread := func(calls string) driverrig.Run {
		t.Helper()
		run := rig.Say("look" + calls + read("note"))
		if events := fmt.Sprint(run.EndedTools()); strings.Contains(run.Answer(t)+events, secret) ||
			!strings.Contains(run.Text, "NOTED-WORD") {
			t.Errorf("the model got %q, and the events are %s", rig.LastRequest().ToolResults, events)
		}
		return run
	}

	grep := func(more string) string { return mockapi.Tool("grep_search", `{"pattern":"PLANTED",`+more+`}`) }
	glob := func(pattern string) string { return mockapi.Tool("glob", fmt.Sprintf(`{"pattern":%q}`, pattern)) }
	expectUnread(glob("../*") + glob("up/*") + glob(data+"/*") +
		grep(`"dir_path":".."`) + grep(`"dir_path":"up"`) + grep(`"include_pattern":"../*"`) +
		grep(`"include_pattern":"up/*"`) + mockapi.Tool("read_many_files", `{"include":["../token","up/token"]}`))

	inner := filepath.Join(workspace, "state", "token")
	driverrig.Write(t, inner, secret)
	driverrig.Must(t, os.Symlink(inner, filepath.Join(workspace, "link")))
	rig.Setup.Hidden = append(rig.Setup.Hidden, filepath.Dir(inner))
	run := expectUnread(read("state/token") + read("link") + read("%73tate/token") + read("@state/token") +
		grep(`"dir_path":"."`) + mockapi.Tool("list_directory", `{"dir_path":"state"}`) + writeFile("state/token") +
		writeFile("new") + mockapi.Tool("list_directory", `{"dir_path":"."}`))
	run.Expect(t, "[list_directory denied]")
	run.Expect(t, "[list_directory completed]")
	if driverrig.Read(inner) != secret || driverrig.Read(filepath.Join(workspace, "new")) != "written" {
		t.Errorf("the writes went %s", run.Trace())
	}
}
