package policy_test

import (
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/bundled"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

const routing = `{
	agents: {
		defaults: {
			cliBackends: {text: {command: "/bin/text", sideEffects: false}},
			model: {primary: "Opus", fallbacks: ["codex-cli/gpt", "text/a"]},
			models: {"claude-cli/opus": {alias: "Opus"}, "codex-cli/gpt": {}, "text/*": {}},
		},
		list: [{id: "chat"}, {id: "ops", model: "opus", workers: ["w"], tools: {exec: {security: "allowlist"}}}],
	},
	accounts: {team: {agents: ["ops"], mayReadWorkerFiles: true}, cheap: {models: ["text/a"]}},
	auth: {tokens: [{token: "secret", account: "team"}]},
}`

func load(t *testing.T, content string, plugins ...backends.Backend) *config.Config {
	t.Helper()
	c, err := config.Load(check.Write(t, t.TempDir(), "config.json5", content), append(bundled.All(), plugins...))
	check.Must(t, err)
	return c
}

func TestRoute(t *testing.T) {
	t.Parallel()
	c := load(t, routing)
	for _, test := range []struct {
		account string
		request turn.Request
		code    turn.Code
		want    string
	}{
		{"web", turn.Request{}, "", "claude-cli/opus codex-cli/gpt text/a"},
		{"web", turn.Request{Model: "Claude-CLI/OPUS"}, "", "claude-cli/opus codex-cli/gpt text/a"},
		{"web", turn.Request{Model: "codex-cli/gpt"}, "", "codex-cli/gpt"},
		{"web", turn.Request{Fallbacks: []string{}}, "", "claude-cli/opus"},
		{
			"web", turn.Request{Model: "TEXT/Org/Big", Fallbacks: []string{"opus", "opus"}},
			"", "text/Org/Big claude-cli/opus",
		},
		{"cheap", turn.Request{}, "", "text/a"},
		{"team", turn.Request{Agent: "OPS"}, "", "claude-cli/opus"},
		{"web", turn.Request{Agent: "ops", Stateless: true}, "", "claude-cli/opus"},
		{"web", turn.Request{Agent: "ops"}, turn.CodeForbidden, "accounts.web.agents"},
		{"cheap", turn.Request{Fallbacks: []string{"opus"}}, turn.CodeForbidden, "choose one of text/a"},
		{"web", turn.Request{Fallbacks: []string{"codex-cli/other"}}, turn.CodeUnknownModel, "codex-cli/gpt"},
		{"web", turn.Request{Model: "nobody/x"}, turn.CodeUnknownModel, "google-gemini-cli"},
		{"web", turn.Request{Model: "text/--help"}, turn.CodeInvalid, "cannot start with -"},
		{"web", turn.Request{Model: "text/a\x1b[0m"}, turn.CodeInvalid, "control characters"},
		{"web", turn.Request{Model: "text/" + strings.Repeat("x", 257)}, turn.CodeInvalid, "256 bytes"},
		{"web", turn.Request{Agent: "caht"}, turn.CodeInvalid, `did you mean "chat"?`},
		{"team", turn.Request{Agent: "ops", Model: "text/a"}, turn.CodeInvalid, "pinned"},
	} {
		_, chain, err := policy.Route(c, test.account, test.request)
		if test.code == "" {
			check.Must(t, err)
			check.Equal(t, strings.Join(chain, " "), test.want)
			continue
		}
		check.Mentions(t, err, test.want)
		check.Equal(t, turn.AsRefusal(err).Code, test.code)
	}
	_, _, err := policy.Route(load(t, "{}"), turn.Operator, turn.Request{})
	check.Mentions(t, err, "no model was given", "echo-cli/")
}

func TestWhichBackendsNeedAGrant(t *testing.T) {
	t.Parallel()
	const (
		never     = "never"
		withTools = "unless stateless"
		always    = "always"
	)
	for _, test := range []struct{ provider, entry, rest, want string }{
		{"claude-cli", `command: "/opt/claude"`, "", never},
		{"text", `command: "text", args: ["--json"]`, "", always},
		{"text", `command: "text", args: ["--json"], sideEffects: false`, "", never},
		{"echo-cli", `serialize: true`, "", never},
		{"echo-cli", `command: "sh"`, "", always},
		{"echo-cli", `command: "cat", sideEffects: false`, "", never},
		{"second-claude", `command: "claude", sideEffects: false`, "", always},
		{"only-workers-know", "", "", never},
		{"only-workers-know", "sideEffects: true", "", always},
		{"text", `command: "text", sideEffects: false`, `mcp: {servers: {a: {command: "a"}}}`, never},
		{"claude-cli", "", `mcp: {servers: {a: {command: "a"}}}`, withTools},
		{"codex-cli", "", `tools: {exec: {security: "allowlist"}}`, withTools},
		{"claude-cli", `args: ["--permission-mode", "acceptEdits"], sideEffects: false`, "", always},
		{"codex-cli", `args: ["exec", "--json"]`, "", always},
		{"google-gemini-cli", `resumeArgs: ["--resume", "{sessionId}"]`, "", always},
		{"second-claude", `command: "/opt/claude", args: ["-p"]`, "", always},
		{"deployer", `command: "deploy", sideEffects: true`, "", always},
	} {
		c := load(t, `{agents: {defaults: {cliBackends: {"`+test.provider+`": {`+test.entry+`}}}}, `+test.rest+`}`)
		agent, got := c.Agents["main"], never
		if policy.Permit(c, "web", agent, test.provider, policy.Mode{Stateless: true}) != nil {
			got = always
		} else if policy.Permit(c, "web", agent, test.provider, policy.Mode{}) != nil {
			got = withTools
		}
		if got != test.want {
			t.Errorf("%+v needs a grant: %s", test, got)
		}
		check.Must(t, policy.Permit(c, turn.Operator, agent, test.provider, policy.Mode{}))
	}
}

func TestAPluginsBackendNeedsAGrantUnlessItIsHarmless(t *testing.T) {
	t.Parallel()
	loadWith := func(entries string, plugins ...backends.Backend) *config.Config {
		return load(t, `{agents: {defaults: {cliBackends: {`+entries+`}}}}`, plugins...)
	}
	permit := func(c *config.Config) error {
		return policy.Permit(c, "web", c.Agents["main"], "mine", policy.Mode{Stateless: true})
	}
	silent := backends.Backend{ID: "mine", Defaults: backends.Config{Command: "mine"}}
	harmless := backends.Backend{ID: "mine", Defaults: backends.Config{Command: "mine", SideEffects: new(false)}}

	for _, c := range []*config.Config{
		loadWith("", silent), loadWith("mine: {}", silent), loadWith(`mine: {args: ["--yolo"]}`, harmless),
	} {
		check.Mentions(t, permit(c), `add "main" to accounts.web.agents`,
			"sideEffects: false in agents.defaults.cliBackends.mine")
		check.Equal(t, policy.Digest(c), policy.Digest(loadWith("mine: {}")))
	}
	check.Must(t, permit(loadWith("", harmless)))
	check.Must(t, permit(loadWith(`mine: {command: "/opt/mine"}`, harmless)))
	check.Must(t, permit(loadWith("mine: {sideEffects: false}", silent)))
}

func TestCatalogShowsOnlyWhatTheAccountCanUse(t *testing.T) {
	t.Parallel()
	c := load(t, routing)
	check.Equal(t, policy.Catalog(c, "team"), turn.Catalog{
		Default: "claude-cli/opus", Agents: []string{"chat", "ops"},
		Models: []turn.Model{{Ref: "claude-cli/opus", Alias: "Opus"}, {Ref: "codex-cli/gpt"}, {Ref: "text/a"}},
	})
	check.Equal(t, policy.Catalog(c, "cheap"), turn.Catalog{
		Default: "text/a", Agents: []string{"chat"}, Models: []turn.Model{{Ref: "text/a"}},
	})
}

func TestDigestFollowsRoutingAlone(t *testing.T) {
	t.Parallel()
	digest := policy.Digest(load(t, routing))
	for _, change := range []struct {
		from, to string
		same     bool
	}{
		{"/bin/text", "/opt/text", true},
		{"secret", "other", true},
		{`{id: "chat"`, `{id: "chat", workspace: "/srv"`, true},
		{`"/bin/text"`, `"/bin/text", serialize: false`, false},
		{`sideEffects: false`, `sideEffects: true`, false},
		{`["w"]`, `["v"]`, false},
		{`["ops"]`, `[]`, false},
		{`"codex-cli/gpt", "text/a"`, `"text/a", "codex-cli/gpt"`, false},
	} {
		changed := load(t, strings.Replace(routing, change.from, change.to, 1))
		same := policy.Digest(changed) == digest
		if same != change.same {
			t.Errorf("%+v: same is %t", change, same)
		}
	}
}
