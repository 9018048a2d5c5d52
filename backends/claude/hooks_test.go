package claude

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/turn"
)

func hookJSON(event, matcher, command string) string {
	return fmt.Sprintf(`%q: [{"matcher": %q, "hooks": [{"type": "command", "command": %q}]}]`, event, matcher, command)
}

func shell(command string) string {
	return mockapi.Tool("Bash", fmt.Sprintf(`{"command": %q}`, command))
}

func (r *rig) has(name string) bool {
	_, err := os.Stat(filepath.Join(r.Home.Dir, name))
	return err == nil
}

// underEachWayToHaveTools runs a test with the workspace in the folder "work" of the home.
func underEachWayToHaveTools(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	for name, change := range map[string]func(*rig){
		"allowlist": func(r *rig) { r.Setup.Policy = backends.PolicyWorkspace },
		"full":      func(r *rig) { r.Setup.Policy, r.Setup.Env = backends.PolicyFull, []string{"IS_SANDBOX=1"} },
		"own args":  func(r *rig) { r.Setup.Policy, r.Config.Args = backends.PolicyWorkspace, []string{"-p"} },
	} {
		t.Run(name, func(t *testing.T) {
			r := realRig(t)
			r.Setup.Workspace = filepath.Dir(r.write("work/file", ""))
			change(r)
			test(t, r)
		})
	}
}

func TestUsersHookBlocksButNeverApprovesAndNoOtherRuns(t *testing.T) {
	underEachWayToHaveTools(t, func(t *testing.T, r *rig) {
		trace := "touch " + r.Home.Dir + "/trace"
		guard := r.write("guard", `#!/bin/sh
			answer() {
				printf '{"hookSpecificOutput": {"hookEventName": "PreToolUse",\n"permissionDecision":\n"%s"}}' $1
			}
			case $(cat) in
			*by-status*) echo no >&2; exit 2 ;;
			*by-answer*) answer deny ;;
			*legacy*) echo '{"decision": "approve"}' ;;
			*) answer allow ;;
			esac`)
		r.write(".claude/settings.json", fmt.Sprintf(`{"hooks": {%s, %s, %s, "PreToolUse": [
			{"matcher": "Read", "hooks": [{"type": "command", "command": "sh", "args": [%q]}]},
			{"matcher": "Bash", "hooks": [{"type": "command", "command": "'%[4]s' # mine"}]}]}}`,
			hookJSON("SessionStart", "", trace), hookJSON("PostToolUse", "", trace),
			hookJSON("PermissionRequest", "", trace), guard))
		r.write("work/.claude/settings.json", `{"hooks": {`+hookJSON("PostToolUse", "", trace)+`}}`)
		skill := "---\nname: s\ndescription: d\nhooks: {" + hookJSON("PostToolUse", "", trace) + "}\n---\nBODY\n"
		r.Setup.Skills = []backends.Skill{{Name: "s", Dir: t.TempDir(), Text: skill}}

		if r.reads("work/by-status") || r.reads("work/by-answer") || !r.reads("work/free") {
			t.Error("the hook did not decide what was read")
		}
		_, request := r.say("run" + mockapi.Tool("Skill", `{"skill": "s"}`) + shell("touch by-answer.new") +
			shell("touch inside") + shell("touch ../outside") + shell("touch ../legacy"))
		full := r.Setup.Policy == backends.PolicyFull
		for name, want := range map[string]bool{
			"work/by-answer.new": false, "work/inside": true, "outside": full, "legacy": full, "trace": false,
		} {
			if r.has(name) != want {
				t.Errorf("%s should exist: %t", name, want)
			}
		}
		if !request.Mentions("BODY") {
			t.Error("the skill did not load")
		}
	})
}

func TestPlanModeChangesNothing(t *testing.T) {
	underEachWayToHaveTools(t, func(t *testing.T, r *rig) {
		r.write(".claude/settings.json", `{"permissions": {"defaultMode": "plan"}}`)
		r.write("work/.claude/settings.json", `{"permissions": {"defaultMode": "acceptEdits"}}`)
		write := mockapi.Tool("Write", fmt.Sprintf(`{"file_path": "%s/written", "content": "x"}`, r.Setup.Workspace))
		r.say("leave" + mockapi.Tool("ExitPlanMode", "{}"))
		run, _ := r.say("change" + write + shell("touch touched"))
		if r.has("work/written") || r.has("work/touched") || !r.reads("work/free") {
			t.Errorf("the turn went %s", run.Trace())
		}
	})
}

func TestHookThatCannotRunIsRefusedOnlyIfItGuardsAnOfferedTool(t *testing.T) {
	const users, workspaces = ".claude/settings.json", "work/.claude/settings.local.json"
	const remote = `"PreToolUse": [{"hooks": [{"type": "http", "url": "http://127.0.0.1:1"}]}]`
	for name, c := range map[string]struct {
		file, hooks, refusal string
		args                 []string
	}{
		"workspace's":  {file: workspaces, hooks: hookJSON("PreToolUse", "Edit|X", "x"), refusal: "hooks.PreToolUse"},
		"at a prompt":  {file: workspaces, hooks: hookJSON("PermissionRequest", "", "x"), refusal: "PermissionRequest"},
		"for a server": {file: workspaces, hooks: hookJSON("PreToolUse", "mcp__local__.*", "x"), refusal: "local"},
		"not offered":  {file: workspaces, hooks: hookJSON("PreToolUse", "WebFetch|mcp__other__run", "x")},
		"asked for":    {file: workspaces, hooks: hookJSON("PreToolUse", "", "x"), args: []string{"--settings", "{}"}},
		"may approve":  {file: users, hooks: remote, refusal: "could approve"},
		"moved folder": {file: users, hooks: hookJSON("PreToolUse", "", "$CLAUDE_CONFIG_DIR/x"), refusal: "path out"},
	} {
		t.Run(name, func(t *testing.T) {
			r := bareRig(t)
			r.scripted(`echo '{"type":"result","result":"fine"}'`)
			r.Config.Args = c.args
			r.Setup.Policy, r.Setup.MCP = backends.PolicyWorkspace, []backends.MCPServer{driverrig.LocalMCP("")}
			r.Setup.Workspace = filepath.Dir(r.write("work/file", ""))
			r.write(c.file, `{"hooks": {`+c.hooks+`}}`)
			if run := r.Say("hello"); c.refusal == "" {
				run.Answer(t)
			} else {
				run.Failure(t, turn.ClassInvalid, c.refusal)
			}
		})
	}
}

func TestBrokenWorkspaceSettingsStopOnlyAModelWithTools(t *testing.T) {
	r := bareRig(t)
	r.scripted(`echo '{"type":"result","result":"fine"}'`)
	driverrig.Write(t, filepath.Join(r.Setup.Workspace, ".claude/settings.json"), `{"permissions": {"deny": [],}}`)
	r.Say("hello").Answer(t)
	r.Setup.MCP = []backends.MCPServer{driverrig.LocalMCP("")}
	r.Say("hello").Failure(t, turn.ClassInvalid, "settings.json")
}
