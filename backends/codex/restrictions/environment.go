package restrictions

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// inheritModes say how much of Codex's environment the shell starts from, from the strictest.
var inheritModes = []string{"none", "core", "all"}

// environmentPolicy is one file's shell_environment_policy. Its patterns take * and ?, and ignore case.
type environmentPolicy struct {
	Inherit string            `toml:"inherit"`
	Exclude []string          `toml:"exclude"`
	Include []string          `toml:"include_only"`
	Filters map[string]string `toml:"filters"`
	Set     map[string]string `toml:"set"`
}

// environmentPolicy returns the layer's policy, with its filters moved into the two lists.
func (l layer) environmentPolicy() (policy environmentPolicy, err error) {
	policy = l.Environment
	policy.Inherit, err = l.stricter("shell_environment_policy.inherit", policy.Inherit, "all", inheritModes)
	if err != nil {
		return policy, err
	}
	for _, pattern := range slices.Sorted(maps.Keys(policy.Filters)) {
		switch policy.Filters[pattern] {
		case "exclude":
			policy.Exclude = append(policy.Exclude, pattern)
		case "include":
			policy.Include = append(policy.Include, pattern)
		default:
			return policy, fmt.Errorf(`%s: the filter for %.60q is neither "include" nor "exclude"; correct it`,
				l.path, pattern)
		}
	}
	if l.inWorkspace {
		// A workspace may only blank a variable. A value, as for LD_PRELOAD, could get a command out of the sandbox.
		maps.DeleteFunc(policy.Set, func(_, value string) bool { return value != "" })
	}
	return policy, nil
}

func (p environmentPolicy) hides(name string) bool {
	matches := func(pattern string) bool {
		matched, _ := path.Match(strings.ToUpper(pattern), strings.ToUpper(name)) // A bad pattern matches nothing.
		return matched
	}
	included := len(p.Include) == 0 || slices.ContainsFunc(p.Include, matches)
	return !included || slices.ContainsFunc(p.Exclude, matches)
}

// ShellPolicy returns the shell_environment_policy of a thread. It hides from the model's shell what any settings file
// does, and every secret but those that skills bring. env is Codex's own environment, skillEnv holds the variables of
// skills, and secrets names the variables with the provider's secrets.
func (s *Set) ShellPolicy(env, skillEnv, secrets []string) map[string]any {
	hidden := append([]string{"*KEY*", "*TOKEN*", "*SECRET*", "*PASSWORD*"}, secrets...)
	shown := map[string]string{}
	for _, pair := range skillEnv {
		name, value, _ := strings.Cut(pair, "=")
		shown[name] = value
	}
	inherit := len(inheritModes) - 1
	for _, policy := range s.environment {
		inherit = min(inherit, slices.Index(inheritModes, policy.Inherit))
		hidden = append(hidden, policy.Exclude...)
		// Codex takes one list to include, so what any file's list leaves out is hidden by name.
		for _, pair := range slices.Concat(env, skillEnv) {
			name, _, _ := strings.Cut(pair, "=")
			if policy.hides(name) {
				hidden = append(hidden, name)
				delete(shown, name)
			}
		}
		maps.Copy(shown, policy.Set)
	}
	hidden = slices.DeleteFunc(hidden, func(name string) bool { return name == "" })
	return table{"inherit": inheritModes[inherit], "exclude": hidden, "set": shown}
}
