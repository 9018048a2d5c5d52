package acp_test

import (
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/titanous/json5"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/turn"
)

// entryInManual returns the backend that the manual gives as its example of an ACP agent.
func entryInManual(t *testing.T) backends.Config {
	t.Helper()
	_, section, _ := strings.Cut(driverrig.Read("../../docs/custom-backends.md"), "\n## ACP agents\n")
	_, example, _ := strings.Cut(section, "```json5\n")
	example, _, _ = strings.Cut(example, "```")
	var file struct {
		Agents struct {
			Defaults struct{ CLIBackends map[string]backends.Config }
		}
	}
	driverrig.Must(t, json5.Unmarshal([]byte(example), &file))
	return file.Agents.Defaults.CLIBackends["my-agent"]
}

func TestGeminiRunsByConfigAlone(t *testing.T) {
	t.Parallel()
	rig := driverrig.New(t, realcli.Gemini, backends.Backend{ID: "my-agent"})
	login := rig.Config.Env
	rig.Config = entryInManual(t)
	maps.Copy(rig.Config.Env, login)
	rig.Setup.Policy, rig.Setup.MCP = backends.PolicyWorkspace, []backends.MCPServer{rig.ServeMCP(backends.BridgeName)}
	file := filepath.Join(rig.Setup.Workspace, "note")

	run := rig.Say("first" + mockapi.Tool("write_file", fmt.Sprintf(`{"file_path": %q, "content": "written"}`, file)) +
		mockapi.Tool("run_shell_command", `{"command": "rm note"}`) + mockapi.Tool("mcp_openclaw_ping", "{}"))
	run.Expect(t, "[edit started!][edit completed!]")
	run.Expect(t, "[execute denied]")
	run.Expect(t, "pong Bearer "+rig.Token)
	request := rig.LastRequest()
	if driverrig.Read(file) != "written" || run.Usage.Output == 0 || request.Model != realcli.Gemini.Model ||
		!request.Mentions("Be brief.") {
		t.Errorf("the file has %q, the usage is %+v, and the model %s", driverrig.Read(file), run.Usage, request.Model)
	}

	rig.Move()
	if text := rig.Say("second").Answer(t); strings.Contains(text, "pong") || !rig.LastRequest().Mentions("first") {
		t.Errorf("after a load the answer is %q, to %q", text, rig.LastRequest().UserTexts)
	}
	rig.Say("third"+mockapi.Fail(mockapi.Auth)).Failure(t, turn.ClassAuth, "")
}
