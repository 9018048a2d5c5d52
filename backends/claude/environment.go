package claude

import (
	"slices"

	"github.com/turnpike/turnpike/backends"
)

// configDirVariable moves the folder in which Claude keeps its settings and sessions.
const configDirVariable = "CLAUDE_CONFIG_DIR"

// foreignVariables are never passed on. They would tie the process to a Claude Code session that started the worker,
// or undo what a turn asks for.
var foreignVariables = []string{
	"CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_MESSAGING_SOCKET",
	"CLAUDE_CODE_MESSAGING_TOKEN", "CLAUDE_CODE_SSE_PORT", "CLAUDE_CODE_REMOTE", "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST",
	"CLAUDE_CODE_OAUTH_TOKEN_FILE_DESCRIPTOR", "CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR", "CLAUDE_CODE_PLUGIN_DIRS",
	"CLAUDE_CODE_PLUGIN_SEED_DIR", "CLAUDE_CODE_PLUGIN_CACHE_DIR", "CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE",
	"CLAUDE_CODE_EFFORT_LEVEL", "CLAUDE_CODE_SKIP_PROMPT_HISTORY",
}

// defaultEnv holds the switches that a backend's env may override.
func defaultEnv() map[string]string {
	return map[string]string{
		// One retry covers a refreshed token and a dropped connection. Claude's own ten take three minutes.
		"CLAUDE_CODE_MAX_RETRIES": "1",
		// Text goes only to the model that was asked for.
		"CLAUDE_CODE_NO_MODEL_FALLBACK":          "1",
		"CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP": "1",
		// These would start turns that nobody asked for.
		"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
		"CLAUDE_CODE_DISABLE_CRON":             "1",
		// These would show the model text that is not in the conversation.
		"CLAUDE_CODE_DISABLE_AUTO_MEMORY":    "1",
		"CLAUDE_CODE_DISABLE_BUNDLED_SKILLS": "1",
		"CLAUDE_CODE_DISABLE_FILE_MENTIONS":  "1",
		"DISABLE_AUTOUPDATER":                "1",
	}
}

// env returns the whole environment of the process.
func (c command) env() []string {
	// Claude's folder is a private one, so sessions, memory and hooks are not the user's. The login alone stays where
	// it is, and that is also where a refreshed token goes.
	own := []string{
		configDirVariable + "=" + c.folder.config(),
		"CLAUDE_CODE_PROJECT_DIR_NAME=" + projectName,
		"CLAUDE_CODE_TMPDIR=" + c.folder.temp(),
		"CLAUDE_SECURESTORAGE_CONFIG_DIR=" + c.user.loginStore,
	}
	if c.login.stored {
		own = append(own, "ANTHROPIC_API_KEY="+string(c.login.public.Secret))
	}
	if c.isolated() {
		own = append(own, "CLAUDE_CODE_DISABLE_CLAUDE_MDS=1")
	}
	if c.textOnly() {
		// A model without tools has no use for the host's details, or the git status of a folder above the workspace.
		own = append(own, "CLAUDE_CODE_DISABLE_ENVIRONMENT_INFO=1", "CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS=1")
	}
	isProgram := func(server backends.MCPServer) bool { return server.Command != "" }
	if c.textOnly() && !slices.ContainsFunc(c.setup.MCP, isProgram) {
		// Claude writes a log for each MCP server into the cache folder, so that is made private too. This is not done
		// if Claude may start programs, since those need the user's own cache.
		own = append(own, "XDG_CACHE_HOME="+c.folder.temp())
	}
	if c.asks() {
		// A command is approved for the workspace, so an earlier one must not leave the shell in another folder.
		own = append(own, "CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR=1")
	}
	if slices.ContainsFunc(c.setup.MCP, isBridge) {
		own = append(own, backends.TokenVariable+"="+c.launch.Token)
	}
	// A skill's variables count as inherited, so that none of them replaces the login.
	return c.user.config.Environ(backends.Config{}.Environ(c.launch.Host.Env, c.setup.Env...), own...)
}
