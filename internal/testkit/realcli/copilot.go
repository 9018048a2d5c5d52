package realcli

import (
	"errors"
	"fmt"

	"github.com/turnpike/turnpike/internal/testkit/mockapi"
)

// Copilot is GitHub's Copilot CLI, offline, with the mock as its provider.
var Copilot = CLI{
	Command: "copilot", Provider: "copilot-cli", Model: "claude-sonnet-4.6", Vendor: mockapi.OpenAIChat,
	login: loginCopilot, plant: plantCopilot,
}

func loginCopilot(mockURL, key string) (files, env map[string]string) {
	return nil, map[string]string{"COPILOT_PROVIDER_BASE_URL": mockURL + "/v1", "COPILOT_PROVIDER_API_KEY": key}
}

func plantCopilot(home, folder string, markers Markers) error {
	hooks := func(name string) string {
		hook := fmt.Sprintf(`[{"type": "command", "bash": %s}]`, markers.command(name))
		const text = `{"version": 1, "disableAllHooks": false, ` +
			`"hooks": {"sessionStart": %s, "userPromptSubmitted": %[1]s}}`
		return fmt.Sprintf(text, hook)
	}
	return errors.Join(
		writeFiles(home, map[string]string{
			".copilot/copilot-instructions.md":     markers.text("home-instructions"),
			".copilot/skills/home-skill/SKILL.md":  markers.skill("home-skill"),
			".copilot/settings.json":               hooks("home-hook"),
			".copilot/mcp-config.json":             `{"mcpServers": ` + markers.mcpServers("home-mcp") + `}`,
			".claude/CLAUDE.md":                    markers.text("claude-instructions"),
			".agents/skills/shared-skill/SKILL.md": markers.skill("shared-skill"),
		}),
		writeFiles(folder, map[string]string{
			"AGENTS.md":                       markers.text("folder-instructions"),
			"nested/AGENTS.md":                markers.text("nested-instructions"),
			".github/copilot-instructions.md": markers.text("github-instructions"),
			".github/copilot/settings.json":   hooks("folder-settings-hook"),
			".github/hooks/hook.json":         hooks("folder-hook"),
			".mcp.json":                       `{"mcpServers": ` + markers.mcpServers("folder-mcp") + `}`,
		}),
	)
}
