package integration

import (
	"bytes"
	"fmt"
	"image"
	pngfile "image/png"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/turn"
)

// furnish gives the default agent a workspace with these files.
func (w *world) furnish(files map[string]string) {
	w.config.Set("agents.defaults.workspace", w.path("workspace"))
	for name, text := range files {
		check.Write(w.t, w.path("workspace"), name, text)
	}
}

func tinyPicture(t *testing.T) []byte {
	var encoded bytes.Buffer
	check.Must(t, pngfile.Encode(&encoded, image.NewGray(image.Rect(0, 0, 8, 8))))
	return encoded.Bytes()
}

func TestAllThatATurnCarriesReachesTheModelThoughAnMCPServerIsDown(t *testing.T) {
	forEachCLI(t, func(t *testing.T, cli realcli.CLI) {
		w := newWorld(t)
		mock, picture := w.mock(), tinyPicture(t)
		w.setEnv(append(w.login("user", mock, cli, "key-one").Env, "TURNPIKE_WORKER_BACKENDS="+cli.Provider)...)
		const unfit = "---\ndescription: Never-eligible.\nmetadata: {clawdbot: {os: [plan9]}}\n---\nNothing.\n"
		w.furnish(map[string]string{
			"SOUL.md":               "\ufeffSOUL-WORD\r\n",
			"skills/greet/SKILL.md": "---\nname: greet\ndescription: Greets.\n---\nSKILL-BODY\n",
			"skills/unfit/SKILL.md": unfit,
			"picture.png":           string(picture),
		})
		w.config.Set("mcp", object{
			"conversationTools": true,
			"servers":           object{"tickets": object{"url": mock.URL + "/gone?key=hunter2hunter2"}},
		})
		backend := w.config.Backends[cli.Provider]
		backend.TextTransforms = backends.Transforms{
			Input:  []backends.Replacement{{From: "red basket", To: "blue basket"}},
			Output: []backends.Replacement{{From: "SKILL-BODY|the-chat", To: "REWRITTEN"}},
		}
		w.config.Backends[cli.Provider] = backend

		bridgeTool := map[string]string{
			"claude": "mcp__openclaw__%s", "codex": "mcp__openclaw/%s", "gemini": "mcp_openclaw_%s",
		}[cli.Command]
		skill := mockapi.Tool(fmt.Sprintf(bridgeTool, "read_skill"), `{"name": "greet"}`)
		if cli.Command == "claude" {
			skill = mockapi.Tool("Skill", `{"skill": "greet"}`)
		}
		message := "red basket" + mockapi.Tool(fmt.Sprintf(bridgeTool, "conversation_status"), "{}") + skill
		got := w.exits(w.run("agent", "--model", modelOf(cli), "--conversation", "the-chat", "--thinking", "adaptive",
			"--system", "OWN-WORD", "--image", w.path("workspace", "picture.png"), "-m", message), 0)
		if !strings.Contains(got.stdout, `"REWRITTEN`) || !strings.Contains(got.stderr, "without MCP server tickets") ||
			strings.Contains(got.stderr, "hunter2") {
			t.Errorf("got %+v", got)
		}
		requests := mock.Requests()
		sent := requests[len(requests)-1]
		for _, word := range []string{"SOUL-WORD", "OWN-WORD", "SKILL-BODY", "blue basket"} {
			if !sent.Mentions(word) {
				t.Errorf("the model was not told %s", word)
			}
		}
		gotPicture := slices.EqualFunc(sent.Images, [][]byte{picture}, bytes.Equal)
		gotEffort := cli.Command == "gemini" || sent.Effort == "medium"
		if sent.Mentions("Never-eligible") || !gotPicture || !gotEffort {
			t.Errorf("the model got %d images, the effort %q and the system prompt %q", len(sent.Images), sent.Effort,
				sent.System)
		}
	})
}

func TestOneShotGeminiTakesOverAConversationThatMentionedAFile(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	mock := w.mock()
	w.setEnv(append(w.login("user", mock, realcli.Gemini, "key").Env,
		"TURNPIKE_WORKER_BACKENDS=echo-cli,"+realcli.Gemini.Provider)...)
	w.furnish(map[string]string{"note.txt": "PRIVATE-WORD"})
	gemini := w.config.Backends[realcli.Gemini.Provider]
	gemini.Args = []string{"--output-format", "json", "--prompt", "{prompt}"}
	w.config.Backends[realcli.Gemini.Provider] = gemini

	w.exits(w.run("agent", "--model", "echo-cli/demo", "--conversation", "c", "-m", "/init from @note.txt"), 0)
	w.exits(w.run("agent", "--model", modelOf(realcli.Gemini), "--conversation", "c", "-m", "go on"), 0)
	sent := wantSeen(t, mock, "go on")
	if sent.Count("note.txt") == 0 || sent.Mentions("PRIVATE-WORD") {
		t.Errorf("the model got %q", sent.UserTexts)
	}
}

func TestImagesThatAKilledWorkerLeftInAWorkspaceAreRemoved(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.AddStub("stub-cli", func(c *backends.Config) { c.ImagePathScope = backends.ImageWorkspace })
	w.furnish(map[string]string{"own.txt": "kept"})
	files := func() int {
		entries, err := os.ReadDir(w.path("workspace"))
		check.Must(t, err)
		return len(entries)
	}
	serve := w.serve()
	w.asOperator().Submit(turn.Request{
		Model: "stub-cli/m", Message: "look GATE:never",
		Images: []turn.Image{{MimeType: "image/png", Data: tinyPicture(t)}},
	})
	w.stub.Started("look", 1)
	serve.kill()
	if files() != 2 {
		t.Fatal("the turn wrote no images to the workspace")
	}
	w.serve()
	check.Eventually(t, "the images to go", func() bool { return files() == 1 })
}
