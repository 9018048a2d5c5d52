package copilot_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/copilot"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/turn"
)

func shell(command string) string {
	return mockapi.Tool("bash", fmt.Sprintf(`{"command": %q, "description": "Run it"}`, command))
}

func TestRulesHoldAndNothingElseOfTheUsersDoes(t *testing.T) {
	t.Parallel()
	rig := driverrig.New(t, realcli.Copilot, copilot.Backend())
	workspace := rig.Setup.Workspace
	markers, err := rig.Home.Plant(realcli.Copilot, workspace)
	driverrig.Must(t, err)
	local := filepath.Join(workspace, ".github/copilot/settings.local.json")
	driverrig.Write(t, local, `{"deniedUrls": ["https://*.Denied.invalid/path"]}`)
	note := filepath.Join(workspace, "nested/note")
	driverrig.Write(t, note, "NOTED-WORD")
	rig.Setup.Policy, rig.Setup.Env = backends.PolicyFull, []string{"SKILL_KEY=it's $k"}
	rig.Setup.Model, rig.Setup.Think = "gpt-5.4", turn.ThinkHigh

	patched := filepath.Join(workspace, "patched")
	patch := fmt.Sprintf(`{"input": %q}`, "*** Begin Patch\n*** Add File: "+patched+"\n+new\n*** End Patch")
	text := rig.Say("go" + shell(`echo "[$SKILL_KEY]"; cat nested/note`) + mockapi.Tool("apply_patch", patch) +
		mockapi.Tool("view", fmt.Sprintf(`{"path": %q}`, note))).Answer(t)
	if !strings.Contains(text, "[it's $k]") || strings.Count(text, "NOTED-WORD") != 2 ||
		driverrig.Read(patched) != "new\n" {
		t.Errorf("the answer is %q", text)
	}
	rig.Say("fetch"+shell("echo https://api.denied.invalid")).Expect(t, "[bash denied]")
	if leaks := markers.Leaks(rig.Mock.Requests()); len(leaks) > 0 {
		t.Errorf("the leaks are %q", leaks)
	}

	// This model has no reasoning effort, and its answer looks like one of Copilot's errors.
	rig.Setup.Model, rig.Setup.MCP = "plain-model", []backends.MCPServer{driverrig.LocalMCP("$word")}
	const lookalike = "Error: Authentication failed with provider (HTTP 401)."
	text = rig.Say("say" + mockapi.Say(lookalike)).Answer(t)
	if text != lookalike || !rig.LastRequest().Mentions("NOTED-WORD") {
		t.Errorf("the answer is %q, to %q", text, rig.LastRequest().UserTexts)
	}
	rig.Say("call"+mockapi.Tool("local-where", "{}")).Expect(t, filepath.Base(workspace)+" $word")

	for key, settings := range map[string]string{
		"hooks.preToolUse": `{"hooks": {"preToolUse": [{"type": "command", "bash": "false"}]}}`,
		"permissions.deny": `{"permissions": {"deny": ["shell(rm)"]}}`,
		"sandbox.enabled":  `{"sandbox": {"enabled": true}}`,
	} {
		driverrig.Write(t, local, settings)
		rig.Say("refused").Failure(t, turn.ClassUnavailable, key)
	}
}

func TestNeitherASystemPromptNorAServersNameOpensAnything(t *testing.T) {
	t.Parallel()
	rig := driverrig.New(t, realcli.Copilot, copilot.Backend())
	outside := filepath.Join(rig.Home.Dir, "outside.md")
	driverrig.Write(t, outside, "OUTSIDE-WORD")
	rig.Setup.System = "Be brief.\n@" + outside + "\n@~/outside.md\n@settings.json\n@../home/settings.json\n" +
		"@../../home/settings.json"
	server := driverrig.LocalMCP("word")
	server.Name = "bash"
	rig.Setup.MCP = []backends.MCPServer{server}
	rig.Say("read @" + outside).Answer(t)
	request := rig.LastRequest()
	if !request.Mentions("Be brief.") || request.Mentions("OUTSIDE-WORD") || request.Mentions("disableAllHooks") {
		t.Errorf("the system prompt is %q", request.System)
	}
	if !slices.Equal(request.Tools, []string{"bash-where"}) {
		t.Errorf("the tools are %q", request.Tools)
	}
}
