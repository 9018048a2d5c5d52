package claude

import (
	"cmp"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
)

// transport follows the user's own args, since the last of a repeated flag wins. With the snapshot off,
// a resumed session takes the system prompt that it is given, and its file stays small.
var transport = []string{
	"-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose", "--include-partial-messages",
	"--system-prompt-snapshot", "off",
}

// workspaceTools are those on offer under PolicyWorkspace, where acceptEdits limits what they may do.
var workspaceTools = []string{"Read", "Glob", "Grep", "Edit", "Write", "NotebookEdit", "Bash"}

// command is everything that decides how one process is started.
type command struct {
	backends.Launch
	home      home
	login     login
	folder    folder
	sessionID string
	// written is the user's args or resumeArgs, or nil if there are none.
	written      []string
	restrictions restrictions
	// restoredBytes is the size of the session file that the process resumes.
	restoredBytes int64
}

// writtenArgs returns the user's own arguments for a new or a resumed session.
func writtenArgs(config backends.Config, resume bool, sessionID string) []string {
	written := slices.Clone(config.Args)
	if resume && config.ResumeArgs != nil {
		written = slices.Clone(config.ResumeArgs)
	}
	for index, arg := range written {
		written[index] = strings.ReplaceAll(arg, "{sessionId}", sessionID)
	}
	return written
}

// textOnly reports whether the model has no shell, file or web tool.
func (c command) textOnly() bool {
	return c.written == nil && c.Setup.Policy != backends.PolicyWorkspace && c.Setup.Policy != backends.PolicyFull
}

// turnedOff reports whether Claude has been told to do without a tool.
func (c command) turnedOff(tool string) bool {
	if tool == "Skill" && len(c.Setup.Skills) > 0 {
		return false
	}
	return c.textOnly() && !comesWithServers(tool, c.Setup.MCP)
}

// isolated reports whether instructions and hooks are off, as they are unless the user's args ask for settings.
func (c command) isolated() bool {
	return !hasFlag(c.written, "--setting-sources") && !hasFlag(c.written, "--settings")
}

// loadsSettings reports whether the user's args have Claude load one of the workspace's settings files, with its hooks.
func (c command) loadsSettings(source string) bool {
	if sources, given := flagValue(c.written, "--setting-sources"); given {
		return slices.Contains(strings.Split(strings.ReplaceAll(sources, " ", ""), ","), source)
	}
	return !c.isolated()
}

// runsUsersHooks reports whether the process is given hooks from the user's own settings.
func (c command) runsUsersHooks() bool { return len(c.restrictions.Hooks.PreToolUse) > 0 }

func (c command) args() []string {
	args := slices.Concat(c.written, transport, c.sessionArgs(), c.policyArgs(), effortArgs(c.Setup.Think))
	if c.Setup.Model != "" {
		args = append(args, c.home.config.ModelArg+"="+c.Setup.Model)
	}
	if !hasFlag(c.written, "--settings") {
		args = append(args, "--settings", c.folder.settings())
	}
	// Once hooks are on, only this keeps the workspace's from running too.
	if c.written == nil || c.isolated() && c.runsUsersHooks() {
		args = append(args, "--setting-sources", "")
	}
	if len(c.Setup.Skills) > 0 {
		args = append(args, "--plugin-dir", c.folder.plugin(), "--allowedTools", "Skill")
	}
	if c.written == nil || *c.home.config.BundleMCP {
		args = append(args, "--strict-mcp-config", "--mcp-config", c.folder.mcpConfig())
	}
	for _, server := range c.Setup.MCP {
		args = append(args, "--allowedTools", toolPrefix(server))
	}
	return args
}

func (c command) sessionArgs() []string {
	switch {
	case hasFlag(c.written, "--resume") || hasFlag(c.written, "-r"):
		return nil
	case c.Resume == nil && hasFlag(c.written, "--session-id"):
		return nil
	case c.Resume == nil:
		return []string{"--session-id", c.sessionID}
	case c.home.config.Identity != "":
		return []string{"--resume", c.sessionID, "--allow-account-switch"}
	default:
		return []string{"--resume", c.sessionID}
	}
}

func (c command) policyArgs() []string {
	mode, tools := "dontAsk", []string{}
	switch c.Setup.Policy {
	case backends.PolicyFull:
		mode, tools = "bypassPermissions", []string{"default"}
	case backends.PolicyWorkspace:
		mode, tools = "acceptEdits", slices.Clone(workspaceTools)
	default:
		if c.written != nil {
			mode = ""
		}
	}
	mode = cmp.Or(c.restrictions.Permissions.DefaultMode, mode)
	if len(c.Setup.Skills) > 0 && c.Setup.Policy != backends.PolicyFull {
		tools = append(tools, "Skill")
	}
	switch {
	case c.written == nil:
		return []string{"--permission-mode", mode, "--tools", strings.Join(tools, ",")}
	case mode == "" || hasFlag(c.written, "--permission-mode"):
		return nil
	default:
		return []string{"--permission-mode", mode}
	}
}

func (c command) env() []string {
	// Claude's folder is a private one, so sessions, memory and hooks are not the user's. The login alone stays where
	// it is, and that is also where a refreshed token goes.
	own := []string{
		configDirVariable + "=" + c.folder.config(), "CLAUDE_CODE_PROJECT_DIR_NAME=" + projectName, "CLAUDE_CODE_TMPDIR=" + c.folder.temp(),
		"CLAUDE_SECURESTORAGE_CONFIG_DIR=" + c.home.loginStore,
	}
	if c.login.stored {
		own = append(own, "ANTHROPIC_API_KEY="+string(c.login.Secret))
	}
	if c.isolated() {
		own = append(own, "CLAUDE_CODE_DISABLE_CLAUDE_MDS=1")
	}
	if c.textOnly() {
		// A model without tools has no use for the host's details, or the git status of a folder above the workspace.
		own = append(own, "CLAUDE_CODE_DISABLE_ENVIRONMENT_INFO=1", "CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS=1")
	}
	if c.textOnly() && !slices.ContainsFunc(c.Setup.MCP, func(server backends.MCPServer) bool { return server.Command != "" }) {
		// Claude logs there for each MCP server. Programs that it starts would miss the user's own cache.
		own = append(own, "XDG_CACHE_HOME="+c.folder.temp())
	}
	if slices.ContainsFunc(c.Setup.MCP, isBridge) {
		own = append(own, backends.TokenVariable+"="+c.Token)
	}
	// A skill's variables count as inherited, so that none of them replaces the login.
	return c.home.config.Environ(backends.Config{}.Environ(c.Host.Env, c.Setup.Env...), own...)
}

// flagValue returns what follows a flag, as the next argument or after an equals sign.
func flagValue(args []string, flag string) (value string, found bool) {
	for index, arg := range args {
		if joined, isJoined := strings.CutPrefix(arg, flag+"="); isJoined {
			return joined, true
		}
		if arg == flag {
			return strings.Join(args[index+1:min(index+2, len(args))], ""), true
		}
	}
	return "", false
}

func hasFlag(args []string, flag string) bool {
	_, found := flagValue(args, flag)
	return found
}
