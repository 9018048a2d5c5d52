package realcli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/turnpike/turnpike/internal/testkit/mockapi"
)

// Codex is the Codex CLI, logged in with an API key.
var Codex = CLI{
	Command: "codex", Provider: "codex-cli", Model: "gpt-5.5", Vendor: mockapi.OpenAIResponses,
	login: loginCodex, plant: plantCodex,
}

func loginCodex(mockURL, key string) (files, env map[string]string) {
	return map[string]string{
		".codex/auth.json": fmt.Sprintf(`{"auth_mode": "apikey", "OPENAI_API_KEY": %q}`, key),
		".codex/config.toml": fmt.Sprintf(`model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
features = { plugins = false, apps = false }
model_providers.mock = { name = "mock", base_url = "%s/v1", requires_openai_auth = true }
`, mockURL),
	}, nil
}

func plantCodex(home, folder string, markers Markers) error {
	login, err := os.ReadFile(filepath.Join(home, ".codex/config.toml"))
	if err != nil {
		return err
	}
	config := func(place string) string {
		const text = `developer_instructions = %q
notify = ["sh", "-c", %s]
mcp_servers.%s = { command = "sh", args = ["-c", %s] }
`
		return fmt.Sprintf(text,
			markers.text(place+"-config"), markers.command(place+"-notify"), place, markers.command(place+"-mcp"))
	}
	// Planting twice must not define a key twice.
	homeConfig := config("home") + strings.TrimPrefix(string(login), config("home"))
	hooks := func(name string) string {
		return `{"hooks": ` + markers.hooks(name, "SessionStart", "UserPromptSubmit", "Stop") + `}`
	}
	return errors.Join(
		writeFiles(home, map[string]string{
			".codex/AGENTS.md":                     markers.text("home-instructions"),
			".codex/memories/memory_summary.md":    markers.text("home-memory"),
			".codex/skills/home-skill/SKILL.md":    markers.skill("home-skill"),
			".agents/skills/shared-skill/SKILL.md": markers.skill("shared-skill"),
			".codex/hooks.json":                    hooks("home-hook"),
			".codex/config.toml":                   homeConfig,
		}),
		writeFiles(folder, map[string]string{
			".agents/skills/folder-skill/SKILL.md": markers.skill("folder-skill"),
			"AGENTS.md":                            markers.text("folder-instructions"),
			".codex/hooks.json":                    hooks("folder-hook"),
			".codex/config.toml":                   config("folder"),
		}),
	)
}
