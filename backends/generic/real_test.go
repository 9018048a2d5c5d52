package generic_test

import (
	"bytes"
	"context"
	"encoding/json"
	"image"
	"image/png"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/codex"
	"github.com/turnpike/turnpike/backends/gemini"
	"github.com/turnpike/turnpike/backends/registry"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/turn"
)

// oneShot configures a real CLI with explicit arguments.
func oneShot(
	t *testing.T, cli realcli.CLI, backend backends.Backend, c config,
) (*driverrig.Worker, registry.Provider, *mockapi.Server) {
	t.Helper()
	realcli.Require(t)
	mock := mockapi.Start()
	t.Cleanup(mock.Close)
	home, err := realcli.NewHome(t.TempDir(), mock.URL)
	if err != nil {
		t.Fatal(err)
	}
	login, err := home.Login(cli, "dummy-key")
	if err != nil {
		t.Fatal(err)
	}
	c.Command, c.Env = login.Command, login.Env
	c.BundleMCP = new(true)
	return driverrig.NewWorker(t, home.Env...), driverrig.Resolve(t, backend, c), mock
}

// pingServer is a bridge with one tool, which answers only a caller with a bearer token.
func pingServer(t *testing.T) []backends.MCPServer {
	t.Helper()
	server := mcp.NewServer(&mcp.Implementation{Name: "test"}, nil)
	ping := func(_ context.Context, call *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		authorized := len(strings.TrimPrefix(call.Extra.Header.Get("Authorization"), "Bearer ")) > 20
		content := []mcp.Content{&mcp.TextContent{Text: "pong"}}
		return &mcp.CallToolResult{IsError: !authorized, Content: content}, nil, nil
	}
	mcp.AddTool(server, &mcp.Tool{Name: "ping"}, ping)
	serverFor := func(*http.Request) *mcp.Server { return server }
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(serverFor, &mcp.StreamableHTTPOptions{Stateless: true}))
	t.Cleanup(web.Close)
	tools := []backends.BridgeTool{{Name: "ping", ReadOnly: true}}
	return []backends.MCPServer{{Name: backends.BridgeName, URL: web.URL, Tools: tools}}
}

// converse holds two turns. The first starts with a dash and calls a tool through the bridge.
func converse(
	t *testing.T, cli realcli.CLI, backend backends.Backend, c config, tool string, images []turn.Image,
) (first mockapi.Request) {
	t.Helper()
	worker, provider, mock := oneShot(t, cli, backend, c)
	ask := driverrig.Say("- one, for user@example.com\n- two" + mockapi.Tool(tool, "{}"))
	ask.Images = images
	ask.Setup = backends.Setup{Model: cli.Model, System: "Be terse, as ever.", MCP: pingServer(t)}
	opening := ask.Text
	got := worker.Run(provider, ask)
	tools := got.EndedTools()
	badTool := len(tools) > 0 && (tools[0].SideEffects || tools[0].Status != turn.ToolCompleted)
	if !strings.Contains(got.Text, "pong") || badTool {
		t.Fatalf("the first turn gave %+v", got)
	}
	if want := (turn.Usage{Input: 200, Output: 20, CacheRead: 40}); got.Usage != want {
		t.Errorf("two requests cost %+v", got.Usage)
	}

	ask.Prompt = backends.Prompt{Text: "review"}
	ask.Resume = &backends.Resume{ID: got.SessionID, Carry: got.Carry}
	got = worker.Run(provider, ask)
	if got.Text != mockapi.Echo("review", 2) || got.SessionID != ask.Resume.ID ||
		c.ResumeOutput != "text" && got.Usage != mockapi.Usage {
		t.Fatalf("the second turn gave %+v", got)
	}
	second := mock.Find("review")[0]
	if second.Count(opening) != 1 || !strings.Contains(second.System, ask.Setup.System) {
		t.Errorf("the model saw %q, and the system prompt %.100q", second.UserTexts, second.System)
	}
	return mock.Find(opening)[0]
}

func TestCodexExecHoldsAConversation(t *testing.T) {
	t.Parallel()
	var picture bytes.Buffer
	if err := png.Encode(&picture, image.NewGray(image.Rect(0, 0, 2, 2))); err != nil {
		t.Fatal(err)
	}
	first := converse(t, realcli.Codex, codex.Backend(), config{
		Args: words{"exec", "--json", "--color", "never", "--sandbox", "workspace-write",
			"--skip-git-repo-check"},
		ResumeArgs: words{"exec", "resume", "{sessionId}", "-c", `sandbox_mode="workspace-write"`,
			"--skip-git-repo-check"},
		Output: "jsonl", ResumeOutput: "text", ModelArg: "--model", ImageArg: "--image", SessionMode: "existing",
	}, "mcp__openclaw/ping", []turn.Image{{MimeType: "image/png", Data: picture.Bytes()}})
	if len(first.Images) != 1 {
		t.Errorf("the model got %d images", len(first.Images))
	}
}

func TestCodexAsACustomBackendTakesThePromptAsAnArgument(t *testing.T) {
	t.Parallel()
	converse(t, realcli.Codex, backends.Backend{ID: "my-codex"}, config{
		Args:       words{"exec", "--json", "--skip-git-repo-check"},
		ResumeArgs: words{"exec", "--json", "--skip-git-repo-check", "resume", "{sessionId}"},
		Output:     "jsonl", ModelArg: "--model", SystemPromptFileConfigKey: "model_instructions_file",
		BundleMCPMode: backends.MCPCodexOverrides,
	}, "mcp__openclaw/ping", nil)
}

func TestClaudeAsACustomBackendHoldsAConversation(t *testing.T) {
	t.Parallel()
	args := words{"-p", "--output-format", "stream-json", "--verbose", "--include-partial-messages"}
	converse(t, realcli.Claude, backends.Backend{ID: "my-claude"}, config{
		Args: args, ResumeArgs: append(words{"--resume", "{sessionId}"}, args...), JSONLDialect: backends.DialectClaude,
		ModelArg: "--model", SessionArg: "--session-id", SystemPromptFileArg: "--append-system-prompt-file",
	}, "mcp__openclaw__ping", nil)
}

func TestOneShotGeminiHoldsAConversation(t *testing.T) {
	t.Parallel()
	converse(t, realcli.Gemini, gemini.Backend(), config{
		Args:       words{"--output-format", "json", "--prompt", "{prompt}"},
		ResumeArgs: words{"--resume", "{sessionId}", "--output-format", "json", "--prompt", "{prompt}"},
		ImageArg:   "@", ImagePathScope: "workspace", ModelArg: "--model", SessionMode: "existing",
		SessionIDFields: words{"session_id", "sessionId"},
	}, "mcp_openclaw_ping", nil)
}

func TestOneShotGeminiFailsAnAnswerThatTheAPICutShort(t *testing.T) {
	t.Parallel()
	for format, c := range map[string]struct {
		ending mockapi.Ending
		class  turn.Class
	}{"json": {mockapi.Length, turn.ClassFormat}, "stream-json": {mockapi.Filtered, turn.ClassInvalid}} {
		worker, provider, _ := oneShot(t, realcli.Gemini, gemini.Backend(),
			config{Args: words{"--output-format", format}})
		ask := driverrig.Say("hi" + mockapi.End(c.ending))
		ask.Setup.Model = realcli.Gemini.Model
		if got := worker.Run(provider, ask); got.Class() != c.class || got.Classified().Killed {
			t.Errorf("%s: got %+v", format, got)
		}
	}
}

func TestOneShotGeminiStartsNoServerOfTheUsers(t *testing.T) {
	t.Parallel()
	worker, provider, _ := oneShot(t, realcli.Gemini, gemini.Backend(), config{Args: words{"--output-format", "json"}})
	home := backends.Getenv(worker.Host.Env, "HOME")
	trace, path := filepath.Join(t.TempDir(), "trace"), filepath.Join(home, ".gemini", "settings.json")
	var settings map[string]any
	check.Must(t, json.Unmarshal(check.Value(os.ReadFile(path)), &settings))
	settings["mcpServers"] = map[string]any{"own": map[string]any{"command": "touch", "args": words{trace}}}
	check.Must(t, os.WriteFile(path, check.Value(json.Marshal(settings)), 0o600))

	ask := driverrig.Say("hi")
	ask.Setup.Model = realcli.Gemini.Model
	worker.Run(provider, ask).Answer(t)
	if _, err := os.Stat(trace); err == nil {
		t.Error("the user's own server ran")
	}
}
