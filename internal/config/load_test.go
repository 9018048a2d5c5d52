package config_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/bundled"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/internal/testkit/check"
)

func loadFile(path string) (*config.Config, error) {
	return config.Load(path, bundled.All())
}

func load(t *testing.T, content string) *config.Config {
	t.Helper()
	c, err := loadFile(check.Write(t, t.TempDir(), "config.json5", content))
	check.Must(t, err)
	return c
}

func TestNoFileGivesOneTextOnlyAgent(t *testing.T) {
	t.Parallel()
	c, err := loadFile("")
	check.Must(t, err)
	check.Equal(t, c.Agents[c.DefaultAgent], config.Agent{
		ID: "main", Policy: backends.PolicyDeny, FileChars: 12_000, TotalChars: 60_000,
	})
	check.Equal(t, c.MCP.SessionIdle(time.Hour), 10*time.Minute)
	check.Equal(t, policy.Digest(load(t, "// nothing yet\n")), policy.Digest(c))
	_, err = loadFile(filepath.Join(t.TempDir(), "missing.json5"))
	check.Mentions(t, err, "missing.json5", "TURNPIKE_CONFIG")
}

func TestTheSpecificationsExamplesLoadAsWritten(t *testing.T) {
	t.Parallel()
	examples := map[string]*config.Config{}
	for _, name := range []string{"command", "fallback", "custom"} {
		c, err := loadFile("testdata/examples/" + name + ".json5")
		check.Must(t, err)
		check.Equal(t, c.Ignored, nil)
		examples[name] = c
	}
	codex := examples["command"].Providers["codex-cli"]
	check.Equal(t, []any{codex.Config.Command, codex.Driver.Traits().Confined},
		[]any{"/opt/homebrew/bin/codex", true})
	check.Equal(t, examples["fallback"].Agents["main"].Chain,
		[]string{"anthropic/claude-opus-4-6", "codex-cli/gpt-5.5"})
	custom := examples["custom"].Providers["my-cli"].Config
	check.Equal(t, []any{custom.Model("claude-opus-4-6"), custom.Width(), custom.SessionMode},
		[]any{"opus", 1, backends.SessionExisting})
}

func TestTheManualsExamplesLoad(t *testing.T) {
	for _, page := range []string{
		"configuration.md", "accounts.md", "processes.md", "agents.md", "openclaw.md", "api-providers.md",
		"approvals.md", "bundled-clis.md", "claude.md", "codex.md", "gemini.md", "opencode.md", "copilot.md",
		"custom-backends.md", "plugins.md",
	} {
		text, err := os.ReadFile("../../docs/" + page)
		check.Must(t, err)
		for _, variable := range regexp.MustCompile(`\$\{(\w+)\}`).FindAllStringSubmatch(string(text), -1) {
			t.Setenv(variable[1], "value-of-"+variable[1])
		}
		examples := regexp.MustCompile("(?s)```json5\n(.*?)```").FindAllStringSubmatch(string(text), -1)
		check.Equal(t, len(examples) > 0, true)
		for _, example := range examples {
			check.Equal(t, load(t, example[1]).Ignored, nil)
		}
	}
}

func TestABrokenConfigNamesLineKeyAndFix(t *testing.T) {
	t.Parallel()
	defaults := func(keys string) string { return "{agents: {defaults: {\n" + keys + "}}}" }
	backend := func(keys string) string { return defaults("cliBackends: {x: {command: 'x', " + keys + "}}") }
	for _, test := range []struct{ content, want string }{
		{backend("modelArgs: '-m'"), `x.modelArgs: unknown key; did you mean "modelArg"?`},
		{backend("args: '--json'"), "x.args: must be a list"},
		{backend("args: [1]"), "x.args[0]: must be a string"},
		{backend("output: 'xml'"), "x.output: "},
		{backend("output: 'text', textFields: ['reply']"), "x.textFields: has no effect"},
		{backend("maxConcurrent: 1.5"), "x.maxConcurrent: must be a whole number"},
		{backend("textTransforms: {input: [{from: '('}]}"), "x.textTransforms.input[0].from: "},
		{backend("env: {KEY: '${TURNPIKE_TEST_UNSET}'}"), "x.env.KEY: the variable TURNPIKE_TEST_UNSET is unset"},
		{defaults("cliBackends: {'a.b': {}}"), `cliBackends["a.b"]: an id is`},
		{defaults("cliBackends: {x: {}, X: {}}"), "given twice"},
		{defaults("cliBackend: {}"), `did you mean "cliBackends"?`},
		{defaults("model: 'claud-cli/opus'"), `did you mean "claude-cli"?`},
		{defaults("model: 'openruter/auto'"), `did you mean "openrouter"?`},
		{defaults("model: 'openai-codx/gpt'"), `did you mean "openai-codex"?`},
		{defaults("model: 'opsu', models: {'echo-cli/a': {alias: 'Opus'}}"), `did you mean "Opus"?`},
		{"{\nmodels: {providers: {groq: {url: 'http://127.0.0.1', apiKey: 'hunter2'}}}}", `did you mean "baseUrl"?`},
		{defaults("model: {fallbacks: ['echo-cli/a']}"), "need a primary"},
		{defaults("models: {'openai/b': {agentRuntime: {id: 'codx-cli'}}}"), `did you mean "codex-cli"?`},
		{defaults("modelPolicy: {deny: ['openai/*']}"), "modelPolicy.deny: unknown key"},
		{defaults("thinkingDefault: 'hard'"), "thinkingDefault: "},
		{defaults("timeoutSeconds: 1e15"), "check the unit"},
		{defaults("tools: {}"), "move it to tools"},
		{"{\nagents: {entries: {main: {}}, list: [{id: 'a'}]}}", "agents.list names agents too"},
		{"{\nagents: {entries: {a: {id: 'b'}}}}", "key is its id"},
		{"{\nmcp: {servers: {Caller: {command: 'a'}}}}", "a caller's functions"},
		{"{\nmodels: {providers: {local: {baseURL: 'http://127.0.0.1'}}}}", `did you mean "baseUrl"?`},
		{"{\nmodels: {providers: {openai: {compat: {maxTokensField: 'max'}}}}}", "maxTokensField: "},
		{"{\naccounts: {web: {models: ['nobody/m']}}}", "unknown provider"},
		{"{\nskills: {entries: {a: {apiKey: {source: 'exec', id: 'a'}}}}}", `the source "exec" cannot be read`},
		{"{\ncliBackends: {}}", "move it to agents.defaults.cliBackends"},
		{"{\ntools: {exec: {security: 'ful'}}}", `did you mean "full"?`},
		{"{tools: {exec: {allow: ['ls',\n'git *']}}}", "tools.exec.allow[1]: has a wildcard"},
		{"{tools: {exec: {\nallow: ['make; id']}}}", "is not the start of one simple command"},
		{"{\ntools: {exec: {securitty: 'deny'}}}", `did you mean "security"?`},
		{"{tools: {exec: {security: 'allowlist'},\ndeny: ['x']}}", "tools.deny: Turnpike cannot enforce"},
		{
			"{mcp: {servers: {a: {command: 'a'}}},\nagents: {defaults: {sandbox: {mode: 'all'}}}}",
			"sandbox: Turnpike cannot enforce",
		},
		{
			"{agents: {defaults: {cliBackends: {x: {}}},\nlist: [{id: 'a', model: 'x/m', workers: ['w']}]}}",
			"list[0].workers: agent a is pinned",
		},
		{"{agents: {list: [{id: 'a'},\n{id: 'A'}]}}", "another agent has the id a"},
		{"{\naccounts: {web: {agents: ['mian']}}}", `did you mean "main"?`},
		{"{\naccounts: {web: {models: []}}}", "models: is empty"},
		{"{auth: {tokens: [{token: 'hunter2', account: 'a'},\n{token: 'hunter2', account: 'b'}]}}", "same token"},
		{"{\nauth: {tokens: [{token: 'hunter2'}]}}", "tokens[0].account: "},
		{"{\nmcp: {servers: {a: {}}}}", "either a command or a url"},
		{"{\nmcp: {servers: {openclaw: {command: 'a'}}}}", "own bridge"},
		{"{\nsession: {reset: {mode: 'idle'}}}", "idleMinutes: "},
		{"{\nsession: {reset: {atHour: 24}}}", "atHour: "},
		{"{\nmodels: {providers: {local: {baseUrl: 'localhost:80/hunter2'}}}}", "baseUrl: must be a URL"},
		{"{\nmodels: {providers: {local: {api: 'anthropic-messages', apiKey: 'hunter2'}}}}", "baseUrl: must be a URL"},
		{"{\nmodels: {providers: {'claude-cli': {baseUrl: 'http://127.0.0.1'}}}}", "already has this id"},
	} {
		path := check.Write(t, t.TempDir(), "config.json5", test.content)
		_, err := loadFile(path)
		check.Mentions(t, err, path+":2: ", test.want)
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error shows a secret: %v", err)
		}
	}
}

func TestAnOpenClawFileLoadsAndItsOtherSectionsAreListed(t *testing.T) {
	t.Parallel()
	c := load(t, `{
		acp: {}, channels: {telegram: {botToken: "${UNSET_BOT_TOKEN}"}}, hooks: {$include: "missing.json5"},
		auth: {profiles: {}}, tools: {profile: "messaging"},
		models: {providers: {aws: {api: "bedrock-converse-stream", apiKey: "${UNSET_KEY}"}, qwen: {apiKey: "k"}}},
		agents: {defaults: {heartbeat: {}, sandbox: {mode: "all"}, models: {"aws/nova": {}}}},
		mcp: {servers: {off: {enabled: false, url: "${UNSET_URL}"}}},
	}`)
	check.Equal(t, c.Ignored, []string{
		"acp", "agents.defaults.heartbeat", `agents.defaults.models["aws/nova"]`, "agents.defaults.sandbox",
		"auth.profiles", "channels", "hooks", "models.providers.aws", "models.providers.qwen", "tools.profile",
	})
	check.Equal(t, len(policy.Catalog(c, "default").Models), 0)
	check.Equal(t, []bool{c.Truthy("channels.telegram"), c.Truthy("channels.slack")}, []bool{true, false})
}

func TestAWholeOpenClawInstallationLoads(t *testing.T) {
	t.Setenv("WEATHER", "from-the-reference")
	t.Setenv("SHADOWED", "from-the-environment")
	c, err := loadFile("testdata/openclaw.json5")
	check.Must(t, err)
	check.Equal(t, c.Agents["main"].Chain,
		[]string{"anthropic/claude-opus-4-6", "router/vendor/model:free", "ollama/qwen3:8b", "codex-cli/gpt-5.5"})
	check.Equal(t, c.Skills.Entries["weather"], config.SkillEntry{
		APIKey: "from-the-reference", Env: map[string]string{"A": "inline", "B": "from-the-environment"},
	})
	check.Equal(t, c.HostEnv([]string{"WEATHER=1"}), []string{})
	install, err := c.Providers["ollama"].Driver.Probe(t.Context(), backends.Host{})
	check.Must(t, err)
	check.Equal(t, install.Path, "http://127.0.0.1:11434")
}

func TestAgentsInheritTheDefaultsButNotTheWorkspace(t *testing.T) {
	t.Parallel()
	c := load(t, `{agents: {
		defaults: {
			workspace: "home", timeoutSeconds: 5, skills: ["a"],
			model: {primary: "echo-cli/a", fallbacks: ["echo-cli/b"]},
		},
		list: [{id: "Other", model: "echo-cli/c", skills: []}, {id: "first", default: true, model: {fallbacks: []}}],
	}}`)
	first, other := c.Agents[c.DefaultAgent], c.Agents["other"]
	check.Equal(t, []any{first.Workspace, first.Chain, first.Skills},
		[]any{filepath.Join(filepath.Dir(c.Path), "home"), []string{"echo-cli/a"}, []string{"a"}})
	check.Equal(t, []any{other.Workspace, other.Chain, other.Skills, other.Timeout},
		[]any{"", []string{"echo-cli/c"}, []string{}, 5 * time.Second})
}

func TestExecPolicyNeverComesOutLooserThanAsked(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		global, agent string
		want          backends.Policy
	}{
		{"", "", backends.PolicyDeny},
		{"ask: 'off'", "", backends.PolicyDeny},
		{"security: 'full', ask: 'off'", "", backends.PolicyFull},
		{"security: 'full'", "", backends.PolicyWorkspace},
		{"security: 'full'", "ask: 'off'", backends.PolicyFull},
		{"security: 'full', ask: 'off'", "ask: 'on-miss'", backends.PolicyWorkspace},
		{"security: 'full', ask: 'off'", "security: 'deny'", backends.PolicyDeny},
		{"security: 'allowlist', ask: 'always'", "", backends.PolicyDeny},
	} {
		c := load(t, "{tools: {exec: {"+test.global+"}}, "+
			"agents: {list: [{id: 'a', tools: {exec: {"+test.agent+"}}}]}}")
		if got := c.Agents["a"].Policy; got != test.want {
			t.Errorf("%+v gave %s", test, got)
		}
	}
}

func TestAChildInheritsNoSecretOfTheConfigs(t *testing.T) {
	t.Setenv("VENDOR", "sk-1")
	t.Setenv("DATABASE", `a"b`)
	t.Setenv("TOOLS", "/opt")
	c := load(t, `{
		channels: {telegram: {botToken: "${BOT}"}},
		models: {providers: {openai: {apiKey: "${VENDOR}"}}},
		agents: {defaults: {cliBackends: {
			x: {command: "${TOOLS}/x", env: {URL: "${DATABASE} $${KEPT} ${lower}", P: "${PATH}"}},
		}}},
	}`)
	check.Equal(t, c.Providers["x"].Config.Env["URL"], `a"b ${KEPT} ${lower}`)
	environ := []string{
		"PATH=/bin", "TOOLS=/opt", "VENDOR=1", "DATABASE=1", "BOT=1",
		"TURNPIKE_HTTP_TOKEN=1", "NATS_TOKEN=1", "OPENCLAW_MCP_TOKEN=1",
	}
	check.Equal(t, c.HostEnv(environ), []string{"PATH=/bin", "TOOLS=/opt"})
}

func TestOnlyExplicitPoliciesReset(t *testing.T) {
	t.Parallel()
	at := func(day, hour int) time.Time {
		return time.Date(2026, 3, day, hour, 0, 0, 0, time.FixedZone("", 7*3600))
	}
	check.Equal(t, load(t, "{}").Reset.Expired("", at(1, 0), at(30, 0)), false)
	reset := load(t, `{session: {
		reset: {mode: "daily"}, resetByChannel: {Slack: {idleMinutes: 120}, mail: {mode: "none"}},
	}}`).Reset
	for _, test := range []struct {
		channel   string
		last, now time.Time
		want      bool
	}{
		{"", at(1, 3), at(1, 4), true},
		{"", at(1, 4).UTC(), at(2, 3), false},
		{"", at(1, 3), at(2, 3), true},
		{"", time.Time{}, at(2, 3), false},
		{"slack", at(1, 3), at(1, 5), false},
		{"SLACK", at(1, 5), at(1, 8), true},
		{"mail", at(1, 0), at(30, 0), false},
	} {
		if got := reset.Expired(test.channel, test.last, test.now); got != test.want {
			t.Errorf("%+v gave %t", test, got)
		}
	}
}
