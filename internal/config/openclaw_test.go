package config_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

// checkRoutes takes requests as "account agent model", where - leaves a part out. Each must give exactly the chain, or
// an error with the text after "refused: ".
func checkRoutes(t *testing.T, c *config.Config, routes map[string]string) {
	t.Helper()
	for request, want := range routes {
		parts := strings.Split(strings.ReplaceAll(request+" ", "- ", " "), " ")
		account := parts[0]
		if account == "" {
			account = turn.Operator
		}
		_, chain, err := policy.Route(c, account, turn.Request{Agent: parts[1], Model: parts[2]})
		reason, isRefused := strings.CutPrefix(want, "refused: ")
		if isRefused && !strings.Contains(fmt.Sprint(err), reason) || !isRefused && strings.Join(chain, " ") != want {
			t.Errorf("%s: got %q, %v; want %s", request, chain, err, want)
		}
	}
}

func TestARouteThatCannotRunIsNotedAndSkipped(t *testing.T) {
	t.Parallel()
	c := load(t, `{
		models: {providers: {anthropic: {api: "bedrock-converse-stream"}}},
		agents: {
			defaults: {
				model: {primary: "github-copilot/a", fallbacks: ["bare", "echo-cli/unlisted", "openai-codex/b"]},
				models: {imageModel: {}, "openai-codex/b": {alias: "B"}, "codex-cli/b": {}, "anthropic/*": {}},
			},
			list: [{id: "main"}, {id: "stuck", model: "anthropic/c"}],
		},
	}`)
	checkRoutes(t, c, map[string]string{
		"- - -": "codex-cli/b", "- - github-copilot/a": "codex-cli/b", "- stuck b": "codex-cli/b",
		"- stuck -":             "refused: bedrock-converse-stream",
		"- - echo-cli/unlisted": "refused: not in agents.defaults.models",
		"- - groq/llama":        "refused: add groq: {} under models.providers",
	})
	check.Equal(t, len(c.Skipped), 4)
	catalog := policy.Catalog(c, turn.Operator)
	check.Equal(t, []any{catalog.Default, catalog.Models},
		[]any{"codex-cli/b", []turn.Model{{Ref: "codex-cli/b", Alias: "B"}}})

	onlyStray := load(t, `{agents: {defaults: {models: {imageModel: {}}}}}`)
	checkRoutes(t, onlyStray, map[string]string{"- - echo-cli/a": "refused: not in agents.defaults.models"})
}

func TestAgentRuntimeChoosesTheCLI(t *testing.T) {
	t.Parallel()
	c := load(t, `{
		models: {providers: {openai: {agentRuntime: {id: "codex"}, models: [{id: "api", agentRuntime: {id: "pi"}}]}}},
		agents: {
			defaults: {
				model: {primary: "anthropic/opus", fallbacks: ["openai/gpt", "openai/api", "anthropic/odd"]},
				models: {
					"anthropic/opus": {alias: "O", agentRuntime: {id: "claude-cli"}},
					"anthropic/odd": {agentRuntime: {id: "some-harness"}},
					"anthropic/*": {}, "openai/*": {},
				},
			},
			entries: {
				direct: {models: {"anthropic/opus": {agentRuntime: {id: "openclaw"}}}},
				main: {},
				whole: {agentRuntime: {id: "claude-cli"}},
			},
		},
		accounts: {web: {models: ["anthropic/opus"]}},
	}`)
	checkRoutes(t, c, map[string]string{
		"- - -": "claude-cli/opus codex-cli/gpt openai/api", "- - o": "claude-cli/opus codex-cli/gpt openai/api",
		"- direct -": "anthropic/opus codex-cli/gpt openai/api", "web - -": "claude-cli/opus",
		"- - anthropic/haiku": "anthropic/haiku", "- whole anthropic/haiku": "claude-cli/haiku",
		"- - claude-cli/haiku": "refused: not in agents.defaults.models",
		"- - anthropic/odd":    `refused: unknown provider "some-harness"`,
		"web - openai/gpt":     "refused: not in accounts.web.models",
	})
}

func TestModelPolicyLimitsWhatARequestNames(t *testing.T) {
	t.Parallel()
	c := load(t, `{agents: {
		defaults: {
			model: {primary: "echo-cli/first", fallbacks: ["echo-cli/second"]},
			models: {"echo-cli/a": {alias: "A"}, "echo-cli/listed": {}},
			modelPolicy: {allow: ["A", "openrouter/google/*"]},
		},
		entries: {
			same: {modelPolicy: {}}, free: {modelPolicy: {allow: []}}, none: {modelPolicy: {allow: ["qwen/*"]}},
		},
	}}`)
	const refused = "refused: modelPolicy.allow"
	checkRoutes(t, c, map[string]string{
		"- - -": "echo-cli/first echo-cli/second", "- - echo-cli/first": "echo-cli/first echo-cli/second",
		"- - echo-cli/a": "echo-cli/a", "- - openrouter/google/g": "openrouter/google/g",
		"- free echo-cli/z": "echo-cli/z", "- - echo-cli/second": refused, "- - echo-cli/listed": refused,
		"- - openrouter/googled/g": refused, "- none echo-cli/a": refused,
	})
	_, _, err := policy.Route(c, turn.Operator, turn.Request{Fallbacks: []string{"echo-cli/z"}})
	check.Mentions(t, err, "modelPolicy.allow")
}

// checkKeys compares a part of each provider's address, the source of its key and its problem, as a worker finds them.
func checkKeys(t *testing.T, c *config.Config, wanted map[string]string) {
	t.Helper()
	host := backends.Host{Env: c.HostEnv(os.Environ())}
	for id, want := range wanted {
		driver := c.Providers[id].Driver
		install, err := driver.Probe(t.Context(), host)
		got := fmt.Sprintf("%s key=%s %v", install.Path, driver.Login(host).Source, err)
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s", id, got)
		}
	}
}

func TestABundledAPISeesTheVariablesThatAreHiddenFromCLIs(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "usual")
	t.Setenv("OPENAI_BASE_URL", "")
	t.Setenv("ANTHROPIC_API_KEY", "a proxy's")
	t.Setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:1")
	const hiding = `memorySearch: {apiKey: "${OPENAI_API_KEY}"},
		cliBackends: {"claude-cli": {env: {ANTHROPIC_BASE_URL: "${ANTHROPIC_BASE_URL}"}}}`
	checkKeys(t, load(t, `{agents: {defaults: {model: "openai/gpt", `+hiding+`}}}`), map[string]string{
		"openai": "key=OPENAI_API_KEY <nil>", "anthropic": "key= ANTHROPIC_BASE_URL is set",
	})
	checkKeys(t, load(t, `{agents: {defaults: {`+hiding+`}}}`), map[string]string{"openai": "has no key"})
}

func TestNamesKeepTheMeaningThatTheFileGivesThem(t *testing.T) {
	t.Parallel()
	c := load(t, `{
		models: {providers: {
			kimi: {apiKey: "k"},
			"openai-codex": {api: "openai-codex-responses", baseUrl: "http://127.0.0.1:1"},
			codex: {api: "openai-codex-responses", baseUrl: "https://chatgpt.com/backend-api"},
		}},
		agents: {
			defaults: {
				cliBackends: {kimi: {command: "kimi"}},
				model: {primary: "openai-codex/a", fallbacks: ["codex/b", "moonshotai/c", "fast"]},
				models: {fast: {}, "echo-cli/d": {alias: "fast"}}, modelPolicy: {},
			},
			entries: {guest: {}, Main: {}},
		},
	}`)
	checkRoutes(t, c, map[string]string{"- - -": "codex-cli/b echo-cli/d"})
	check.Equal(t, []any{c.DefaultAgent, c.Providers["kimi"].Driver.Traits().TakesHistory}, []any{"main", false})
}

func TestASkippedModelIsLogged(t *testing.T) {
	t.Parallel()
	path := check.Write(t, t.TempDir(), "c", `{agents: {defaults: {model: "amazon-bedrock/a"}}}`)
	reloader, err := config.Open(path, nil, func(*config.Config) error { return nil })
	check.Must(t, err)
	var logged strings.Builder
	log := zerolog.New(zerolog.SyncWriter(&logged))
	reloader.Watch(nil, log)()
	reloader.Reload(log)
	check.Equal(t, strings.Count(logged.String(), "skips amazon-bedrock/a"), 2)
}

func TestAUsualKeyGoesOnlyToItsOwnAddress(t *testing.T) {
	for name := range strings.FieldsSeq("OPENROUTER GROQ XAI MISTRAL ZAI ANTHROPIC GEMINI DEEPSEEK " +
		"MOONSHOT VLLM TOGETHER") {
		t.Setenv(name+"_API_KEY", "usual")
		t.Setenv(name+"_BASE_URL", "")
	}
	for _, name := range []string{"ANTHROPIC_API_KEY", "DEEPSEEK_API_KEY", "GOOGLE_GEMINI_BASE_URL"} {
		t.Setenv(name, "")
	}
	t.Setenv("XAI_BASE_URL", "http://127.0.0.1:1")
	c := load(t, `{
		env: {vars: {ANTHROPIC_API_KEY: "inline", DEEPSEEK_API_KEY: "${DEEPSEEK_API_KEY}"}},
		models: {providers: {
			groq: {baseUrl: "https://api.groq.com.example.com/v1"},
			zai: {baseUrl: "https://api.z.ai/api/coding/paas/v4", apiKey: "ZAI_API_KEY"},
			google: {api: "google-generative-ai", baseUrl: "https://generativelanguage.googleapis.com/v1beta"},
			moonshot: {baseUrl: "https://api.moonshot.cn/v1"},
			vllm: {baseUrl: "http://127.0.0.1:1/v1", apiKey: "VLLM_API_KEY"},
			together: {baseUrl: "http://127.0.0.1:1/v1", apiKey: "TOGETHER_API_KEY"},
			alpha: {baseUrl: "https://generativelanguage.googleapis.com/v1alpha/openai"},
			copy: {baseUrl: "https://openrouter.ai/api/v1"},
			unset: {baseUrl: "http://127.0.0.1:1", apiKey: "${TURNPIKE_TEST_UNSET}"},
		}},
		agents: {defaults: {model: {primary: "OpenRouter/auto", fallbacks: ["xai/a", "deepseek/a", "ollama/a"]}}},
	}`)
	checkKeys(t, c, map[string]string{
		"openrouter": "https://openrouter.ai/api/v1 key=OPENROUTER_API_KEY <nil>",
		"google":     "https://generativelanguage.googleapis.com/v1beta/openai key=GEMINI_API_KEY <nil>",
		"anthropic":  "key=ANTHROPIC_API_KEY <nil>", "zai": "coding/paas/v4 key=ZAI_API_KEY <nil>",
		"groq": "key= <nil>", "copy": "key= <nil>", "ollama": "http://127.0.0.1:11434 key= <nil>",
		"xai": "key= XAI_BASE_URL is set", "deepseek": "set DEEPSEEK_API_KEY", "unset": "TURNPIKE_TEST_UNSET is unset",
		"moonshot": "api.moonshot.cn/v1 key=MOONSHOT_API_KEY <nil>", "vllm": "key=VLLM_API_KEY <nil>",
		"together": `key= models.providers.together.baseUrl is not the vendor's`, "alpha": "v1alpha/openai key=",
	})
	check.Equal(t, c.Providers["openrouter"].Config.Model("auto"), "openrouter/auto")
	check.Equal(t, c.HostEnv([]string{"OPENROUTER_API_KEY=k", "GEMINI_API_KEY=k"}), []string{"GEMINI_API_KEY=k"})
	check.Mentions(t, c.CheckRef("mistral/unnamed"), "unknown provider")
}

func TestAModelsEntrySaysWhatItTakes(t *testing.T) {
	t.Parallel()
	c := load(t, `{models: {providers: {local: {baseUrl: "http://127.0.0.1:1", models: [
		{id: "thinks", reasoning: true}, {id: "plain"},
		{id: "fixed", reasoning: true, compat: {supportsReasoningEffort: false}},
	]}}}}`)
	for model, ignored := range map[string]int{"thinks": 0, "plain": 1, "fixed": 1, "unlisted": 1} {
		setup := backends.Setup{Model: model, Think: turn.ThinkLow}
		check.Equal(t, len(c.Providers["local"].Driver.Traits().Ignores(setup)), ignored)
	}
}

func TestEveryErrorIsReportedOnceInTheFilesOrder(t *testing.T) {
	t.Parallel()
	_, err := loadFile(check.Write(t, t.TempDir(), "c", `{
		session: {reset: {atHour: 24}},
		auth: {tokens: [{token: "${TURNPIKE_TEST_UNSET}", acount: "a"}]},
		agents: {list: [7], defaults: {cliBackends: {x: {command: "x", output: "xml"}}}},
		mcp: {servers: {a: {url: "${TURNPIKE_TEST_UNSET}"}}},
	}`))
	var keys []string
	for line := range strings.SplitSeq(fmt.Sprint(err), "\n") {
		keys = append(keys, strings.Split(line, ": ")[1])
	}
	check.Equal(t, keys, []string{
		"session.reset.atHour", "auth.tokens[0].token", "auth.tokens[0].acount",
		"agents.defaults.cliBackends.x.output", "agents.list[0]", "mcp.servers.a.url",
	})
}

func TestSessionIdleOverridesTheWarmIdleOnlyWhenSet(t *testing.T) {
	t.Parallel()
	check.Equal(t, load(t, "{}").MCP.SessionIdle(time.Minute), time.Minute)
	check.Equal(t, load(t, "{mcp: {sessionIdleTtlMs: 3600000}}").MCP.SessionIdle(time.Minute), time.Hour)
	check.Equal(t, load(t, "{mcp: {sessionIdleTtlMs: 0}}").MCP.SessionIdle(time.Minute) > 10*365*24*time.Hour, true)
}

func TestAWorkspaceCannotNameAServerAfterOurs(t *testing.T) {
	t.Parallel()
	content := `{"mcpServers": {"caller": {"command": "a"}, "openclaw": {"command": "a"}, "fine": {"command": "a"}}}`
	servers, problems := config.ParseMCPFile(".mcp.json", []byte(content), nil)
	check.Equal(t, []int{len(servers), len(problems)}, []int{1, 2})
}
