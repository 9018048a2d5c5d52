package claude

import (
	"cmp"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
)

// transport holds the flags for stream-json. They come after the user's own args, since the last of a repeated flag
// wins. With the snapshot off, a resumed session takes the system prompt that it is given, and its file stays small.
var transport = []string{
	"-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose",
	"--include-partial-messages", "--system-prompt-snapshot", "off",
}

// workspaceTools are those on offer under PolicyWorkspace, where acceptEdits limits what they may do.
var workspaceTools = []string{"Read", "Glob", "Grep", "Edit", "Write", "NotebookEdit", "Bash"}

// command is everything that decides how one process is started.
type command struct {
	launch backends.Launch
	// setup is that of the launch, until Adapt changes it.
	setup     backends.Setup
	user      user
	login     login
	folder    folder
	sessionID string
	// userArgs is the user's args or resumeArgs, or nil if there are none.
	userArgs     []string
	restrictions restrictions
	// restoredBytes is the size of the session file that the process resumes.
	restoredBytes int64
	// open is the batch of calls with which that file ends.
	open openBatch
	// refusesForcing says, for each model that has had a forced choice, whether it must be asked in words.
	refusesForcing map[string]bool
}

// userArgsOf returns the user's own arguments for a new or a resumed session.
func userArgsOf(config backends.Config, resume bool, sessionID string) []string {
	args := slices.Clone(config.Args)
	if resume && config.ResumeArgs != nil {
		args = slices.Clone(config.ResumeArgs)
	}
	for index, arg := range args {
		args[index] = strings.ReplaceAll(arg, "{sessionId}", sessionID)
	}
	return args
}

// textOnly reports whether the model has no shell, file or web tool.
func (c command) textOnly() bool {
	return c.userArgs == nil && c.setup.Policy != backends.PolicyWorkspace && c.setup.Policy != backends.PolicyFull
}

// turnedOff reports whether Claude has been told to do without a tool.
func (c command) turnedOff(tool string) bool {
	if tool == "Skill" && len(c.setup.Skills) > 0 {
		return false
	}
	return c.textOnly() && !comesWithServers(tool, c.servers())
}

// isolated reports whether instructions and hooks are off, as they are unless the user's args ask for settings.
func (c command) isolated() bool {
	return !hasFlag(c.userArgs, "--setting-sources") && !hasFlag(c.userArgs, "--settings")
}

// loadsSettings reports whether the user's args have Claude load one of the workspace's settings files, with its hooks.
func (c command) loadsSettings(source string) bool {
	if sources, given := flagValue(c.userArgs, "--setting-sources"); given {
		return slices.Contains(strings.Split(strings.ReplaceAll(sources, " ", ""), ","), source)
	}
	return !c.isolated()
}

// runsUsersHooks reports whether the process is given hooks from the user's own settings.
func (c command) runsUsersHooks() bool {
	return len(c.restrictions.Hooks.PreToolUse)+len(c.restrictions.Hooks.PermissionRequest) > 0
}

func (c command) args() []string {
	args := slices.Concat(c.userArgs, transport, c.sessionArgs(), c.policyArgs(), effortArgs(c.setup.Think))
	if c.setup.Model != "" {
		args = append(args, c.user.config.ModelArg+"="+c.setup.Model)
	}
	if !hasFlag(c.userArgs, "--settings") {
		args = append(args, "--settings", c.folder.settings())
	}
	// This keeps Claude from loading the workspace's settings. With the user's own args they are loaded with hooks
	// off, which is not possible once the user's hooks have to run.
	if c.userArgs == nil || c.isolated() && c.runsUsersHooks() {
		args = append(args, "--setting-sources", "")
	}
	if len(c.setup.Skills) > 0 {
		args = append(args, "--plugin-dir", c.folder.plugin(), "--allowedTools", "Skill")
	}
	if c.userArgs == nil || *c.user.config.BundleMCP {
		args = append(args, "--strict-mcp-config", "--mcp-config", c.folder.mcpConfig())
	}
	for _, server := range c.setup.MCP {
		args = append(args, "--allowedTools", toolPrefix(server))
	}
	// A spare process is started before it is known whether there are functions.
	args = append(args, "--allowedTools", toolPrefix(callerServer))
	if c.asks() {
		args = append(args, "--permission-prompt-tool", "stdio")
	}
	if len(c.open.calls) > 0 {
		// Claude would otherwise close the calls as interrupted, and drop their results when they come.
		args = append(args, "--resume-session-at", c.open.lastEntry)
	}
	return args
}

// sessionArgs returns the flags that name the session, unless the user's own args do.
func (c command) sessionArgs() []string {
	switch {
	case hasFlag(c.userArgs, "--resume") || hasFlag(c.userArgs, "-r"):
		return nil
	case c.launch.Resume == nil && hasFlag(c.userArgs, "--session-id"):
		return nil
	case c.launch.Resume == nil:
		return []string{"--session-id", c.sessionID}
	case c.user.config.Identity != "":
		return []string{"--resume", c.sessionID, "--allow-account-switch"}
	default:
		return []string{"--resume", c.sessionID}
	}
}

// policyArgs returns the flags that enforce the policy. With the user's own args, only a missing mode is added.
func (c command) policyArgs() []string {
	mode, tools := "dontAsk", []string{}
	switch c.setup.Policy {
	case backends.PolicyFull:
		mode, tools = "bypassPermissions", []string{"default"}
	case backends.PolicyWorkspace:
		mode, tools = "acceptEdits", slices.Clone(workspaceTools)
	default:
		if c.userArgs != nil {
			mode = ""
		}
	}
	mode = cmp.Or(c.restrictions.Permissions.DefaultMode, mode)
	if len(c.setup.Skills) > 0 && c.setup.Policy != backends.PolicyFull {
		tools = append(tools, "Skill")
	}
	switch {
	case c.userArgs == nil:
		return []string{"--permission-mode", mode, "--tools", strings.Join(tools, ",")}
	case mode == "" || hasFlag(c.userArgs, "--permission-mode"):
		return nil
	default:
		return []string{"--permission-mode", mode}
	}
}

// flagValue returns what follows a flag, as the next argument or after an equals sign.
func flagValue(args []string, flag string) (value string, found bool) {
	for index, arg := range args {
		if joined, ok := strings.CutPrefix(arg, flag+"="); ok {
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
