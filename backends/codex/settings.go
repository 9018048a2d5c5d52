package codex

import (
	"cmp"
	"maps"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/codex/restrictions"
	"github.com/turnpike/turnpike/backends/internal/clisettings"
)

const (
	openAI = "openai"
	// ownProvider names a copy of the built-in OpenAI provider. The retries of a built-in one cannot be set.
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
		"apps", "plugins", "hooks", "memories", "goals", "tool_suggest", "skill_mcp_dependency_install",
		"shell_snapshot", "image_generation", "browser_use", "computer_use", "unbounded_connection_retries",
	}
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
		"thread_unload_delay_secs":    0,
		// These two keep Codex from loading the settings, hooks and rules of the workspace and the folders above it.
		"project_root_markers":       []string{},
		"projects":                   table{workingDir: table{"trust_level": "untrusted"}},
		"cli_auth_credentials_store": "file",
	}
	if !clihome.HasTools(setup.Policy) {
		for _, name := range restrictions.ToolFeatures {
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
		settings["model_catalog_json"] = clisettings.Resolve(catalog, u.home, u.getenv("HOME"))
	}
	id, provider := u.providerWithOneRetry(login)
	if token := text(provider, "experimental_bearer_token"); token != "" {
		delete(provider, "experimental_bearer_token")
		provider["env_key"] = cmp.Or(text(provider, "env_key"), bearerVariable)
		env = []string{bearerVariable + "=" + token}
	}
	settings["model_provider"] = id
	if provider != nil {
		settings["model_providers"] = table{id: provider}
	}
	return settings, env
}

// providerWithOneRetry returns the id and settings of the user's provider. Its retries are cut to one, since waiting
// and falling back are Turnpike's job.
func (u user) providerWithOneRetry(login login) (string, table) {
	id, provider := u.provider()
	provider = maps.Clone(provider)
	if id == openAI {
		id = ownProvider
		headers := table{"OpenAI-Organization": "OPENAI_ORGANIZATION", "OpenAI-Project": "OPENAI_PROJECT"}
		provider = table{
			"name": "OpenAI", "requires_openai_auth": true, "env_http_headers": headers,
			"supports_websockets": true, "supports_standalone_web_search": true,
		}
		url := text(u.settings, "openai_base_url")
		if login.apiKey != "" {
			// OPENAI_BASE_URL applies only to a key that also comes from the environment.
			url = cmp.Or(url, u.getenv("OPENAI_BASE_URL"))
		}
		if url != "" {
			provider["base_url"] = url
		}
	}
	// Only a provider that the user defined has a name; the other built-in ones take no such settings.
	if text(provider, "name") != "" {
		provider["request_max_retries"] = 0
		provider["stream_max_retries"] = 1
	}
	return id, provider
}
