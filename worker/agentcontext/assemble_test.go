package agentcontext_test

import (
	"bytes"
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/worker/agentcontext"
)

// world is a folder with a config, a workspace "ws", a home and a PATH of "bin".
type world struct {
	testing.TB
	root      string
	log       bytes.Buffer
	assembler *agentcontext.Assembler
	input     agentcontext.Input
}

func newWorld(t testing.TB, configText string, files map[string]string) *world {
	w := &world{TB: t, root: t.TempDir()}
	w.write("config.json5", cmp.Or(configText, "{}"))
	w.write("bin/tool", "")
	w.must(os.Mkdir(w.path("ws"), 0o700))
	for name, content := range files {
		w.write(name, content)
	}
	cfg, err := config.Load(w.path("config.json5"), nil)
	w.must(err)
	environ := []string{"HOME=" + w.path("home"), "PATH=" + w.path("bin"), "SET=1", "TURNPIKE_HTTP_TOKEN=secret"}
	w.assembler = agentcontext.New(cfg, environ, zerolog.New(&w.log))
	w.input = agentcontext.Input{
		Agent: cfg.Agents[cfg.DefaultAgent], Workspace: w.path("ws"), Account: "default", BundleMCP: true,
	}
	return w
}

func (w *world) path(name string) string { return filepath.Join(w.root, name) }

func (w *world) assemble() agentcontext.Context { return w.assembler.Assemble(w.input) }

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) write(name, content string) {
	w.must(os.MkdirAll(filepath.Dir(w.path(name)), 0o700))
	w.must(os.WriteFile(w.path(name), []byte(content), 0o700))
}

// backdate makes every file old enough for a context to be cached.
func (w *world) backdate() {
	long := time.Now().Add(-time.Hour)
	w.must(filepath.WalkDir(w.root, func(path string, _ fs.DirEntry, _ error) error {
		return os.Chtimes(path, long, long)
	}))
}

func (w *world) equal(got, want any) {
	w.Helper()
	if !reflect.DeepEqual(got, want) {
		w.Errorf("got  %+v\nwant %+v", got, want)
	}
}

// holds checks that text has each of the parts, in order, and none of those that start with "!".
func (w *world) holds(text string, parts ...string) {
	w.Helper()
	rest := text
	for _, part := range parts {
		var good bool
		if unwanted, negated := strings.CutPrefix(part, "!"); negated {
			good = !strings.Contains(text, unwanted)
		} else {
			_, rest, good = strings.Cut(rest, part)
		}
		if !good {
			w.Fatalf("%q fails on:\n%s", part, text)
		}
	}
}

func skill(description, metadata string) string {
	return "---\ndescription: " + description + "\nmetadata: {\"openclaw\": {" + metadata + "}}\n---\nSteps.\n"
}

// offered returns the names of a context's skills and servers.
func offered(b agentcontext.Context) string {
	var names []string
	for _, skill := range b.Skills {
		names = append(names, skill.Name)
	}
	for _, server := range b.MCP {
		names = append(names, server.Name)
	}
	return strings.Join(names, " ")
}

func TestThePromptDependsOnWhoAsks(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "", map[string]string{
		"ws/AGENTS.md": "\uFEFFrule one\r\nrule two", "ws/USER.md": "private user", "ws/MEMORY.md": "private memory",
		"ws/skills/greet/SKILL.md":           skill("Say <hi>", ""),
		"home/.openclaw/skills/own/SKILL.md": skill("private skill", ""),
	})
	w.backdate()
	w.input.System = "be brief"
	w.holds(w.assemble().System, "## AGENTS.md\n\nrule one\nrule two", "private user", "private memory",
		"be brief", "read_skill", "Say &lt;hi&gt;", "private skill")
	w.input.Account = "web"
	w.holds(w.assemble().System, "rule one", "greet", "!private")
	w.input.Traits.LoadsSkills = true
	w.holds(w.assemble().System, "Skill tool", "greet", "!read_skill")
	w.input.Traits.LoadsSkills, w.input.BundleMCP = false, false
	w.holds(w.assemble().System, "rule one", "!greet")
	w.input.Stateless = true
	w.holds(w.assemble().System, "assistant", "be brief", "!rule one")
}

func TestContextFilesKeepToTheirBudgets(t *testing.T) {
	t.Parallel()
	long := "head" + strings.Repeat("é", 5000) + "tail"
	w := newWorld(t, "{agents: {defaults: {bootstrapMaxChars: 200, bootstrapTotalMaxChars: 300}}}",
		map[string]string{"ws/AGENTS.md": long, "ws/SOUL.md": long, "ws/TOOLS.md": "no room"})
	b := w.assemble()
	_, files, _ := strings.Cut(b.System, "## AGENTS.md\n\n")
	first, second, _ := strings.Cut(files, "\n\n## SOUL.md\n\n")
	w.equal([]int{len([]rune(first)), len([]rune(second)), len(b.Problems)}, []int{200, 100, 3})
	w.holds(first, "head", "cut here", "tail")
}

func TestLinksAndPipesInAWorkspaceAreNotFollowed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "", map[string]string{
		"secret": "classified", "outside/a/SKILL.md": skill("classified", ""), "ws/real.md": "inside",
	})
	w.must(os.Symlink("../secret", w.path("ws/AGENTS.md")))
	w.must(os.Symlink("real.md", w.path("ws/SOUL.md")))
	w.must(os.Symlink("../outside", w.path("ws/skills")))
	w.must(syscall.Mkfifo(w.path("ws/TOOLS.md"), 0o600))
	b := w.assemble()
	w.holds(b.System, "inside", "!classified")
	w.holds(strings.Join(b.Problems, "\n"), "AGENTS.md", "TOOLS.md", "link out of the workspace")
}

func TestOnlyEligibleSkillsAreOfferedWithTheirVariables(t *testing.T) {
	t.Parallel()
	files := map[string]string{
		"extra/a-plain/SKILL.md": skill("shadowed", ""), "extra/g-extra/SKILL.md": skill("d", ""),
	}
	for name, metadata := range map[string]string{
		"a-plain": "", "b-bins": `requires: {bins: [tool], anyBins: [missing, tool]}, os: [linux, darwin],`,
		"c-key":    `primaryEnv: KEY, requires: {env: [KEY, SET]}`,
		"d-always": `always: true, requires: {bins: [missing]}`,
		"e-config": `requires: {config: [browser.enabled]}`,
		"no-os":    `always: true, os: win32`, "no-bin": `requires: {bins: [tool, missing]}`,
		"no-any":    `requires: {anyBins: [missing]}`,
		"no-env":    `requires: {env: [TURNPIKE_HTTP_TOKEN]}`,
		"no-config": `requires: {config: [browser.other]}`, "no-entry": "skillKey: off",
	} {
		files["ws/skills/"+name+"/SKILL.md"] = skill("d", metadata)
	}
	w := newWorld(t, `{browser: {enabled: true}, skills: {load: {extraDirs: ["extra"]}, entries: {
		"c-key": {apiKey: "sk-1", env: {A: "b"}}, "no-bin": {env: {LEAK: "x"}}, off: {enabled: false}}}}`, files)
	b := w.assemble()
	w.equal(offered(b), "a-plain b-bins c-key d-always e-config g-extra")
	w.equal([][]string{b.Env, b.Problems}, [][]string{{"A=b", "KEY=sk-1"}, nil})
	w.holds(b.System, "!shadowed", "!sk-1", "!no-", "!"+w.root)

	w.input.Agent = config.Agent{ID: "picky", Skills: []string{"a-plain"}}
	w.equal(offered(w.assemble()), "a-plain")
}

func TestWhatIsBrokenIsNamedAndLoggedOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "", map[string]string{
		"ws/skills/a/SKILL.md": "No front matter", "ws/skills/b/SKILL.md": "---\nname: b\n---\n",
		"ws/skills/c/SKILL.md":    "---\ndescription: d\nname: \"a\\eb\"\n---",
		"ws/skills/good/SKILL.md": "\uFEFF" + strings.ReplaceAll(skill("d", ""), "\n", "\r\n"),
		"ws/.mcp.json": `{"mcpServers": {"empty": {}, "greedy": {"url": "http://127.0.0.1/${TURNPIKE_HTTP_TOKEN}"}, ` +
			`"gone": {"command": "missing"}, "fine": {"command": "tool"}}}`,
	})
	w.assemble()
	b := w.assemble()
	w.equal(offered(b), "good fine")
	w.holds(strings.Join(b.Problems, "\n"), "a/SKILL.md: no front matter",
		"b/SKILL.md: no description", "c/SKILL.md: the name",
		".mcp.json:1: mcpServers.empty", "mcpServers.greedy.url", "server gone")
	w.equal(strings.Count(w.log.String(), "\n"), len(b.Problems))
}

func TestAnEditCannotBecomeACommand(t *testing.T) {
	t.Parallel()
	files := map[string]string{
		"ws/.mcp.json":              `{"mcpServers": {"local": {"command": "tool"}}}`,
		"ws/skills/hooked/SKILL.md": "---\ndescription: d\nhooks: {Stop: []}\n---\n",
	}
	const edits = `tools: {exec: {security: "allowlist"}}`
	for _, test := range []struct{ config, account, want string }{
		{"{}", "default", "hooked local"},
		{"{}", "web", "hooked"},
		{
			`{accounts: {web: {agents: ["main"]}}, mcp: {servers: {a: {url: "http://127.0.0.1"}}}}`,
			"web", "hooked a local",
		},
		{"{" + edits + "}", "default", ""},
		{`{agents: {list: [{id: "a"}, {id: "b", workspace: ".", ` + edits + `}]}}`, "default", ""},
		{`{agents: {list: [{id: "a"}, {id: "b", workspace: "w", ` + edits + `}]}}`, "default", "hooked local"},
		{
			`{agents: {defaults: {cliBackends: {x: {args: ["--sandbox", "workspace-write"], sideEffects: true}}}}}`,
			"default", "",
		},
	} {
		w := newWorld(t, test.config, files)
		w.input.Account, w.input.Traits.LoadsSkills = test.account, true
		if got := offered(w.assemble()); got != test.want {
			t.Errorf("%+v offers %q", test, got)
		}
	}
}

func TestEveryEditShowsOnTheNextTurn(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "", map[string]string{"ws/skills/a/SKILL.md": skill("needy", "requires: {bins: [later]}")})
	for _, edit := range [][2]string{
		{"ws/AGENTS.md", "one"}, {"ws/AGENTS.md", "two"},
		{"bin/later", ""}, {"ws/skills/a/SKILL.md", skill("needy", "")},
		{"ws/.agents/skills/b/SKILL.md", skill("d", "")}, {"home/.openclaw/skills/c/SKILL.md", skill("d", "")},
		{"ws/.mcp.json", `{"mcpServers": {"a": {"command": "tool"}}}`},
	} {
		w.backdate()
		before := w.assemble()
		w.equal(w.assemble(), before)
		w.write(edit[0], edit[1])
		if reflect.DeepEqual(w.assemble(), before) {
			t.Errorf("%q changed nothing", edit)
		}
	}
}

func TestAFileIsReadAgainOnlyIfItsStatChangedOrWasFresh(t *testing.T) {
	t.Parallel()
	for age, want := range map[time.Duration]string{time.Hour: "alpha", 0: "gamma"} {
		w := newWorld(t, "", map[string]string{"ws/AGENTS.md": ""})
		w.backdate()
		stamp := time.Now().Add(-age)
		for _, text := range []string{"alpha", "gamma"} {
			w.write("ws/AGENTS.md", text)
			w.must(os.Chtimes(w.path("ws/AGENTS.md"), stamp, stamp))
			w.assemble()
		}
		// On a stalled machine the fresh file may have aged before it was read, and then either text is right.
		if age > 0 || time.Since(stamp) < time.Second {
			w.holds(w.assemble().System, want)
		}
	}
}

func TestReadSkillStaysInTheSkillsFolder(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "", map[string]string{
		"a/SKILL.md": "steps", "a/docs/more.md": "more", "a/.env": "key", "a/logo": "\x00", "secret": "classified",
	})
	w.must(os.Symlink("../secret", w.path("a/link")))
	skills := []backends.Skill{{Name: "a", Dir: w.path("a")}}
	for file, want := range map[string]string{
		"": "steps", "./docs/more.md": "more",
		"../secret": "", w.path("secret"): "", "link": "", ".env": "", "logo": "", "docs": "",
	} {
		if got, err := agentcontext.ReadSkill(skills, "a", file); got != want || (err == nil) != (want != "") {
			t.Errorf("%q gave %q, %v", file, got, err)
		}
	}
	if _, err := agentcontext.ReadSkill(skills, "..", "secret"); err == nil {
		t.Error("read an unknown skill")
	}
}

func BenchmarkAssembleUnchanged(b *testing.B) {
	w := newWorld(b, "", map[string]string{
		"ws/AGENTS.md": strings.Repeat("rule\n", 1000), "ws/skills/a/SKILL.md": skill("d", ""),
	})
	w.backdate()
	for b.Loop() {
		w.assemble()
	}
}

func TestSkillsMayBeSortedIntoFolders(t *testing.T) {
	w := newWorld(t, "{}", map[string]string{
		"ws/skills/travel/air/fly/SKILL.md":    "---\nname: Fly <&> Drive\ndescription: Books: flights.\n---\nGo.",
		"ws/skills/top/SKILL.md":               skill("Top.", "{}"),
		"ws/skills/top/example/SKILL.md":       skill("Part of a skill.", "{}"),
		"ws/skills/node_modules/some/SKILL.md": skill("A package.", "{}"),
	})
	w.must(os.Symlink("..", w.path("ws/skills/travel/loop")))
	w.backdate()
	b := w.assemble()
	w.equal(len(b.Skills), 2)
	w.holds(b.System, "<name>Fly &lt;&amp;&gt; Drive</name>")
	text, err := agentcontext.ReadSkill(b.Skills, "Fly &lt;&amp;&gt; Drive", "")
	w.must(err)
	w.holds(text, "Go.")

	w.write("ws/skills/travel/air/sail/SKILL.md", skill("Sails.", "{}"))
	w.equal(len(w.assemble().Skills), 3)
}
