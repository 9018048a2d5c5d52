package claude

import (
	"context"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/clisettings"
	"github.com/turnpike/turnpike/internal/lazyregexp"
	"github.com/turnpike/turnpike/turn"
)

// planMode is the permission mode in which Claude reads, and changes nothing.
const planMode = "plan"

var (
	// rootedRule matches a rule whose path starts at the root of its settings file, such as Edit(/src/**).
	rootedRule = lazyregexp.New(`^\s*(Read|Edit|Write|MultiEdit|NotebookEdit|Glob|Grep|Cd)` +
		`\((/(?:[^/].*)?)\)\s*$`)
	// exceptionRule matches a rule that takes a path out of the rules before it, such as Read(!sample.env).
	exceptionRule = lazyregexp.New(`^\s*(Read|Edit)\(\s*!`)
	patternSyntax = lazyregexp.New(`[][*\\()]`)
)

// restrictions are the parts of Claude's settings files that take something away from the model. A process loads none
// of those files, since they also hold hooks and grants, so these parts are copied into its own.
type restrictions struct {
	Permissions   permissions    `json:"permissions"`
	Sandbox       sandbox        `json:"sandbox"`
	NoSkillShell  bool           `json:"disableSkillShellExecution"`
	DeniedServers []deniedServer `json:"deniedMcpServers"`
	Hooks         blockingHooks  `json:"hooks"`
	// NoHooks turns a file's hooks off, and in the user's file all hooks.
	NoHooks bool `json:"disableAllHooks"`
}

type permissions struct {
	// Allow holds Turnpike's own rules, and never a file's.
	Allow []string `json:"allow"`
	Deny  []string `json:"deny,omitempty"`
	// Ask denies too, unless the setup has Claude ask.
	Ask []string `json:"ask,omitempty"`
	// DefaultMode is kept only if it is planMode. Among the other modes, the policy chooses.
	DefaultMode    string `json:"defaultMode,omitempty"`
	DisableBypass  string `json:"disableBypassPermissionsMode,omitempty"`
	BlockReads     bool   `json:"blockReadsOutsideWorkingDirectories,omitempty"`
	BlockToolReads bool   `json:"blockFileToolReadsOutsideWorkingDirectories,omitempty"`
	BlockWrites    bool   `json:"blockWritesOutsideWorkingDirectories,omitempty"`
}

type deniedServer struct {
	Name    string   `json:"serverName,omitempty"`
	Command []string `json:"serverCommand,omitempty"`
	URL     string   `json:"serverUrl,omitempty"`
}

// The names that --setting-sources has for the settings files.
const (
	userSource    = "user"
	projectSource = "project"
	localSource   = "local"
)

type settingsFile struct {
	path   string
	source string
	// root is the folder at which the file's own paths start.
	root string
}

// isUsers reports whether the file is the user's own. Only that one may make exceptions or run hooks, since a workspace
// can be a stranger's.
func (f settingsFile) isUsers() bool { return f.source == userSource }

// settingsFiles lists the files that Claude would load in the workspace. It loads managed settings by itself.
func (c command) settingsFiles() []settingsFile {
	workspace := clisettings.RealPath(c.setup.Workspace)
	userRoot := clisettings.RealPath(filepath.Dir(c.user.settingsPath))
	files := []settingsFile{{path: c.user.settingsPath, source: userSource, root: userRoot}}
	projectPath := filepath.Join(workspace, ".claude", "settings.json")
	if filepath.Dir(projectPath) == userRoot {
		projectPath = c.user.settingsPath // The workspace is the user's home, so one file has both roles.
	}
	files = append(files, settingsFile{path: projectPath, source: projectSource, root: workspace})
	for _, dir := range slices.Compact(append([]string{workspace}, clisettings.RepositoryRoots(workspace)...)) {
		path := filepath.Join(dir, ".claude", "settings.local.json")
		files = append(files, settingsFile{path: path, source: localSource, root: workspace})
	}
	return files
}

// readRestrictions gathers the restrictions of all settings files. It fails the turn as invalid, because one
// workspace's file must not put the provider on cooldown for the others.
func (c command) readRestrictions() (restrictions, error) {
	var all restrictions
	if offer := c.offer(); offer.IsEmpty() {
		return all, nil
	}
	for _, file := range c.settingsFiles() {
		if err := c.addRestrictions(&all, file); err != nil {
			return restrictions{}, backends.Reported(turn.ClassInvalid, "%v", err)
		}
	}
	// With no shell there is nothing to confine, and Claude need not fail for want of the sandbox's programs.
	if c.textOnly() || !all.Sandbox.Enabled {
		all.Sandbox = sandbox{}
	}
	// A model without file tools or a shell needs no telling to leave files alone.
	if c.textOnly() {
		all.Permissions.DefaultMode = ""
	}
	return all, nil
}

func (c command) addRestrictions(all *restrictions, file settingsFile) error {
	found, err := readJSON[restrictions](clisettings.Read, file.path)
	if err != nil {
		return fmt.Errorf("read Claude's restrictions: %w", err)
	}
	bypasses := c.setup.Policy == backends.PolicyFull && !hasFlag(c.userArgs, "--permission-mode")
	if found.Permissions.DisableBypass != "" && bypasses {
		return fmt.Errorf(`permissions.disableBypassPermissionsMode in %s forbids the policy "full"; `+
			`set tools.exec.security to "allowlist"`, file.path)
	}
	all.Permissions.add(found.Permissions, file)
	all.Sandbox.add(found.Sandbox, file)
	all.NoSkillShell = all.NoSkillShell || found.NoSkillShell
	all.DeniedServers = append(all.DeniedServers, found.DeniedServers...)

	switch {
	case file.isUsers() && found.NoHooks:
		all.NoHooks = true
	case file.isUsers():
		all.Hooks, err = c.usersHooks(found.Hooks)
	case all.NoHooks, found.NoHooks:
	case file.path == c.user.settingsPath, c.loadsSettings(file.source):
		// These hooks run: they are the user's own, or the user's args have Claude load them.
	default:
		err = c.refuseWorkspaceHooks(found.Hooks, file)
	}
	return err
}

func (p *permissions) add(found permissions, file settingsFile) {
	p.Deny = append(p.Deny, file.anchorRules(found.Deny)...)
	p.Ask = append(p.Ask, file.anchorRules(found.Ask)...)
	if found.DefaultMode == planMode {
		p.DefaultMode = planMode
	}
	if found.DisableBypass != "" {
		p.DisableBypass = "disable"
	}
	p.BlockReads = p.BlockReads || found.BlockReads
	p.BlockToolReads = p.BlockToolReads || found.BlockToolReads
	p.BlockWrites = p.BlockWrites || found.BlockWrites
}

// anchorRules rewrites rules so that they mean the same in another file.
func (f settingsFile) anchorRules(rules []string) (anchored []string) {
	for _, rule := range rules {
		match := rootedRule().FindStringSubmatch(rule)
		if match != nil {
			// A character of the folder's name that would be read as syntax becomes "?", which matches any one.
			root := patternSyntax().ReplaceAllString(strings.TrimSuffix(f.root, "/"), "?")
			rule = match[1] + "(/" + root + match[2] + ")"
		}
		if f.isUsers() || !exceptionRule().MatchString(rule) {
			anchored = append(anchored, rule)
		}
	}
	return anchored
}

// checkRestrictionsApply asks Claude whether it took our settings file. Claude silently ignores a whole file if
// one value in it is invalid.
func (s *session) checkRestrictionsApply(ctx context.Context) error {
	if reflect.ValueOf(s.command.restrictions).IsZero() && len(s.command.user.settings) == 0 &&
		!s.command.asks() && !s.command.hides() {
		return nil
	}
	reply, err := s.conn.control(ctx, object{"subtype": "get_settings"})
	if err != nil || slices.Contains(reply.Effective.Permissions.Allow, s.command.folder.pluginRule()) {
		return err
	}
	if !hasFlag(s.command.userArgs, "--settings") {
		return backends.Reported(turn.ClassInvalid,
			"Claude Code rejects a value from %s or the workspace's .claude folder, "+
				"and would drop the restrictions with it; `claude doctor` in the workspace names the value",
			s.command.user.settingsPath)
	}
	if reflect.ValueOf(s.command.restrictions).IsZero() {
		return nil
	}
	return backends.Reported(turn.ClassInvalid,
		"with the args of %s, Claude Code would drop the restrictions in %s and the "+
			`workspace's .claude folder; add "user" to --setting-sources, or remove --settings`,
		providerID, s.command.user.settingsPath)
}
