package backends

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Width returns how many of the backend's turns may run at once on all workers together; 0 means any number.
// With serialize unset, maxConcurrent counts if it is given, and otherwise the width is 1.
func (c Config) Width() int {
	if c.Serialize == nil {
		return max(c.MaxConcurrent, 1)
	}
	if *c.Serialize {
		return 1
	}
	return c.MaxConcurrent
}

// Model applies modelAliases to a name, tried as written and then in lower case.
func (c Config) Model(name string) string {
	if alias, found := c.ModelAliases[name]; found {
		return alias
	}
	if alias, found := c.ModelAliases[strings.ToLower(name)]; found {
		return alias
	}
	return name
}

// Environ returns a child's environment: base without clearEnv, then env, then extra. A later value replaces an
// earlier one, and an entry of clearEnv that ends in * is a prefix.
func (c Config) Environ(base []string, extra ...string) []string {
	env := make([]string, 0, len(base)+len(c.Env)+len(extra))
	for _, pair := range base {
		name, _, _ := strings.Cut(pair, "=")
		if _, replaced := c.Env[name]; !replaced && !c.clears(name) {
			env = append(env, pair)
		}
	}
	inherited := len(env)
	for name, value := range c.Env {
		env = append(env, name+"="+value)
	}
	slices.Sort(env[inherited:])
	for _, pair := range extra {
		prefix := pair[:strings.IndexByte(pair, '=')+1]
		if prefix != "" {
			env = slices.DeleteFunc(env, func(earlier string) bool { return strings.HasPrefix(earlier, prefix) })
			env = append(env, pair)
		}
	}
	return env
}

func (c Config) clears(name string) bool {
	return slices.ContainsFunc(c.ClearEnv, func(entry string) bool {
		prefix, isPrefix := strings.CutSuffix(entry, "*")
		return name == entry || isPrefix && strings.HasPrefix(name, prefix)
	})
}

// Getenv returns a variable's value among NAME=value pairs, or "" if it is not there.
func Getenv(env []string, name string) string {
	for _, pair := range slices.Backward(env) {
		key, value, _ := strings.Cut(pair, "=")
		if key == name {
			return value
		}
	}
	return ""
}

// LookPath returns the absolute path of the command. A bare name is sought on the PATH of the config's env, or else of
// env, and ~/ is env's HOME. The error names the setting to fix.
func (c Config) LookPath(providerID string, env []string) (string, error) {
	setting := commandSetting(providerID)
	if c.Command == "" {
		return "", fmt.Errorf("%s has no command; set %s", providerID, setting)
	}
	if strings.Contains(c.Command, "/") {
		path, err := exec.LookPath(expandTilde(c.Command, env))
		if err != nil {
			return "", fmt.Errorf("%s cannot run: %w; set %s to the full path of an executable",
				providerID, err, setting)
		}
		return filepath.Abs(path)
	}
	for _, dir := range filepath.SplitList(Getenv(c.Environ(env), "PATH")) {
		// A relative folder would let whatever is in the current one stand in for the CLI.
		if !filepath.IsAbs(dir) {
			continue
		}
		if path, err := exec.LookPath(filepath.Join(dir, c.Command)); err == nil {
			return path, nil
		}
	}
	if strings.Contains(c.Command, " ") {
		return "", fmt.Errorf(
			"%q is not on the worker's PATH; set %s to the program alone, and put its arguments in args",
			c.Command, setting)
	}
	return "", fmt.Errorf("%q is not on the worker's PATH; install it, or set %s to its full path", c.Command, setting)
}

func expandTilde(path string, env []string) string {
	if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
		return filepath.Join(Getenv(env, "HOME"), rest)
	}
	return path
}

func commandSetting(providerID string) string {
	return "agents.defaults.cliBackends." + providerID + ".command"
}
