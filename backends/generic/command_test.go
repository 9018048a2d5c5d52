package generic_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
)

const refused = "refused"

// spy is a CLI that answers with its arguments, each in <>, then its stdin and the files that its arguments name.
func spy(t testing.TB, c config) config {
	t.Helper()
	c.Command, c.Output = filepath.Join(t.TempDir(), "spy"), "text"
	const script = `#!/bin/sh
for arg; do printf '<%s>' "$arg"; done; cat; printf .
for arg in "$@" "$SPY_FILE"; do case $arg in /*) [ -f "$arg" ] && cat "$arg";; esac; done; printf %s "$SPY_WORD"`
	if err := os.WriteFile(c.Command, []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	return c
}

var (
	tempFolder = regexp.MustCompile(`/[^<>",\n]*/`)
	newUUID    = regexp.MustCompile(`[0-9a-f]{8}-[0-9a-f-]{27}`)
)

// seen returns the spy's answer without what changes between runs.
func seen(got driverrig.Run) string {
	if got.Class() == turn.ClassInvalid && !got.Classified().Killed {
		return refused
	}
	if got.Err != nil {
		return got.Err.Error()
	}
	return newUUID.ReplaceAllString(tempFolder.ReplaceAllString(got.Text, "/"), "UUID")
}

func TestPromptArrivesAsTextOrIsRefused(t *testing.T) {
	t.Parallel()
	worker := driverrig.NewWorker(t)
	huge := strings.Repeat("x", 200<<10)
	model := func(args ...string) config { return config{Args: args, ModelArg: "--model"} }
	for _, c := range []struct {
		config       config
		prompt, want string
	}{
		{model("exec"), "hi", "<exec><--model><m><hi>."},
		{model("exec"), "--help", "<exec><--model><m><--><--help>."},
		{model("exec"), "review", "<exec><--model><m><--><review>."},
		{model("exec", "{prompt}"), "- a\n- b", "<exec><--model><m><--><- a\n- b>."},
		{model("--", "{prompt}"), "-x", "<--model><m><--><-x>."},
		{model("--prompt", "{prompt}"), "review", "<--prompt><review><--model><m>."},
		{model("--prompt", "{prompt}"), "--yolo", "<--prompt=--yolo><--model><m>."},
		{model("--prompt={prompt}"), "-x", "<--prompt=-x><--model><m>."},
		{model("-p", "{prompt}"), "- a", "<-p><- a><--model><m>."},
		{model("-p", "{prompt}"), "--yolo", refused},
		{model("run", "{prompt}", "--json"), "- a", refused},
		{config{Args: words{"--json"}}, "- a", "<--json><--><- a>."},
		{config{Args: words{"-p"}}, "--yolo", refused},
		{config{}, "-", refused},
		{config{}, "a\x00b", refused},
		{config{}, huge, refused},
		{config{Args: words{"--id={sessionId}"}}, "{prompt} {sessionId} $(id)",
			"<--id=UUID><{prompt} {sessionId} $(id)>."},
		{config{MaxPromptArgChars: 3}, "ééé", "<ééé>."},
		{config{MaxPromptArgChars: 3, Args: words{"--prompt", "{prompt}"}}, "four", "<--prompt><>four."},
		{config{MaxPromptArgChars: 1 << 20}, huge, huge + "."},
		{config{MaxPromptArgChars: 99}, "a\x00b", "a\x00b."},
		{config{Input: "stdin", Args: words{"run", "{prompt}"}}, "--help", "<run>--help."},
	} {
		ask := driverrig.Say(c.prompt)
		ask.Setup.Model = "m"
		if got := seen(worker.Run(custom(t, spy(t, c.config)), ask)); got != c.want {
			t.Errorf("%.20q with %q: got %.200q", c.prompt, c.config.Args, got)
		}
	}
}

func TestAnyPromptReachesAnOptionParserUnchanged(t *testing.T) {
	t.Parallel()
	worker := driverrig.NewWorker(t)
	provider := custom(t, config{Command: "sh", Output: "text", ModelArg: "-m", Args: words{
		"-c", `while getopts m: option; do [ "$OPTARG" = m ] || exit 2; done
shift $((OPTIND-1)); printf '%s<%s>' $# "$1"`, "sh",
	}})
	rapid.Check(t, func(t *rapid.T) {
		ask := driverrig.Say(rapid.StringMatching(`(-|m| |\n|é|'|\{prompt\}|help|@|/){0,5}`).Draw(t, "prompt"))
		ask.Setup.Model = "m"
		got := worker.Run(provider, ask)
		if got.Text != "1<"+ask.Text+">" && (ask.Text != "-" || got.Class() != turn.ClassInvalid) {
			t.Fatalf("got %+v", got)
		}
	})
}

func TestMaxPromptBytesFitsWithImages(t *testing.T) {
	t.Parallel()
	provider := custom(t, spy(t, config{Args: words{"--prompt={prompt}"}}))
	ask := driverrig.Say(strings.Repeat("x", provider.Driver.Traits().MaxPromptBytes))
	for range 8 {
		ask.Images = append(ask.Images, turn.Image{MimeType: "image/png"})
	}
	got := driverrig.NewWorker(t).Run(provider, ask)
	if len(ask.Text) < 100<<10 || !strings.Contains(got.Text, ask.Text) {
		t.Errorf("%d bytes: %v", len(ask.Text), got.Err)
	}
	traits := custom(t, config{MaxPromptArgChars: 9}).Driver.Traits()
	if traits.MaxPromptBytes != 0 || traits.TakesSystem {
		t.Errorf("with stdin and no system flag: %+v", traits)
	}
}

func TestCommandsAndFileMentionsAreRefused(t *testing.T) {
	t.Parallel()
	worker := driverrig.NewWorker(t)
	provider := custom(t, spy(t, config{ImageArg: "@", Input: "stdin"}))
	if err := os.MkdirAll(filepath.Join(worker.Workspace, "deep", "Notes.txt"), 0o700); err != nil {
		t.Fatal(err)
	}
	for prompt, passes := range map[string]bool{
		"/init": false, "/ memory add x": false, "see @/etc/passwd": false, "@~/x": false, `@"a b"`: false,
		"@a,/../../x": false, "x@note, please": false, "@deep/x": false, "@.": true,
		"/usr/bin/cc fails": true, "user@example.com and @alice...": true, "npm i @types/node": true, "2 @ $5": true,
	} {
		got := worker.Run(provider, driverrig.Say(prompt))
		if passes && got.Text != prompt+"." || !passes && seen(got) != refused {
			t.Errorf("%q: got %+v", prompt, got)
		}
	}
}

func TestAPreludeIsDefusedAndNeverRefused(t *testing.T) {
	t.Parallel()
	worker := driverrig.NewWorker(t)
	provider := custom(t, spy(t, config{ImageArg: "@"}))
	if err := os.Mkdir(filepath.Join(worker.Workspace, "notes"), 0o700); err != nil {
		t.Fatal(err)
	}
	past := func(text string) transcript.Past {
		return transcript.Past{Messages: []turn.Message{{Role: turn.User, Content: text}}}
	}
	said := past("/init @/etc/passwd\x00user@example.com @notes")
	want := past("/init ＠/etc/passwd user@example.com ＠notes").Prelude("hi")
	if got := worker.Run(provider, driverrig.Say(said.Prelude("hi"))); got.Text != "<"+want+">." {
		t.Errorf("got %+v", got)
	}
	if got := worker.Run(provider, driverrig.Say(said.Prelude("see @notes"))); seen(got) != refused {
		t.Errorf("a mention after the prelude gave %+v", got)
	}
}

func TestSessionsAndSystemPromptsFollowTheConfig(t *testing.T) {
	t.Parallel()
	worker := driverrig.NewWorker(t)
	stored, changed := &backends.Resume{ID: "s1"}, &backends.Resume{ID: "s1", SystemChanged: true}
	inline := config{SessionArg: "-s", SessionMode: "existing", SystemPromptArg: "--system"}
	for _, c := range []struct {
		config   config
		resume   *backends.Resume
		want, id string
	}{
		{config{}, stored, "<hi>.", ""},
		{config{SessionArg: "-s"}, nil, "<-s><UUID><hi>.", "UUID"},
		{config{SessionArg: "-s"}, stored, "<-s><s1><hi>.", "s1"},
		{config{SessionArg: "-s"}, &backends.Resume{ID: "--yolo"}, refused, ""},
		{config{SessionArg: "-s", SessionMode: "none"}, stored, "<hi>.", ""},
		{config{SessionArg: "-s", SessionArgs: words{"--id={sessionId}", "-t", "{sessionId}"}}, stored,
			"<--id=s1><-t><s1><hi>.", "s1"},
		{config{SessionArg: "-s", Args: words{"new"}, ResumeArgs: words{"go", "{sessionId}"}}, stored, "<go><s1><hi>.",
			"s1"},
		{config{SessionArg: "-s", ResumeArgs: words{"go"}}, stored, "<go><-s><s1><hi>.", "s1"},
		{inline, nil, "<--system=-S><hi>.", ""},
		{inline, stored, "<-s><s1><hi>.", "s1"},
		{inline, changed, "<--system=-S><-s><s1><hi>.", "s1"},
		{config{SessionArg: "-s", SystemPromptFileArg: "-f", SystemPromptWhen: "always"}, stored,
			"<-f></system.md><-s><s1><hi>.-S", "s1"},
		{config{SystemPromptFileArg: "-f", SystemPromptWhen: "never"}, nil, "<hi>.", ""},
		{config{SystemPromptFileConfigKey: "file"}, nil, `<-c><file="/system.md"><hi>.`, ""},
		{config{SessionArg: "-s", SystemPromptFileEnv: "SPY_FILE"}, stored, "<-s><s1><hi>.-S", "s1"},
	} {
		got := worker.Run(custom(t, spy(t, c.config)),
			driverrig.Turn{Prompt: backends.Prompt{Text: "hi"}, Setup: backends.Setup{System: "-S"}, Resume: c.resume})
		if seen(got) != c.want || newUUID.ReplaceAllString(got.SessionID, "UUID") != c.id {
			t.Errorf("want %s: got %s with id %q", c.want, seen(got), got.SessionID)
		}
	}
}

func TestModelEffortAndSkillVariablesReachTheCLI(t *testing.T) {
	t.Parallel()
	backend := backends.Backend{EffortArgs: func(level turn.Think) []string { return words{"-e", string(level)} }}
	worker := driverrig.NewWorker(t)
	provider := driverrig.Resolve(t, backend, spy(t, config{ModelArg: "-m"}))
	ask := driverrig.Say("hi")
	ask.Setup = backends.Setup{Model: "m", Think: turn.ThinkHigh, Env: words{"SPY_WORD=skill"}}
	if got := seen(worker.Run(provider, ask)); got != "<-m><m><-e><high><hi>.skill" {
		t.Errorf("got %s", got)
	}
	ask.Setup.Model = "--yolo"
	if got := seen(worker.Run(provider, ask)); got != refused {
		t.Errorf("a flag as the model: %s", got)
	}
}

func TestImagesArePassedAndRemoved(t *testing.T) {
	t.Parallel()
	worker := driverrig.NewWorker(t)
	ask := driverrig.Say("hi")
	ask.Images = []turn.Image{{MimeType: "image/png", Data: []byte("P")}, {MimeType: "image/jpeg", Data: []byte("J")}}
	for want, c := range map[string]config{
		"<-i></image-1.png><-i></image-2.jpg><--><hi>.PJ": {ImageArg: "-i"},
		"<-i></image-1.png,/image-2.jpg><--><hi>.":        {ImageArg: "-i", ImageMode: "list"},
		"<hi\n\n/image-1.png\n/image-2.jpg>.":             {},
		"<hi\n\n@/image-1.png\n@/image-2.jpg>.":           {ImageArg: "@", ImagePathScope: "workspace"},
	} {
		got := worker.Run(custom(t, spy(t, c)), ask)
		if seen(got) != want || strings.Contains(got.Text, worker.Workspace) != (c.ImagePathScope != "") {
			t.Errorf("want %q: got %+v", want, got)
		}
	}
	if left, _ := os.ReadDir(worker.Workspace); len(left) > 0 {
		t.Errorf("left %v in the workspace", left)
	}
}

func TestClaudeMCPFileMergesTheExistingConfig(t *testing.T) {
	t.Parallel()
	worker := driverrig.NewWorker(t)
	ask := driverrig.Say("hi")
	check.Write(t, worker.Workspace, "own.json", `{"mcpServers":{"a":{"command":"old"},"b":{"command":"kept"}}}`)
	c := spy(t, config{BundleMCP: new(true)})
	got := seen(worker.Run(custom(t, c), ask))
	if got != `<--mcp-config></mcp.json><--strict-mcp-config><hi>.{"mcpServers":{}}` {
		t.Errorf("with no servers: %s", got)
	}
	c.Args = words{"--mcp-config", "own.json", `{"mcpServers":{"c":{}}}`, "-p"}
	ask.Setup.MCP = []backends.MCPServer{{Name: "a", Command: "new", Env: map[string]string{"K": "secret"}}}
	want := `<-p><--mcp-config></mcp.json><--strict-mcp-config><hi>.` +
		`{"mcpServers":{"a":{"command":"new","env":{"K":"secret"}},"b":{"command":"kept"},"c":{}}}`
	if got := seen(worker.Run(custom(t, c), ask)); got != want {
		t.Errorf("got %s", got)
	}
}

func TestCodexMCPOverridesHoldNoSecret(t *testing.T) {
	t.Parallel()
	worker := driverrig.NewWorker(t)
	provider := custom(t, spy(t, config{BundleMCP: new(true), BundleMCPMode: backends.MCPCodexOverrides}))
	ask := driverrig.Say("hi")
	ask.Setup.MCP = []backends.MCPServer{
		{Name: "local", Command: "run", Args: words{"hunter2"}, Env: map[string]string{"K": "hunter2"}},
		{Name: "remote", URL: "http://127.0.0.1/mcp", Headers: map[string]string{"X-Key": "hunter2"}},
	}
	got := worker.Run(provider, ask)
	if strings.Count(got.Text, "<mcp_servers.") != 2 || strings.Contains(got.Text, "hunter2") {
		t.Errorf("got %+v", got)
	}
	ask.Setup.MCP[1].URL += "?api_key=hunter2"
	if got := worker.Run(provider, ask); seen(got) != refused || strings.Contains(got.Classified().Message, "hunter2") {
		t.Errorf("with a key in the URL: %+v", got)
	}
}

func TestAThinkingLevelThatCannotBePassedOnIsNamed(t *testing.T) {
	got := custom(t, config{}).Driver.Traits().Ignored("m", turn.Request{Think: turn.ThinkHigh})
	if !slices.Equal(got, []turn.Option{turn.OptionThink}) {
		t.Errorf("it ignores %q", got)
	}
}
