package gemini

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/titanous/json5"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/turn"
)

// restrictions is all that the system's, the user's and the workspace's Gemini files forbid. They add up: no file
// lifts what another forbids.
type restrictions struct {
	// denied holds the rules that nothing overrides. ranked holds those of the user's own policy files, strongest
	// first, among which an allow makes an exception.
	denied, ranked []rule
	// guards holds the rules that may be behind a question of Gemini's, or that it may have skipped before asking.
	guards []rule
	// commands holds prefixes for the shell, and servers the MCP servers' names in lower case.
	tools, commands, servers       allowList
	excludedTools, excludedServers []string
	hiddenVariables, ignoreFiles   []string
	mostCalls                      int
	// ignored holds the ignore files' text, which Gemini reads only once.
	ignored string
}

// allowList allows every name until it is limited.
type allowList struct {
	limited bool
	names   []string
}

func (l *allowList) has(name string) bool { return !l.limited || slices.Contains(l.names, name) }

func (l *allowList) limit(names []string) {
	*l = allowList{limited: true, names: slices.DeleteFunc(names, func(name string) bool { return !l.has(name) })}
}

// offered returns the MCP servers that the settings do not turn off.
func (r restrictions) offered(servers []backends.MCPServer) []backends.MCPServer {
	return slices.DeleteFunc(slices.Clone(servers), func(server backends.MCPServer) bool {
		name := serverKey(server.Name)
		return !r.servers.has(name) ||
			slices.Contains(r.excludedServers, name) || slices.Contains(r.excludedServers, "*")
	})
}

func serverKey(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// restrictionReader gathers the restrictions for one setup.
type restrictionReader struct {
	user  user
	setup backends.Setup
	found restrictions
}

// source says whose a file is.
type source int

const (
	// fromAdmin is for files that Gemini itself applies too, ahead of the private ones.
	fromAdmin source = iota
	fromUser
	fromOther
)

// readRestrictions fails for a file that cannot be read, and for a restriction that cannot be applied.
func readRestrictions(user user, setup backends.Setup) (restrictions, error) {
	if offer := offerFor(setup); offer.IsEmpty() {
		return restrictions{}, nil
	}
	r := restrictionReader{user: user, setup: setup}
	if err := r.readAll(); err != nil {
		return restrictions{}, backends.Reported(turn.ClassUnavailable, "%v", err)
	}
	// Of two rules with one priority, the stricter comes first.
	slices.SortStableFunc(r.found.ranked, func(a, b rule) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(b.Decision, a.Decision))
	})
	if r.found.commands.limited {
		r.found.guards = append(r.found.guards, rule{Tools: []string{shellTool}})
	}
	return r.found, nil
}

func (r *restrictionReader) readAll() error {
	systemDir := "/etc/gemini-cli"
	if runtime.GOOS == "darwin" {
		systemDir = "/Library/Application Support/GeminiCli"
	}
	system := cmp.Or(r.user.getenv("GEMINI_CLI_SYSTEM_SETTINGS_PATH"), filepath.Join(systemDir, settingsFile))
	defaults := filepath.Join(filepath.Dir(system), "system-defaults.json")
	errs := []error{
		r.checkVariables(),
		r.readSettings(system, fromAdmin),
		r.readSettings(cmp.Or(r.user.getenv("GEMINI_CLI_SYSTEM_DEFAULTS_PATH"), defaults), fromAdmin),
		r.readPolicies(filepath.Join(systemDir, "policies"), fromAdmin),
		r.readSettings(filepath.Join(r.user.dir, settingsFile), fromUser),
		r.readPolicies(filepath.Join(r.user.dir, "policies"), fromUser),
		r.readDisabledServers(),
		r.readExtensions(),
	}
	if dir := filepath.Join(r.setup.Workspace, homeFolder); r.setup.Workspace != "" && dir != r.user.dir {
		errs = append(errs,
			r.readSettings(filepath.Join(dir, settingsFile), fromOther),
			r.readPolicies(filepath.Join(dir, "policies"), fromOther))
	}
	if clihome.HasTools(r.setup.Policy) && r.setup.Workspace != "" {
		errs = append(errs, r.checkTrust(), r.readIgnoreFiles())
	}
	return cmp.Or(errs...)
}

// readPolicies reads a policy file, or a folder of them.
func (r *restrictionReader) readPolicies(path string, from source) error {
	files := []string{path}
	if !isPolicyFile(path) {
		var err error
		if files, err = listFolder(path); err != nil {
			return err
		}
	}
	for _, file := range slices.DeleteFunc(files, func(file string) bool { return !isPolicyFile(file) }) {
		if err := decodeFile(file, func(data []byte) error {
			rules, err := parsePolicy(data, r.setup.Policy)
			for _, rule := range rules {
				r.addRule(rule, from)
			}
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

func isPolicyFile(path string) bool { return strings.EqualFold(filepath.Ext(path), ".toml") }

func (r *restrictionReader) addRule(added rule, from source) {
	if from == fromUser {
		r.found.ranked = append(r.found.ranked, added)
	} else if added.Decision != allow {
		r.found.denied = append(r.found.denied, added)
	}
	switch {
	case from == fromAdmin && added.Decision == askUser:
		r.found.guards = append(r.found.guards, added)
	case added.Decision != allow && added.mayCover(shellTool, strings.Join(added.Prefixes, " ")):
		// Gemini asks about a command that it finds suspect, or cannot parse, without a look at the rules.
		r.found.guards = append(r.found.guards, rule{Tools: []string{shellTool}, Prefixes: added.Prefixes})
	}
}

func (r *restrictionReader) readDisabledServers() error {
	var servers map[string]struct{ Enabled *bool }
	err := decodeFile(filepath.Join(r.user.dir, "mcp-server-enablement.json"), intoJSON(&servers))
	for name, server := range servers {
		if isOff(server.Enabled) {
			r.found.excludedServers = append(r.found.excludedServers, serverKey(name))
		}
	}
	slices.Sort(r.found.excludedServers)
	return err
}

// readExtensions takes what the user's extensions forbid, though they are not loaded.
func (r *restrictionReader) readExtensions() error {
	folders, err := listFolder(filepath.Join(r.user.dir, "extensions"))
	for _, folder := range folders {
		var manifest struct{ ExcludeTools []string }
		err = cmp.Or(err,
			decodeFile(filepath.Join(folder, "gemini-extension.json"), intoJSON(&manifest)),
			r.readPolicies(filepath.Join(folder, "policies"), fromOther))
		r.exclude(manifest.ExcludeTools)
	}
	return err
}

// checkTrust refuses tools in a folder that the user has told Gemini not to trust. The nearest entry decides.
func (r *restrictionReader) checkTrust() error {
	path := cmp.Or(r.user.getenv("GEMINI_CLI_TRUSTED_FOLDERS_PATH"), filepath.Join(r.user.dir, "trustedFolders.json"))
	var levels map[string]string
	if err := decodeFile(path, intoJSON(&levels)); err != nil {
		return err
	}
	nearest, distrusted := "", false
	for folder, level := range levels {
		folder = strings.TrimSuffix(filepath.Clean(folder), "/") + "/"
		if strings.HasPrefix(r.setup.Workspace+"/", folder) && len(folder) > len(nearest) {
			nearest, distrusted = folder, level == "DO_NOT_TRUST"
		}
	}
	if distrusted {
		return r.refuse("DO_NOT_TRUST for the workspace", path)
	}
	return nil
}

func (r *restrictionReader) readIgnoreFiles() (err error) {
	for _, name := range append([]string{".geminiignore", ".gitignore"}, r.found.ignoreFiles...) {
		err = cmp.Or(err, decodeFile(r.resolve(name), func(data []byte) error {
			r.found.ignored += name + "\x00" + string(data) + "\x00"
			return nil
		}))
	}
	return err
}

// resolve returns the path that a setting names.
func (r *restrictionReader) resolve(path string) string {
	path = os.Expand(path, r.user.getenv)
	if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
		return filepath.Join(filepath.Dir(r.user.dir), rest)
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(r.setup.Workspace, path)
}

func (r *restrictionReader) refuse(setting, where string) error {
	return fmt.Errorf("%s in %s cannot be honoured under the tool policy %q; remove it, or lower the agent's tools.exec",
		setting, where, r.setup.Policy)
}

func isAbsent(err error) bool {
	return errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func listFolder(dir string) (paths []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !isAbsent(err) {
		return nil, fmt.Errorf("%w; let the worker's user read it, since it may restrict Gemini", err)
	}
	for _, entry := range entries {
		paths = append(paths, filepath.Join(dir, entry.Name()))
	}
	return paths, nil
}

// decodeFile passes a file's text to decode, unless the file is missing or blank.
func decodeFile(path string, decode func([]byte) error) error {
	const largest = 4 << 20
	var data []byte
	// A model may have written the workspace's files, and a pipe or a device would never end.
	info, err := os.Stat(path)
	switch {
	case isAbsent(err):
		return nil
	case err != nil:
	case !info.Mode().IsRegular() || info.Size() > largest:
		err = errors.New("it is not a plain file of at most 4 MiB")
	default:
		data, err = clihome.Read(path)
	}
	if err == nil && len(bytes.TrimSpace(data)) > 0 {
		err = decode(data)
	}
	if err != nil {
		return fmt.Errorf("read %s: %w; correct the file", path, err)
	}
	return nil
}

// intoJSON decodes JSON with comments, which Gemini allows.
func intoJSON[T any](target *T) func([]byte) error {
	return func(data []byte) error {
		if json.Valid(data) {
			return json.Unmarshal(data, target) // Its errors name the key.
		}
		return json5.Unmarshal(data, target)
	}
}
