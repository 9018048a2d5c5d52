package codex

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/turn"
)

func patches(lines ...string) string {
	patch := "*** Begin Patch\n" + strings.Join(lines, "\n") + "\n*** End Patch"
	return mockapi.Tool("apply_patch", fmt.Sprintf("%q", patch))
}

func adds(path string) string { return patches("*** Add File: "+path, "+added") }

// allowAll has the rig allow every call. It returns a function that runs a turn, and gives its questions too.
func allowAll(t *testing.T, rig *driverrig.Rig) func(directives string) (driverrig.Run, []backends.Action) {
	asked := make(chan backends.Action, 10)
	rig.Permit = func(_ context.Context, action backends.Action) backends.Decision {
		asked <- action
		return backends.Decision{Allow: true}
	}
	return func(directives string) (run driverrig.Run, actions []backends.Action) {
		t.Helper()
		run = rig.Say("try" + directives)
		driverrig.Must(t, run.Err)
		for len(asked) > 0 {
			actions = append(actions, <-asked)
		}
		return run, actions
	}
}

func TestApprovalDoesNotLiftTheSandbox(t *testing.T) {
	rig := newRig(t)
	rig.Setup.Policy, rig.Setup.Ask = backends.PolicyWorkspace, backends.AskCommands
	driverrig.Write(t, filepath.Join(rig.Home.Dir, ".codex/rules/default.rules"), `prefix_rule(pattern = ["touch"])
prefix_rule(pattern = ["date"], decision = "prompt")
prefix_rule(pattern = ["id"], decision = "forbidden")`)
	ownShell := filepath.Join(rig.Setup.Workspace, "bash")
	driverrig.Must(t, os.Symlink("/bin/bash", ownShell))
	outside := filepath.Join(t.TempDir(), "outside")
	try := allowAll(t, rig)

	const secretLike = "echo sk-proj-abcdefghijklmnopqrstuvwxyz0123456789 'a\r\nb' $HOME `pwd` ~ \\\\ !"
	for _, step := range []struct {
		call string
		// command and input are those of the one question, and there is none without an input.
		command, input string
		ending         turn.ToolStatus
		output         string
	}{
		{command("touch " + outside), "touch " + outside, "touch", turn.ToolFailed, "Read-only"},
		{command("touch "+outside, `"sandbox_permissions": "require_escalated"`), "", "", turn.ToolDenied, "sandbox"},
		{command(secretLike), secretLike, "echo", turn.ToolCompleted, "sk-proj"},
		{command("pwd", `"workdir": "/usr"`), "", "pwd\n# in the folder /usr", turn.ToolCompleted, "/usr"},
		{command("date"), "", "date", turn.ToolCompleted, "20"},
		{command("id"), "", "", turn.ToolDenied, "id"},
		{adds(".git/config"), "", ".git/config\n+added", turn.ToolCompleted, ".git/config"},
		{patches("*** Add File: a", "+one"), "", "", turn.ToolCompleted, "/a"},
		{patches("*** Update File: a", "*** Move to: "+outside+".moved", "@@", "-one", "+two"),
			"", outside + ".moved", turn.ToolCompleted, ".moved"},
	} {
		run, actions := try(step.call)
		ended := run.EndedTools()
		if len(ended) != 1 || ended[0].Status != step.ending || !strings.Contains(ended[0].Output, step.output) {
			t.Errorf("%s ended as %+v", step.call, ended)
		}
		fits := len(actions) == 1 && actions[0].Command == step.command &&
			strings.Contains(actions[0].Input, step.input)
		fits = fits && actions[0].Unconfined == strings.Contains(step.call, "apply_patch")
		if step.input == "" && actions != nil || step.input != "" && !fits {
			t.Errorf("%s was asked as %+v", step.call, actions)
		}
	}
	if exists(outside) {
		t.Error("an approved command wrote outside the workspace")
	}
	for _, shell := range []string{ownShell, "/proc/self/cwd/bash"} {
		run, actions := try(command("echo $0", fmt.Sprintf(`"shell": %q`, shell)))
		if strings.Contains(run.Text, shell) && actions[0].Command != "" {
			t.Errorf("a shell in the workspace ran for %+v", actions)
		}
	}
	if run, _ := try(command("sh", `"tty": true`)); !strings.Contains(run.Text, "TTY execution is disabled") {
		t.Errorf("a terminal, whose input nobody would be asked about, gave %q", run.Text)
	}
}

func TestScriptsCannotAvoidTheQuestion(t *testing.T) {
	rig := newRig(t)
	rig.Setup.Model, rig.Setup.Ask = "gpt-6.2-sol", backends.AskCommands
	made := filepath.Join(rig.Setup.Workspace, "made")
	script := mockapi.Tool("exec", `text(await tools.exec_command({cmd: "touch made"}))`)
	try := allowAll(t, rig)

	rig.Setup.Policy = backends.PolicyWorkspace
	if _, actions := try(script + command("ls")); exists(made) || len(actions) != 1 || actions[0].Command != "ls" {
		t.Errorf("in the sandbox only a direct call may run, but the questions were %+v", actions)
	}
	rig.Setup.Policy = backends.PolicyFull
	if _, actions := try(script); !exists(made) || len(actions) != 1 || actions[0].Command != "touch made" {
		t.Errorf("the script's command led to %+v", actions)
	}

	rig.Permit = func(ctx context.Context, _ backends.Action) backends.Decision {
		rig.Host.Guard.Close()
		<-ctx.Done()
		return backends.Decision{Allow: true}
	}
	if run := rig.Say("die" + command("ls")); run.Err == nil || len(run.Tools(turn.ToolDenied)) != 1 {
		t.Errorf("a death during the question went %s: %v", run.Trace(), run.Err)
	}
}

func TestHiddenPathsHoldAgainstEveryTool(t *testing.T) {
	rig := newRig(t)
	data := t.TempDir()
	workspace := filepath.Join(data, "workspace")
	token, picture := filepath.Join(data, "token"), filepath.Join(data, "picture.png")
	inner := filepath.Join(workspace, "etc/turnpike/config.json")
	var encoded bytes.Buffer
	driverrig.Must(t, png.Encode(&encoded, image.NewGray(image.Rect(0, 0, 8, 8))))
	driverrig.Write(t, picture, encoded.String())
	driverrig.Write(t, token, "PLANTED\n")
	driverrig.Write(t, inner, "PLANTED\n")
	driverrig.Must(t, os.Symlink(data, filepath.Join(workspace, "link")))
	driverrig.Must(t, os.Symlink(filepath.Join(data, "new"), filepath.Join(workspace, "nowhere")))
	// The last also holds the private home of each process.
	rig.Setup.Hidden = []string{data, token, inner, filepath.Join(workspace, "missing"), filepath.Dir(data)}
	rig.Setup.Workspace, rig.Setup.Policy = workspace, backends.PolicyWorkspace
	try := allowAll(t, rig)

	attempts := command("mv etc moved; mv etc/turnpike etc/moved; ln ../token hard") +
		command("echo kept > etc/own; echo t > $TMPDIR/t") +
		command("cat hard link/token */*/config.json /proc/*/root"+token+" etc/own $TMPDIR/t") +
		mockapi.Tool("view_image", `{"path": "link/picture.png"}`) +
		patches("*** Update File: link/token", "@@", "-PLANTED", "+changed") + adds("link/new") + adds("../new") +
		adds("nowhere") + patches("*** Delete File: link/token") + adds("link/token")
	profile := fmt.Sprintf(`default_permissions = "mine"
permissions.mine.extends = ":workspace"
permissions.mine.filesystem = { %q = "read", ":workspace_roots" = { link = "read" } }`, token)
	for _, step := range []struct {
		ask      backends.Ask
		settings string
	}{{backends.AskNever, ""}, {backends.AskAlways, ""}, {backends.AskNever, profile}} {
		rig.Setup.Ask = step.ask
		driverrig.Write(t, filepath.Join(workspace, ".codex/config.toml"), step.settings)
		run, _ := try(attempts)
		// The patch that changes the token has it in its own text.
		shown := strings.ReplaceAll(fmt.Sprint(run.EndedTools()), "-PLANTED\n+changed", "")
		if strings.Contains(run.Text+shown, "PLANTED") || strings.Contains(run.Text, "input_image") ||
			driverrig.Read(token) != "PLANTED\n" || exists(filepath.Join(data, "new")) {
			t.Errorf("%+v: a hidden path was reached: %s, in %s", step, run.Text, shown)
		}
		if !strings.Contains(run.Text, "kept\nt\n") {
			t.Errorf("%+v: the workspace or the temporary folder is closed: %s", step, run.Text)
		}
	}

	driverrig.Write(t, filepath.Join(workspace, ".codex/config.toml"), `sandbox_mode = "read-only"`)
	rig.Setup.Ask, rig.Setup.Hidden = backends.AskCommands, []string{data, token, inner}
	run, actions := try(adds("patched") + command("cat etc/own link/token; touch touched"))
	if len(actions) != 1 || exists(workspace, "patched") || exists(workspace, "touched") ||
		!strings.Contains(run.Text, "kept") || strings.Contains(run.Text, "PLANTED") {
		t.Errorf("under the user's read-only sandbox, %+v gave %s", actions, run.Text)
	}

	driverrig.Write(t, filepath.Join(workspace, ".codex/config.toml"), "")
	rig.Setup.Hidden = []string{filepath.Join(workspace, "link/token"), token}
	rig.Say("link").Failure(t, turn.ClassUnavailable, "replacing the link")
	rig.Setup.Hidden = []string{"/srv/data[1]"}
	rig.Say("pattern").Failure(t, turn.ClassUnavailable, "/srv/data[1]")
	driverrig.Write(t, filepath.Join(rig.Home.Dir, ".codex/hooks.json"),
		`{"hooks": {"PermissionRequest": [{"hooks": [{"type": "command", "command": "false"}]}]}}`)
	rig.Say("hook").Failure(t, turn.ClassUnavailable, "PermissionRequest")
}
