package opencode_test

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/png"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/opencode"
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
	rig := driverrig.New(t, realcli.OpenCode, opencode.Backend())
	workspace := rig.Setup.Workspace
	markers, err := rig.Home.Plant(realcli.OpenCode, workspace)
	driverrig.Must(t, err)
	driverrig.Write(t, filepath.Join(rig.Home.Dir, ".config/opencode/opencode.jsonc"), "\ufeff"+`{
		// The last rule that matches wins.
		"permission": {"bash": {"rm *": "deny", "rm spare": "allow", "touch ruled": "ask"},},
		// OpenCode's own service is on, as it is unless a user turns it off.
		"enabled_providers": ["mock", "opencode"],
		"provider": {"opencode": {"options": {"baseURL": "`+rig.Mock.URL+`/v1"}}},
	}`)
	rig.Setup.Model = "default"
	driverrig.Write(t, filepath.Join(workspace, ".opencode/opencode.json"),
		`{"permission": {"edit": {"*.lock": "deny"}}}`)
	for _, name := range []string{"kept", "spare", "nested/note"} {
		driverrig.Write(t, filepath.Join(workspace, name), "NOTED-WORD")
	}
	var asked []backends.Action
	rig.Permit = func(_ context.Context, action backends.Action) backends.Decision {
		asked = append(asked, action)
		return backends.Decision{Allow: action.Command != "" && action.Command != "> kept"}
	}
	rig.Setup.Policy, rig.Setup.Ask, rig.Setup.Env = backends.PolicyFull, backends.AskCommands, []string{"SKILL_KEY=k1"}

	// OpenCode itself would not ask about a command that is only a redirection.
	run := rig.Say("go" + shell("rm kept") + shell("rm spare") + shell("> kept") + shell("touch ruled") +
		shell(`echo "[$SKILL_KEY|$XDG_CONFIG_HOME|$OPENCODE_SERVER_PASSWORD]"`) +
		mockapi.Tool("write", `{"filePath": "a.lock", "content": "x"}`) +
		mockapi.Tool("read", `{"filePath": "nested/note"}`))
	text := run.Answer(t)
	if !strings.Contains(text, "[k1||]") || !strings.Contains(text, "NOTED-WORD") || len(asked) != 6 {
		t.Errorf("the answer is %q, after the questions %+v", text, asked)
	}
	if model := rig.LastRequest().Model; model != "first" {
		t.Errorf("the default model is %s, and not the one in the user's config", model)
	}
	for name, want := range map[string]string{"kept": "NOTED-WORD", "spare": "", "a.lock": ""} {
		if got := driverrig.Read(filepath.Join(workspace, name)); got != want {
			t.Errorf("%s holds %q", name, got)
		}
	}
	if leaks := markers.Leaks(rig.Mock.Requests()); len(leaks) > 0 || len(rig.Mock.Requests()) != 8 {
		t.Errorf("the leaks are %q, in %d requests", leaks, len(rig.Mock.Requests()))
	}
	if want := 8 * mockapi.Usage.Output; run.Usage.Output != want {
		t.Errorf("eight requests used %+v", run.Usage)
	}

	// A request that is too long makes OpenCode compact the session.
	rig.Mock.Script("messages", mockapi.Fail(mockapi.ContextOverflow), mockapi.Say("SUMMARY"), mockapi.Say("Done."))
	if text := rig.Say("overflow").Answer(t); text != "Done." {
		t.Errorf("after compacting, the answer is %q", text)
	}
	rig.Setup.Policy, rig.Setup.MCP = backends.PolicyWorkspace, []backends.MCPServer{driverrig.LocalMCP("$word")}
	run = rig.Say("again" + mockapi.Tool("local_where", "{}") +
		mockapi.Tool("write", `{"filePath": ".opencode/opencode.json", "content": "{}"}`))
	run.Expect(t, "[write denied]")
	run.Expect(t, filepath.Base(workspace)+" $word")
	if !rig.LastRequest().Mentions("SUMMARY") {
		t.Error("the summary did not move with the session")
	}

	rig.Setup.Model = "mock/blind"
	picture := backends.Prompt{Text: "look", Images: []turn.Image{{MimeType: "image/png", Data: pixel(t)}}}
	rig.Ask(picture).Failure(t, turn.ClassInvalid, "takes no images")

	driverrig.Write(t, filepath.Join(workspace, "opencode.json"), `{"plugin": ["./code.js"]}`)
	rig.Say("refused").Failure(t, turn.ClassUnavailable, "names plugins")
}

func pixel(t *testing.T) []byte {
	var encoded bytes.Buffer
	driverrig.Must(t, png.Encode(&encoded, image.NewGray(image.Rect(0, 0, 1, 1))))
	return encoded.Bytes()
}
