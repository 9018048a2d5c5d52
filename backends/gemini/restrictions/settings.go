package restrictions

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/internal/clisettings"
)

// restrictingSettings holds the keys of a settings.json that restrict the model.
type restrictingSettings struct {
	Tools struct {
		Core, Allowed, Exclude, ConfirmationRequired []string
		// Sandbox is a flag, a program's name or a table.
		Sandbox any
	}
	MCP        struct{ Allowed, Excluded []string }
	MCPServers map[string]struct{ IncludeTools, ExcludeTools []string }
	Security   struct {
		DisableYoloMode, ToolSandboxing, EnableConseca bool
		EnvironmentVariableRedaction                   struct{ Blocked []string }
	}
	Admin struct {
		SecureModeEnabled bool
		MCP               struct{ Enabled *bool }
	}
	General struct{ DefaultApprovalMode string }
	Model   struct{ MaxSessionTurns int }
	Context struct {
		FileFiltering struct{ CustomIgnoreFilePaths []string }
	}
	Hooks                         struct{ BeforeTool, BeforeToolSelection []hook }
	HooksConfig                   struct{ Enabled *bool }
	PolicyPaths, AdminPolicyPaths []string

	// Older versions of Gemini had these at the top.
	CoreTools, ExcludeTools, AllowMCPServers, ExcludeMCPServers []string
	Sandbox                                                     any
}

type hook struct{ Matcher string }

func isOff(flag *bool) bool { return flag != nil && !*flag }

// isOn reads a setting that may be a flag, a word or a table. It is on unless it is absent or means "no".
func isOn(value any) bool {
	switch value := value.(type) {
	case table:
		return isOn(value["enabled"])
	case string:
		return !slices.Contains([]string{"", "0", "false"}, strings.ToLower(strings.TrimSpace(value)))
	}
	return value != nil && value != false
}

func (r *reader) readSettings(path string, from source) error {
	var s restrictingSettings
	if err := clisettings.DecodeJSON(path, &s); err != nil {
		return err
	}
	if setting := s.unsupported(r.setup); setting != "" {
		return r.refuse(setting, path)
	}
	r.limitTools(s)
	r.limitServers(s)
	found := &r.found
	found.HiddenVariables = append(found.HiddenVariables, s.Security.EnvironmentVariableRedaction.Blocked...)
	found.IgnoreFiles = append(found.IgnoreFiles, s.Context.FileFiltering.CustomIgnoreFilePaths...)
	if most := s.Model.MaxSessionTurns; most > 0 {
		found.MaxModelCalls = min(cmp.Or(found.MaxModelCalls, most), most)
	}
	var err error
	for _, policies := range s.PolicyPaths {
		err = cmp.Or(err, r.readPolicies(r.resolve(policies), from))
	}
	for _, policies := range s.AdminPolicyPaths {
		err = cmp.Or(err, r.readPolicies(r.resolve(policies), fromAdmin))
	}
	return err
}

// unsupported returns the name of a setting that cannot be honoured, or "". A setting counts only if it restricts
// something that the setup has on.
func (s restrictingSettings) unsupported(setup backends.Setup) string {
	full := setup.Policy == backends.PolicyFull
	hasTools := clihome.HasTools(setup.Policy)
	offer := offerFor(setup)
	ownTools := slices.Collect(maps.Values(toolAliases))
	guardsTool := func(h hook) bool { return offer.MayMatchPattern(h.Matcher, ownTools) }
	hooksOn := !isOff(s.HooksConfig.Enabled)
	switch {
	case full && s.Security.DisableYoloMode:
		return "security.disableYoloMode"
	case full && s.Admin.SecureModeEnabled:
		return "admin.secureModeEnabled"
	case hasShell(setup) && (isOn(s.Tools.Sandbox) || isOn(s.Sandbox)):
		return "tools.sandbox"
	case hasShell(setup) && s.Security.ToolSandboxing:
		return "security.toolSandboxing"
	case hasTools && s.Security.EnableConseca:
		return "security.enableConseca"
	case hooksOn && slices.ContainsFunc(s.Hooks.BeforeTool, guardsTool):
		return "hooks.BeforeTool"
	case hooksOn && len(s.Hooks.BeforeToolSelection) > 0:
		// Gemini ignores the matcher of such a hook, which chooses among all the tools.
		return "hooks.BeforeToolSelection"
	}
	for _, server := range setup.MCP {
		if s.MCPServers[server.Name].IncludeTools != nil {
			return "mcpServers." + server.Name + ".includeTools"
		}
	}
	return ""
}

// checkVariables refuses the variables that restrict Gemini, which the private process does not get.
func (r *reader) checkVariables() error {
	env := r.env
	if clihome.HasTools(r.setup.Policy) {
		// Gemini too passes over a file that it cannot read.
		dotEnv, _ := clisettings.ReadUnbounded(filepath.Join(r.userDir, ".env"))
		env = append(clihome.DotEnv(dotEnv, env), env...)
	}
	const where = "the environment or Gemini's .env file"
	switch {
	case hasShell(r.setup) && isOn(backends.Getenv(env, "GEMINI_SANDBOX")):
		return r.refuse("GEMINI_SANDBOX", where)
	case clihome.HasTools(r.setup.Policy) && isOn(backends.Getenv(env, "GEMINI_RESTRICTED_MODE")):
		return r.refuse("GEMINI_RESTRICTED_MODE", where)
	}
	return nil
}

func (r *reader) limitTools(s restrictingSettings) {
	r.exclude(slices.Concat(s.Tools.Exclude, s.ExcludeTools, s.Tools.ConfirmationRequired))
	if s.General.DefaultApprovalMode == "plan" {
		r.exclude([]string{ShellTool, "write_file", "replace"})
	}
	for _, core := range [][]string{s.Tools.Core, s.CoreTools} {
		if core != nil {
			r.found.tools.limit(r.limitCommands(core))
		}
	}
	r.limitCommands(s.Tools.Allowed)
}

// splitEntry reads an entry of a list of tools, such as "write_file" or "run_shell_command(git push)".
func splitEntry(entry string) (tool, command string) {
	tool, command, _ = strings.Cut(strings.TrimSpace(entry), "(")
	tool = CanonicalTool(tool)
	if tool != ShellTool {
		return tool, ""
	}
	return tool, strings.TrimSpace(strings.TrimSuffix(command, ")"))
}

// exclude denies the tools and shell commands that a list names.
func (r *reader) exclude(entries []string) {
	for _, entry := range entries {
		tool, command := splitEntry(entry)
		switch {
		case command != "":
			r.addRule(Rule{Tools: []string{tool}, Prefixes: []string{command}, Decision: deny}, fromOther)
		case tool != "":
			r.addRule(Rule{Tools: []string{tool}, Decision: deny}, fromOther)
			// A rule needs an MCP tool's full name, but tools.exclude also takes the name without the server.
			r.found.ExcludedTools = append(r.found.ExcludedTools, tool)
		}
	}
}

// limitCommands returns the tools that a list names. If the list names the shell only with particular commands, the
// shell is confined to those.
func (r *reader) limitCommands(entries []string) (tools []string) {
	var commands []string
	for _, entry := range entries {
		tool, command := splitEntry(entry)
		if tool == ShellTool {
			commands = append(commands, command)
		}
		if tool != "" {
			tools = append(tools, tool)
		}
	}
	if commands != nil && !slices.Contains(commands, "") {
		r.found.commands.limit(commands)
	}
	return tools
}

func (r *reader) limitServers(s restrictingSettings) {
	for _, name := range slices.Concat(s.MCP.Excluded, s.ExcludeMCPServers) {
		r.found.excludedServers = append(r.found.excludedServers, serverKey(name))
	}
	if isOff(s.Admin.MCP.Enabled) {
		r.found.excludedServers = append(r.found.excludedServers, "*")
	}
	var allowed []string
	for _, name := range slices.Concat(s.MCP.Allowed, s.AllowMCPServers) {
		allowed = append(allowed, serverKey(name))
	}
	// To Gemini, an empty list is no limit.
	if allowed != nil && !slices.Contains(allowed, "*") {
		r.found.servers.limit(allowed)
	}
	for _, name := range slices.Sorted(maps.Keys(s.MCPServers)) {
		tools := slices.DeleteFunc(s.MCPServers[name].ExcludeTools, func(tool string) bool { return tool == "" })
		if len(tools) > 0 && name != "" {
			r.addRule(Rule{Tools: tools, Server: name, Decision: deny}, fromOther)
		}
	}
}
