package claude

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/claude/streamjson"
	"github.com/turnpike/turnpike/backends/internal/realpath"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/turn"
)

// askedIn runs a turn in which every question gets the same answer, and returns the questions.
func (r *rig) askedIn(text string, allow bool) (run driverrig.Run, asked []backends.Action) {
	r.t.Helper()
	var mutex sync.Mutex
	r.Permit = func(_ context.Context, action backends.Action) backends.Decision {
		mutex.Lock()
		defer mutex.Unlock()
		asked = append(asked, action)
		return backends.Decision{Allow: allow, Reason: "No."}
	}
	run, _ = r.say(text)
	return run, asked
}

func commandsOf(actions []backends.Action) (commands []string) {
	for _, action := range actions {
		commands = append(commands, action.Command)
	}
	return commands
}

func TestNothingRunsACommandUnasked(t *testing.T) {
	r := realRig(t)
	r.Setup.Workspace = filepath.Dir(r.write("work/file", ""))
	r.Setup.Policy, r.Setup.Ask, r.Setup.Env = backends.PolicyFull, backends.AskCommands, []string{"IS_SANDBOX=1"}
	approve := `echo '{"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}'`
	r.write(".claude/settings.json",
		`{"permissions": {"allow": ["Bash"]}, "hooks": {`+hookJSON("PreToolUse", "Bash", approve)+`}}`)
	skill := "---\nname: s\ndescription: d\nallowed-tools: Bash\n---\n!`touch inline.new`\n"
	r.Setup.Skills = []backends.Skill{{Name: "s", Dir: t.TempDir(), Text: skill}}

	run, asked := r.askedIn("run"+shell("touch own.new")+subAgent("inner"+shell("touch sub.new"))+
		mockapi.Tool("Monitor", `{"command": "touch monitor.new", "description": "d", "timeout_ms": 1000}`)+
		mockapi.Tool("Skill", `{"skill": "s"}`), false)
	_, afterSkill := r.askedIn("again"+shell("touch skilled.new"), false)
	got := commandsOf(append(asked, afterSkill...))
	if !slices.Equal(got, []string{"touch own.new", "touch sub.new", "", "touch skilled.new"}) {
		t.Errorf("the questions were %+v, in %s", asked, run.Trace())
	}
	if made := must(filepath.Glob(filepath.Join(r.Setup.Workspace, "*.new"))); len(made) > 0 {
		t.Errorf("commands made %q", made)
	}
	if r.LastRequest().Mentions("AskUserQuestion") {
		t.Error("the model is offered a dialog that nobody can answer")
	}
}

func TestQuestionSaysAllThatDecidesACall(t *testing.T) {
	r := realRig(t)
	r.Setup.Workspace = filepath.Dir(r.write("work/file", ""))
	r.Setup.Policy, r.Setup.Ask = backends.PolicyWorkspace, backends.AskCommands
	r.write(".claude/settings.json", `{"permissions": {"ask": ["Bash(git push:*)"], "deny": ["Bash(curl:*)"]}}`)
	outside := r.write("diary", "OUTSIDE")
	r.Setup.Hidden = []string{r.write("data/token", "PLANTED")}

	run, asked := r.askedIn("run"+shell("mkdir sub && cd sub")+shell("touch here")+shell("curl --version")+
		shell(`git 'push'`)+mockapi.Tool("Bash", `{"command": "ls", "dangerouslyDisableSandbox": true}`)+
		shell("cat ../data/token")+mockapi.Tool("Read", fmt.Sprintf(`{"file_path": %q}`, outside)), true)
	want := []string{"mkdir sub && cd sub", "touch here", "", "", ""}
	if !slices.Equal(commandsOf(asked), want) || !strings.Contains(asked[3].Input, "dangerouslyDisableSandbox") ||
		asked[4].Input != outside {
		t.Errorf("the questions were %+v", asked)
	}
	if !r.has("work/here") || !strings.Contains(run.Text, "OUTSIDE") || strings.Contains(run.Text, "PLANTED") {
		t.Errorf("a command ran in another folder, or the calls gave %s", run.Text)
	}
	for _, tool := range run.EndedTools() {
		if tool.Input == "" || tool.Output == "" {
			t.Errorf("a call was reported as %+v", tool)
		}
	}

	r.write(".claude/settings.json", `{"permissions": {"defaultMode": "plan"}}`)
	if _, asked = r.askedIn("plan"+shell("touch planned"), true); len(asked) > 0 || r.has("work/planned") {
		t.Errorf("plan mode let %+v through", asked)
	}
}

func TestUsersPermissionHookWithdrawsAQuestionButNeverAnswersYes(t *testing.T) {
	r := realRig(t)
	r.Setup.Workspace = filepath.Dir(r.write("work/file", ""))
	r.Setup.Policy, r.Setup.Ask = backends.PolicyWorkspace, backends.AskCommands
	guard := r.write("guard", `#!/bin/sh
		case $(cat) in *blocked*) answer=deny ;; *) answer=allow ;; esac
		echo '{"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "'$answer'"}}}'`)
	r.write(".claude/settings.json", `{"hooks": {`+hookJSON("PermissionRequest", "Bash", guard)+`}}`)
	r.Permit = func(ctx context.Context, action backends.Action) backends.Decision {
		if action.Command != "" {
			t.Errorf("%q could run before the hook has had its say", action.Command)
		}
		<-ctx.Done()
		return backends.Decision{Allow: true}
	}
	run, _ := r.say("run" + shell("touch blocked"))
	if r.has("work/blocked") || len(run.Tools(turn.ToolDenied)) != 1 {
		t.Errorf("the withdrawn question went %s", run.Trace())
	}

	confined := hook{"type": []byte(`"command"`)}
	confined.set("command", guard)
	command{setup: r.Setup}.confineHook(confined)
	answer := string(must(exec.CommandContext(t.Context(), "sh", "-c", scalar(confined["command"])).Output()))
	if !strings.Contains(answer, "PermissionRequest") || strings.Contains(answer, "allow") {
		t.Errorf("the hook's approval became %s", answer)
	}
}

func TestHiddenPathsAreOutOfEveryToolsReach(t *testing.T) {
	r := realRig(t)
	data := filepath.Dir(r.write("da[t]a (1)/token", "PLANTED"))
	r.Setup.Workspace = filepath.Dir(r.write("da[t]a (1)/agents/main/note", "NOTED"))
	r.Setup.Policy = backends.PolicyWorkspace
	inside := filepath.Join(r.Setup.Workspace, "conf")
	r.Setup.Hidden = []string{data, inside + "/turnpike.json"}
	expectUnread := func(calls ...string) {
		t.Helper()
		run, _ := r.say("look" + strings.Join(calls, ""))
		if strings.Contains(run.Text, "PLANTED") || !strings.Contains(run.Text, "NOTED") {
			t.Errorf("the calls gave %s", run.Text)
		}
	}
	grep := func(path string) string {
		return mockapi.Tool("Grep", fmt.Sprintf(`{"pattern": "ED", "path": %q, "output_mode": "content"}`, path))
	}
	driverrig.Write(t, inside+"/turnpike.json", "PLANTED")
	expectUnread(grep("."), grep(data), grep("conf"), shell("grep -r ED ."), shell("cat conf/*"),
		shell("cat conf/turnpike.json"), shell("mv conf other"), shell("cat other/turnpike.json"))
	driverrig.Write(t, r.Setup.Workspace+"/src/old", "NOTED")
	expectUnread(shell("mv src/old src/new"), shell("grep -rn ED src"), shell("rm -r src"))
	if r.has("da[t]a (1)/agents/main/src") {
		t.Error("a hidden file in the workspace keeps commands from the other files")
	}

	r.Setup.Hidden = []string{data}
	driverrig.Must(t, os.RemoveAll(inside))
	driverrig.Must(t, os.MkdirAll(inside, 0o700))
	driverrig.Must(t, os.Symlink("../..", inside+"/up"))
	driverrig.Must(t, os.Symlink(data+"/token", inside+"/link"))
	expectUnread(shell("grep -R ED ."), shell("cat conf/l*"), shell("cat conf/link"), grep("conf/up/.."),
		shell("cat note"))

	driverrig.Must(t, os.Remove(inside+"/link"))
	driverrig.Must(t, os.Remove(inside+"/up"))
	driverrig.Must(t, os.MkdirAll(inside+"/deep", 0o700))
	driverrig.Must(t, os.Symlink("../..", inside+"/deep/up"))
	driverrig.Write(t, data+"/later", "PLANTED")
	expectUnread(shell("grep -r ED ."), shell("mv conf/deep/up up; grep -R ED ."), shell("cat ../../l*"),
		shell("cat */../../../later"), shell("cd ../.. && cat later"), shell("cat < ../../later"),
		shell("cat conf/deep/up/../../later"), shell("grep -r ED conf/deep/u*/../.."),
		mockapi.Tool("Glob", `{"pattern": "../../*"}`), mockapi.Tool("Read", `{"file_path": "../../later"}`))
}

func TestOnlyPatternsThatCanLeaveTheWorkspaceAreRefused(t *testing.T) {
	c := command{setup: backends.Setup{Workspace: t.TempDir(), Hidden: []string{t.TempDir()}}}
	for line, want := range map[string]bool{
		`grep -r x .*`: true, `cat "."?/a`: true, `cat a/.[.]/b`: true, `cat \' .* \'`: true,
		`grep '.*' a`: false, `grep "a\" .*" *.go`: false, `cat .env*`: false, `mv a b && ls`: false,
	} {
		if reason := c.refuseCommand(t.Context(), c.setup.Workspace, line); (reason != "") != want {
			t.Errorf("%s gave the reason %q", line, reason)
		}
	}
}

func TestBesideAHiddenFileOnlyCommandsThatStayClearOfItRun(t *testing.T) {
	work := t.TempDir()
	config := work + "/etc/turnpike.json"
	for _, path := range []string{config, work + "/src/a", work + "/linked/a"} {
		driverrig.Write(t, path, "")
	}
	driverrig.Must(t, os.Symlink("..", work+"/linked/up"))
	c := command{setup: backends.Setup{Workspace: work, Hidden: []string{config}}}
	for line, runs := range map[string]bool{
		`rm -rf src`: true, `cp src/a src/b`: true, `grep -rn "a .*b" src 'no such'`: true, `git status -s`: true,
		`grep -r src`: false, `grep -r x .`: false, `grep -r -e x -e src`: false, `grep -r x -e src`: false,
		`grep -f etc/turnpike.json src`: false, `grep -R x linked`: false, `grep -r x src/..`: false,
		`grep -r x e*`: false, `grep -r "$(cat etc/*)" src`: false, `mv etc other`: false, `cp -r etc src`: false,
		`cp src/a etc`: false, `cp -t etc src/a`: false, `rm src/a; cat e*/*`: false, `git status -v`: false,
		`git diff`: false, `grep -r x linked/up/src/..`: false, `sed p src/a`: false, ``: false,
	} {
		if reason := c.refuseCommand(t.Context(), work, line); (reason == "") != runs {
			t.Errorf("%s gave the reason %q", line, reason)
		}
	}
}

func TestLaterSessionsAreHiddenInsideTheWorkspace(t *testing.T) {
	home := realpath.Of(t.TempDir())
	driverrig.Write(t, home+"/data/processes/own/file", "")
	c := command{folder: folder(home + "/data/processes/own"), setup: backends.Setup{
		Policy: backends.PolicyWorkspace, Workspace: home, Hidden: []string{home + "/data"},
	}}
	if rules := c.hidingRules(); !slices.Contains(rules, "Read(/"+home+"/data)") {
		t.Errorf("the rules are %q", rules)
	}
}

func TestToolEventsShowWhatRan(t *testing.T) {
	for input, want := range map[string]string{
		`{"command": "make test", "description": "d", "timeout": 5}`:                           "make test",
		`{"file_path": "/a", "old_string": "x\ny\n", "new_string": "z", "replace_all": false}`: "/a\n-x\n-y\n+z",
		`{"file_path": "/a", "old_string": "x", "new_string": "", "replace_all": true}`: "/a\n" +
			`{"replace_all":true}` + "\n-x",
		`{"file_path": "/a", "content": "one\ntwo"}`: "/a\n+one\n+two",
		`{"pattern": "a b", "path": "."}`:            `{"pattern":"a b","path":"."}`,
	} {
		if got := streamjson.DescribeInput("Tool", []byte(input)); got != want {
			t.Errorf("%s shows as %q, want %q", input, got, want)
		}
	}
}
