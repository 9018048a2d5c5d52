package restrictions

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/acp"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/internal/clisettings"
)

// The names of Gemini's folder, in a home or a workspace, and of the settings in it.
const (
	Folder       = ".gemini"
	SettingsFile = "settings.json"
)

// reader gathers the restrictions for one setup.
type reader struct {
	userDir string
	env     []string
	setup   backends.Setup
	found   Set
}

// source says whose a file is.
type source int

const (
	// fromAdmin is for files that Gemini itself applies too, ahead of the private ones.
	fromAdmin source = iota
	// fromUser is for the user's own files, the only ones that may make exceptions.
	fromUser
	// fromOther is for the files of a workspace or an extension.
	fromOther
)

// Read gathers the restrictions for a setup. userDir is the user's own Gemini folder, and env the environment that
// Gemini would have. Read fails for a file that cannot be read, and for a restriction that cannot be honoured.
func Read(userDir string, env []string, setup backends.Setup) (Set, error) {
	if offer := offerFor(setup); offer.IsEmpty() {
		return Set{}, nil
	}
	r := reader{userDir: userDir, env: env, setup: setup}
	r.found.ask = setup.Ask
	r.found.ChecksPaths = setup.Policy == backends.PolicyWorkspace && acp.HiddenInWorkspace(setup)
	if err := r.readAll(); err != nil {
		return Set{}, err
	}
	// Of two rules with one priority, the stricter comes first.
	slices.SortStableFunc(r.found.ranked, func(a, b Rule) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(b.Decision, a.Decision))
	})
	if r.found.commands.limited {
		r.found.Guards = append(r.found.Guards, Rule{Tools: []string{ShellTool}})
	}
	return r.found, nil
}

func (r *reader) readAll() error {
	systemDir := "/etc/gemini-cli"
	if runtime.GOOS == "darwin" {
		systemDir = "/Library/Application Support/GeminiCli"
	}
	system := cmp.Or(r.getenv("GEMINI_CLI_SYSTEM_SETTINGS_PATH"), filepath.Join(systemDir, SettingsFile))
	defaults := filepath.Join(filepath.Dir(system), "system-defaults.json")
	errs := []error{
		r.checkVariables(),
		r.readSettings(system, fromAdmin),
		r.readSettings(cmp.Or(r.getenv("GEMINI_CLI_SYSTEM_DEFAULTS_PATH"), defaults), fromAdmin),
		r.readPolicies(filepath.Join(systemDir, "policies"), fromAdmin),
		r.readSettings(filepath.Join(r.userDir, SettingsFile), fromUser),
		r.readPolicies(filepath.Join(r.userDir, "policies"), fromUser),
		r.readDisabledServers(),
		r.readExtensions(),
	}
	dir := filepath.Join(r.setup.Workspace, Folder)
	if r.setup.Workspace != "" && dir != r.userDir {
		errs = append(errs,
			r.readSettings(filepath.Join(dir, SettingsFile), fromOther),
			r.readPolicies(filepath.Join(dir, "policies"), fromOther))
	}
	if clihome.HasTools(r.setup.Policy) && r.setup.Workspace != "" {
		errs = append(errs, r.checkTrust(), r.readIgnoreFiles())
	}
	return cmp.Or(errs...)
}

// readPolicies reads a policy file, or a folder of them.
func (r *reader) readPolicies(path string, from source) error {
	files := []string{path}
	if !isPolicyFile(path) {
		var err error
		if files, err = clisettings.List(path); err != nil {
			return err
		}
	}
	for _, file := range slices.DeleteFunc(files, func(file string) bool { return !isPolicyFile(file) }) {
		if err := clisettings.Decode(file, func(data []byte) error {
			rules, err := parsePolicy(data, r.setup.Policy)
			for _, rule := range rules {
				r.addRule(rule, from)
				if asked := r.found.askedOf(rule); from == fromAdmin && len(asked) > 0 {
					return fmt.Errorf("a rule lets %s run unasked, and outranks Turnpike's; "+
						"remove it, or lower the agent's tools.exec", asked[0])
				}
			}
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

func isPolicyFile(path string) bool { return strings.EqualFold(filepath.Ext(path), ".toml") }

func (r *reader) addRule(added Rule, from source) {
	added = added.overACP()
	if from == fromUser {
		r.found.ranked = append(r.found.ranked, added)
	} else if added.Decision != allow {
		r.found.denied = append(r.found.denied, added)
	}
	aboutShell := added.MayCover(ShellTool, strings.Join(added.Prefixes, " "))
	switch {
	case from == fromAdmin && added.Decision == askUser:
		r.found.Guards = append(r.found.Guards, added)
	case added.Decision != allow && aboutShell:
		// Gemini asks about a command that it finds suspect, or cannot parse, without a look at the rules.
		r.found.Guards = append(r.found.Guards, Rule{Tools: []string{ShellTool}, Prefixes: added.Prefixes})
	}
}

func (r *reader) readDisabledServers() error {
	var servers map[string]struct{ Enabled *bool }
	err := clisettings.DecodeJSON(filepath.Join(r.userDir, "mcp-server-enablement.json"), &servers)
	for name, server := range servers {
		if isOff(server.Enabled) {
			r.found.excludedServers = append(r.found.excludedServers, serverKey(name))
		}
	}
	slices.Sort(r.found.excludedServers)
	return err
}

// readExtensions takes what the user's extensions forbid, though they are not loaded.
func (r *reader) readExtensions() error {
	folders, err := clisettings.List(filepath.Join(r.userDir, "extensions"))
	for _, folder := range folders {
		var manifest struct{ ExcludeTools []string }
		err = cmp.Or(err,
			clisettings.DecodeJSON(filepath.Join(folder, "gemini-extension.json"), &manifest),
			r.readPolicies(filepath.Join(folder, "policies"), fromOther))
		r.exclude(manifest.ExcludeTools)
	}
	return err
}

// checkTrust refuses tools in a folder that the user has told Gemini not to trust. The nearest entry decides.
func (r *reader) checkTrust() error {
	path := cmp.Or(r.getenv("GEMINI_CLI_TRUSTED_FOLDERS_PATH"), filepath.Join(r.userDir, "trustedFolders.json"))
	var levels map[string]string
	if err := clisettings.DecodeJSON(path, &levels); err != nil {
		return err
	}
	var nearest string
	var distrusted bool
	for folder, level := range levels {
		folder = strings.TrimSuffix(filepath.Clean(folder), "/") + "/"
		if strings.HasPrefix(r.setup.Workspace+"/", folder) && len(folder) > len(nearest) {
			nearest = folder
			distrusted = level == "DO_NOT_TRUST"
		}
	}
	if distrusted {
		return r.refuse("DO_NOT_TRUST for the workspace", path)
	}
	return nil
}

func (r *reader) readIgnoreFiles() (err error) {
	for _, name := range append([]string{".geminiignore", ".gitignore"}, r.found.IgnoreFiles...) {
		err = cmp.Or(err, clisettings.Decode(r.resolve(name), func(data []byte) error {
			r.found.ignoreFilesText += name + "\x00" + string(data) + "\x00"
			return nil
		}))
	}
	return err
}

// resolve returns the path that a setting names.
func (r *reader) resolve(path string) string {
	return clisettings.Resolve(os.Expand(path, r.getenv), r.setup.Workspace, filepath.Dir(r.userDir))
}

func (r *reader) getenv(name string) string { return backends.Getenv(r.env, name) }

// refuse returns the error for a setting that cannot be honoured.
func (r *reader) refuse(setting, where string) error {
	return fmt.Errorf("%s in %s cannot be honoured under the tool policy %q; "+
		"remove it, or lower the agent's tools.exec", setting, where, r.setup.Policy)
}
