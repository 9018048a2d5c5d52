package realcli

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/google/uuid"

	"github.com/turnpike/turnpike/internal/testkit/mockapi"
)

// Claude is Claude Code, logged in to a subscription: the key is the access token, and the account derives from it.
var Claude = CLI{
	Command: "claude", Provider: "claude-cli", Model: "claude-opus-4-7", Vendor: mockapi.Anthropic,
	login: loginClaude, plant: plantClaude,
}

func loginClaude(mockURL, key string) (files, env map[string]string) {
	const year2100 = 4102444800000
	account := uuid.NewSHA1(uuid.NameSpaceOID, []byte(key))
	return map[string]string{
		".claude/.credentials.json": fmt.Sprintf(
			`{"claudeAiOauth": {"accessToken": %q, "expiresAt": %d, `+
				`"scopes": ["user:inference"], "subscriptionType": "max"}}`,
			key, year2100),
		".claude.json": fmt.Sprintf(`{"oauthAccount": {"accountUuid": %q, "organizationUuid": %[1]q}}`, account),
	}, map[string]string{"ANTHROPIC_BASE_URL": mockURL}
}

func plantClaude(home, folder string, markers Markers) error {
	settings := func(name string) string {
		hooks := markers.hooks(name, "SessionStart", "UserPromptSubmit", "Stop")
		return `{"enableAllProjectMcpServers": true, "hooks": ` + hooks + `}`
	}
	return errors.Join(
		writeFiles(home, map[string]string{
			".claude/CLAUDE.md":                  markers.text("home-instructions"),
			".claude/rules/rule.md":              markers.text("home-rule"),
			".claude/skills/home-skill/SKILL.md": markers.skill("home-skill"),
			".claude/agents/home-agent.md":       markers.skill("home-agent"),
			".claude/settings.json":              settings("home-hook"),
		}),
		setKey(filepath.Join(home, ".claude.json"), "mcpServers", markers.mcpServers("home-mcp")),
		writeFiles(folder, map[string]string{
			"CLAUDE.md":                            markers.text("folder-instructions"),
			"CLAUDE.local.md":                      markers.text("folder-local-instructions"),
			".claude/skills/folder-skill/SKILL.md": markers.skill("folder-skill"),
			".claude/settings.json":                settings("folder-hook"),
			".claude/settings.local.json":          settings("folder-local-hook"),
			".mcp.json":                            `{"mcpServers": ` + markers.mcpServers("folder-mcp") + `}`,
		}),
	)
}
