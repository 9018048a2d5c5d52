package realcli

import (
	"errors"
	"path/filepath"

	"github.com/turnpike/turnpike/internal/testkit/mockapi"
)

// Gemini is the Gemini CLI, with an API key in its .env file.
var Gemini = CLI{
	Command: "gemini", Provider: "google-gemini-cli", Model: "gemini-2.5-pro", Vendor: mockapi.Gemini,
	login: loginGemini, plant: plantGemini,
}

func loginGemini(mockURL, key string) (files, env map[string]string) {
	return map[string]string{
		".gemini/.env": "GEMINI_API_KEY=" + key + "\n",
		".gemini/settings.json": `{
			"security": {"auth": {"selectedType": "gemini-api-key"}},
			"privacy": {"usageStatisticsEnabled": false},
			"telemetry": {"enabled": false},
			"general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false}
		}`,
	}, map[string]string{"GOOGLE_GEMINI_BASE_URL": mockURL}
}

func plantGemini(home, folder string, markers Markers) error {
	hooks := func(name string) string { return markers.hooks(name, "SessionStart", "BeforeAgent", "AfterAgent") }
	settings := filepath.Join(home, ".gemini/settings.json")
	return errors.Join(
		writeFiles(home, map[string]string{
			".gemini/GEMINI.md":                  markers.text("home-instructions"),
			".gemini/skills/home-skill/SKILL.md": markers.skill("home-skill"),
		}),
		setKey(settings, "hooks", hooks("home-hook")),
		setKey(settings, "mcpServers", markers.mcpServers("home-mcp")),
		writeFiles(folder, map[string]string{
			"GEMINI.md": markers.text("folder-instructions"),
			".gemini/settings.json": `{"hooks": ` + hooks("folder-hook") +
				`, "mcpServers": ` + markers.mcpServers("folder-mcp") + `}`,
		}),
	)
}
