package codex

import (
	"cmp"
	"maps"
	"path/filepath"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
)

const (
	openAI = "openai"
	// ownProvider is the built-in OpenAI provider spelled out, because a built-in one's retries can't be set.
	ownProvider = "turnpike-openai"
	// bearerVariable carries a provider's inline token, so that the token is not written to the private home.
	bearerVariable = "TURNPIKE_CODEX_PROVIDER_TOKEN"
)

// keptSettings are the keys of the user's config.toml that say where and how a model is reached.
var keptSettings = []string{
	"chatgpt_base_url", "forced_login_method", "forced_chatgpt_workspace_id", "oss_provider", "service_tier",
	"model_context_window", "model_auto_compact_token_limit",
}

var (
	// unwantedFeatures reach into the user's account or home, start work after a turn, or retry without end.
	unwantedFeatures = []string{
		"apps", "plugins", "hooks", "memories", "goals", "tool_suggest", "skill_mcp_dependency_install", "shell_snapshot",
		"image_generation", "browser_use", "computer_use", "unbounded_connection_retries",
	}
	toolFeatures = []string{"shell_tool", "view_image", "sleep_tool"}
)

// processSettings returns the private config.toml, and the variables that it refers to.
func (u user) processSettings(login login, setup backends.Setup, workingDir string) (settings table, env []string) {
	features := table{}
	for _, name := range unwantedFeatures {
		features[name] = false
	}
	settings = table{
		"features":                    features,
		"check_for_update_on_startup": false,
		"analytics":                   table{"enabled": false},
		"agents":                      table{"enabled": false},
		"skills":                      table{"include_instructions": false, "bundled": table{"enabled": false}},
		"tools":                       table{"experimental_request_user_input": table{"enabled": false}},
		"project_doc_max_bytes":       0,
		// No parent counts as a project, and the folder's own settings, hooks and rules are not trusted.
		"project_root_markers":       []string{},
		"projects":                   table{workingDir: table{"trust_level": "untrusted"}},
		"cli_auth_credentials_store": "file",
	}
	if !clihome.HasTools(setup.Policy) {
		for _, name := range toolFeatures {
			features[name] = false
		}
	}
	if login.handedOver() {
		settings["cli_auth_credentials_store"] = "ephemeral"
	}
	for _, key := range keptSettings {
		if value, set := u.settings[key]; set {
			settings[key] = value
		}
	}
	if catalog := text(u.settings, "model_catalog_json"); catalog != "" {
		settings["model_catalog_json"] = u.resolve(catalog)
	}
	id, provider := u.quickProvider(login)
	if token := text(provider, "experimental_bearer_token"); token != "" {
		delete(provider, "experimental_bearer_token")
		provider["env_key"], env = cmp.Or(text(provider, "env_key"), bearerVariable), []string{bearerVariable + "=" + token}
	}
	settings["model_provider"] = id
	if provider != nil {
		settings["model_providers"] = table{id: provider}
	}
	return settings, env
}

func (l login) handedOver() bool { return l.apiKey != "" || l.inKeyring }

// resolve finds a path from the user's config.toml, as Codex would.
func (u user) resolve(path string) string {
	if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
		return filepath.Join(u.getenv("HOME"), rest)
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(u.home, path)
}

// quickProvider returns the user's provider with one retry, since waiting and falling back are Turnpike's job.
func (u user) quickProvider(login login) (string, table) {
	id, provider := u.provider()
	provider = maps.Clone(provider)
	if id == openAI {
		id, provider = ownProvider, table{
			"name": "OpenAI", "requires_openai_auth": true, "supports_websockets": true, "supports_standalone_web_search": true,
			"env_http_headers": table{"OpenAI-Organization": "OPENAI_ORGANIZATION", "OpenAI-Project": "OPENAI_PROJECT"},
		}
		url := text(u.settings, "openai_base_url")
		if login.apiKey != "" {
			// A key in the environment belongs to the address beside it.
			url = cmp.Or(url, u.getenv("OPENAI_BASE_URL"))
		}
		if url != "" {
			provider["base_url"] = url
		}
	}
	// Only a provider that the user defined has a name; the other built-in ones take no such settings.
	if text(provider, "name") != "" {
		provider["request_max_retries"], provider["stream_max_retries"] = 0, 1
	}
	return id, provider
}
