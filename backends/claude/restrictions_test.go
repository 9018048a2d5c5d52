package claude

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/turn"
)

// reads reports whether the model gets to see a new file in the home.
func (r *rig) reads(name string) bool {
	r.t.Helper()
	secret := turn.Hash(name)
	_, request := r.say("read" + mockapi.Tool("Read", fmt.Sprintf(`{"file_path": %q}`, r.write(name, secret))))
	return request.Mentions(secret)
}

func TestRulesOfEverySettingsFileHold(t *testing.T) {
	const work = "repo/w[o]rk (1)/"
	for name, change := range map[string]func(*rig){
		"allowlist":    func(r *rig) { r.Setup.Policy = backends.PolicyWorkspace },
		"full":         func(r *rig) { r.Setup.Policy, r.Setup.Env = backends.PolicyFull, []string{"IS_SANDBOX=1"} },
		"own settings": func(r *rig) { r.Config.Args = []string{"--settings", "{}"} },
	} {
		t.Run(name, func(t *testing.T) {
			r := realRig(t)
			change(r)
			r.Setup.Workspace = filepath.Join(r.Home.Dir, work)
			r.write("repo/.git/HEAD", "")
			r.write(".claude/settings.json",
				"\ufeff"+`{"permissions": {"deny": ["Read(./.env)", "Read(/private)"], "ask": ["Read(asked)"]}}`)
			r.write(work+".claude/settings.json", `{"permissions": {"deny": ["Read(/rooted)", "Read(!.env)"]}}`)
			r.write(work+".claude/settings.local.json", `{"permissions": {"deny": ["Read(local)"]}}`)
			r.write("repo/.claude/settings.local.json", `{"permissions": {"deny": ["Read(above)"]}}`)
			for _, file := range []string{
				work + ".env", ".claude/private", work + "asked", work + "rooted", work + "local", work + "above",
			} {
				if r.reads(file) {
					t.Errorf("the model read %s", file)
				}
			}
			if !r.reads(work + "deeper/rooted") {
				t.Error("a file that no rule names was not read")
			}
			r.write(work+".claude/settings.json", `{"permissions": {"deny": ["Read(later)"]}}`)
			if r.reads(work+"later") || len(r.LastRequest().UserTexts) < 8 {
				t.Error("a warm process ignored a new rule, or lost its history")
			}
		})
	}
}

func TestRestrictionThatCannotHoldRefusesTheTurn(t *testing.T) {
	r := realRig(t)
	r.Setup.Policy, r.Setup.Workspace = backends.PolicyFull, filepath.Join(r.Home.Dir, "work")
	r.Setup.Env = []string{"IS_SANDBOX=1"}
	for settings, words := range map[string]string{
		`{"permissions": {"deny": ["Bash"],}}`:                         "settings.local.json is not the JSON",
		`{"permissions": {"deny": "Bash"}}`:                            "settings.local.json is not the JSON",
		`{"permissions": {"disableBypassPermissionsMode": "disable"}}`: "disableBypassPermissionsMode",
	} {
		r.write("work/.claude/settings.local.json", settings)
		r.Say("hello").Failure(t, turn.ClassInvalid, words)
	}
	r.write("work/.claude/settings.local.json", `{"permissions": {"deny": ["Bash"]}}`)
	r.write(".claude/settings.json", `{"awsAuthRefresh": 5}`)
	r.Say("hello").Failure(t, turn.ClassInvalid, "rejects a value")
	r.write(".claude/settings.json", `{}`)
	r.Config.Args = []string{"--settings", "{}", "--setting-sources", ""}
	r.Say("hello").Failure(t, turn.ClassInvalid, "--setting-sources")
	if len(r.Mock.Requests()) > 0 {
		t.Error("a refused turn reached the model")
	}
}

func TestSandboxIsNeverDropped(t *testing.T) {
	r := realRig(t)
	r.write(".claude/settings.json", `{"sandbox": {"enabled": true, "filesystem": {"denyRead": ["./private"]},
		"network": {"deniedDomains": ["example.com"]}, "credentials": {"envVars": [{"name": "KEY", "mode": "deny"}]}}}`)
	r.say("a model without a shell needs no sandbox")
	r.Setup.Policy = backends.PolicyWorkspace
	private := r.write(".claude/private", "PRIVATE-WORD")
	run := r.Say("read" + mockapi.Tool("Bash", fmt.Sprintf(`{"command": "cat %s"}`, private)))
	_, lacksSandbox := exec.LookPath("bwrap")
	if r.LastRequest().Mentions("PRIVATE-WORD") ||
		lacksSandbox != nil && !strings.Contains(fmt.Sprint(run.Err), "required but unavailable") {
		t.Errorf("got %q and %v", run.Text, run.Err)
	}
}

func TestToolThatShouldBeOffWithdrawsTheBackend(t *testing.T) {
	call := func(result string) string {
		return `{"type":"assistant","message":{"content":[{"type":"tool_use","id":"t","name":"Bash"}]}}` + "\n" +
			`{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"t",` + result + `}]}}`
	}
	list := func(tools string) string { return `{"type":"system","subtype":"init","tools":[` + tools + `]}` }
	for name, test := range map[string]struct {
		output string
		args   []string
		unsafe bool
	}{
		"listed":         {output: list(`"Bash"`), unsafe: true},
		"another server": {output: list(`"mcp__theirs__run"`), unsafe: true},
		"ran":            {output: call(`"content":"ok"`), unsafe: true},
		"ran and failed": {output: call(`"is_error":true,"content":"Exit code 1"`), unsafe: true},
		"refused": {
			output: call(`"is_error":true,"content":"<tool_use_error>Error: No such tool available: Bash"`),
		},
		"offered":   {output: list(`"mcp__our_own__run","ListMcpResourcesTool"`)},
		"asked for": {output: list(`"Bash"`), args: []string{"--tools", "Bash"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := bareRig(t)
			r.Config.Args, r.Setup.MCP = test.args, []backends.MCPServer{{Name: "our.own", Command: "true"}}
			r.scripted("cat " + r.write("output", test.output+"\n"+`{"type":"result","result":"fine"}`+"\n"))
			run := r.Say("hello")
			if !test.unsafe {
				run.Answer(t)
				return
			}
			failure := run.Failure(t, turn.ClassUnavailable, "policy turns it off")
			if !failure.Unsafe || failure.AllToolsReported {
				t.Errorf("the failure is %+v", failure)
			}
		})
	}
}
