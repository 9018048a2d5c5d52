package claude

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

var (
	// rootedRule matches a rule whose path starts at the root of its settings file, such as Edit(/src/**).
	rootedRule = regexp.MustCompile(`^\s*(Read|Edit|Write|MultiEdit|NotebookEdit|Glob|Grep|Cd)\((/(?:[^/].*)?)\)\s*$`)
	// exceptionRule matches a rule that takes a path out of the rules before it, such as Read(!sample.env).
	exceptionRule = regexp.MustCompile(`^\s*(Read|Edit)\(\s*!`)
	patternSyntax = regexp.MustCompile(`[][*\\()]`)
)

// restrictions are the parts of Claude's settings files that take something away from the model. A process loads none
// of those files, since they also hold hooks and grants, so these parts are copied into its own.
type restrictions struct {
	Permissions   permissions    `json:"permissions"`
	Sandbox       sandbox        `json:"sandbox"`
	NoSkillShell  bool           `json:"disableSkillShellExecution"`
	DeniedServers []deniedServer `json:"deniedMcpServers"`
}

type permissions struct {
	// Allow holds Turnpike's own rules, and never a file's.
	Allow []string `json:"allow"`
	Deny  []string `json:"deny,omitempty"`
	// Ask denies too, since nobody is there to answer.
	Ask            []string `json:"ask,omitempty"`
	DisableBypass  string   `json:"disableBypassPermissionsMode,omitempty"`
	BlockReads     bool     `json:"blockReadsOutsideWorkingDirectories,omitempty"`
	BlockToolReads bool     `json:"blockFileToolReadsOutsideWorkingDirectories,omitempty"`
	BlockWrites    bool     `json:"blockWritesOutsideWorkingDirectories,omitempty"`
}

type deniedServer struct {
	Name    string   `json:"serverName,omitempty"`
	Command []string `json:"serverCommand,omitempty"`
	URL     string   `json:"serverUrl,omitempty"`
}

type settingsFile struct {
	path string
	// root is the folder at which the file's own paths start.
	root string
	// users says that the file is the user's. Only that one may make exceptions, since a workspace can be a stranger's.
	users bool
}

// settingsFiles lists the files that Claude would load in the workspace. It loads managed settings by itself.
func (c command) settingsFiles() []settingsFile {
	workspace := realPath(c.Setup.Workspace)
	files := []settingsFile{
		{path: c.home.settingsPath, root: realPath(filepath.Dir(c.home.settingsPath)), users: true},
		{path: filepath.Join(workspace, ".claude", "settings.json"), root: workspace},
	}
	for _, dir := range slices.Compact(append([]string{workspace}, repositoryRoots(workspace)...)) {
		files = append(files, settingsFile{path: filepath.Join(dir, ".claude", "settings.local.json"), root: workspace})
	}
	return files
}

func realPath(path string) string {
	path, _ = filepath.Abs(path) // It fails only for a relative path in a removed folder, where no process starts.
	resolved, _ := filepath.EvalSymlinks(path)
	return cmp.Or(resolved, path)
}

// repositoryRoots returns the top of the git checkout that holds dir and, for a linked worktree, of the main one.
func repositoryRoots(dir string) []string {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		marker := filepath.Join(dir, ".git")
		file, err := os.Stat(marker)
		if err != nil {
			continue
		}
		var link []byte
		if file.Mode().IsRegular() {
			link, _ = os.ReadFile(marker) // Git could not follow an unreadable link either.
		}
		if main, _, linked := strings.Cut(strings.TrimPrefix(string(link), "gitdir: "), "/.git/worktrees/"); linked {
			return []string{dir, within(dir, main)}
		}
		return []string{dir}
	}
	return nil
}

func within(root, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(root, path)
}

// readRestrictions fails the turn as invalid, because one workspace's file must not rest the provider for the others.
func (c command) readRestrictions() (all restrictions, err error) {
	bypasses := c.Setup.Policy == backends.PolicyFull && !hasFlag(c.written, "--permission-mode")
	for _, file := range c.settingsFiles() {
		found, err := readJSON[restrictions](file.path)
		if err != nil {
			return all, backends.Reported(turn.ClassInvalid, "Claude's restrictions cannot be read: %v", err)
		}
		if found.Permissions.DisableBypass != "" && bypasses {
			return all, backends.Reported(turn.ClassInvalid,
				`permissions.disableBypassPermissionsMode in %s forbids the policy "full"; `+
					`set tools.exec.security to "allowlist"`, file.path)
		}
		all.Permissions.add(found.Permissions, file)
		all.Sandbox.add(found.Sandbox, file)
		all.NoSkillShell = all.NoSkillShell || found.NoSkillShell
		all.DeniedServers = append(all.DeniedServers, found.DeniedServers...)
	}
	// With no shell there is nothing to confine, and Claude need not fail for want of the sandbox's programs.
	if c.textOnly() || !all.Sandbox.Enabled {
		all.Sandbox = sandbox{}
	}
	return all, nil
}

func (p *permissions) add(found permissions, file settingsFile) {
	p.Deny = append(p.Deny, file.anchorRules(found.Deny)...)
	p.Ask = append(p.Ask, file.anchorRules(found.Ask)...)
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
		if match := rootedRule.FindStringSubmatch(rule); match != nil {
			// A question mark matches any one character, and so the one that would be read as syntax.
			root := patternSyntax.ReplaceAllString(strings.TrimSuffix(f.root, "/"), "?")
			rule = match[1] + "(/" + root + match[2] + ")"
		}
		if f.users || !exceptionRule.MatchString(rule) {
			anchored = append(anchored, rule)
		}
	}
	return anchored
}

// checkRestrictionsApply asks Claude whether it took our settings file. It passes over the whole of one, in silence,
// for a single value that it does not like.
func (s *session) checkRestrictionsApply(ctx context.Context) error {
	if reflect.ValueOf(s.restrictions).IsZero() && len(s.home.settings) == 0 {
		return nil
	}
	reply, err := s.control(ctx, object{"subtype": "get_settings"})
	if err != nil || slices.Contains(reply.Effective.Permissions.Allow, s.folder.pluginRule()) {
		return err
	}
	if !hasFlag(s.written, "--settings") {
		return backends.Reported(turn.ClassInvalid, "Claude Code rejects a value from %s or the workspace's .claude folder, "+
			"and would drop the restrictions with it; `claude doctor` in the workspace names the value", s.home.settingsPath)
	}
	if reflect.ValueOf(s.restrictions).IsZero() {
		return nil
	}
	return backends.Reported(turn.ClassInvalid,
		"with the args of %s, Claude Code would drop the restrictions in %s and the "+
			`workspace's .claude folder; add "user" to --setting-sources, or remove --settings`,
		providerID, s.home.settingsPath)
}
