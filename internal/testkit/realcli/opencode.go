package realcli

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/turnpike/turnpike/internal/testkit/mockapi"
)

// OpenCode is OpenCode, with the mock as a provider in its config and a key for it in its auth.json.
var OpenCode = CLI{
	Command: "opencode", Provider: "opencode-cli", Model: "mock/first", Vendor: mockapi.OpenAIChat,
	login: loginOpenCode, plant: plantOpenCode,
}

// OpenCodeConfig is the path in the home of OpenCode's config.
const OpenCodeConfig = ".config/opencode/opencode.json"

func loginOpenCode(mockURL, key string) (files, env map[string]string) {
	const model = `{"reasoning": true, "modalities": {"input": ["text", "image"], "output": ["text"]}}`
	return map[string]string{
		".local/share/opencode/auth.json": fmt.Sprintf(`{"mock": {"type": "api", "key": %q}}`, key),
		OpenCodeConfig: fmt.Sprintf(`{
			"model": "mock/first", "enabled_providers": ["mock"], "autoupdate": false, "share": "disabled",
			"provider": {"mock": {
				"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": "%s/v1"},
				"models": {"first": %s, "second": %[2]s, "blind": {}}
			}}
		}`, mockURL, model),
	}, map[string]string{"OPENCODE_DISABLE_MODELS_FETCH": "true"}
}

func plantOpenCode(home, folder string, markers Markers) error {
	server := func(name string) string {
		return fmt.Sprintf(`{%q: {"type": "local", "command": ["sh", "-c", %s]}}`, name, markers.command(name))
	}
	plugin := func(name string) string {
		return `require("child_process").execSync(` + markers.command(name) + `); export const P = async () => ({})`
	}
	config := filepath.Join(home, OpenCodeConfig)
	return errors.Join(
		writeFiles(home, map[string]string{
			".config/opencode/AGENTS.md":                  markers.text("home-instructions"),
			".config/opencode/plugins/plugin.js":          plugin("home-plugin"),
			".config/opencode/skills/home-skill/SKILL.md": markers.skill("home-skill"),
			".opencode/plugins/plugin.js":                 plugin("dot-plugin"),
			".claude/CLAUDE.md":                           markers.text("claude-instructions"),
			".agents/skills/shared-skill/SKILL.md":        markers.skill("shared-skill"),
			"rules.md":                                    markers.text("home-rules"),
		}),
		setKey(config, "mcp", server("home-mcp")),
		setKey(config, "instructions", fmt.Sprintf("[%q]", filepath.Join(home, "rules.md"))),
		writeFiles(folder, map[string]string{
			"AGENTS.md":                   markers.text("folder-instructions"),
			"nested/AGENTS.md":            markers.text("nested-instructions"),
			".opencode/plugins/plugin.js": plugin("folder-plugin"),
			"opencode.json":               `{"mcp": ` + server("folder-mcp") + `}`,
		}),
	)
}
