package fleet

import "strings"

// ConfigState is how a process's config stands. A heartbeat carries it as text in its Config, where a dispatcher of an
// earlier release shows it too.
type ConfigState struct {
	// Digest is the short hash of the config in force.
	Digest string
	// Problem, if set, says why the config file as it is now is not in force.
	Problem string
}

func (s ConfigState) String() string { return strings.TrimSpace(s.Digest + " " + s.Problem) }

// ConfigState returns how the process's config stands.
func (h Heartbeat) ConfigState() ConfigState {
	digest, problem, _ := strings.Cut(h.Config, " ")
	return ConfigState{Digest: digest, Problem: problem}
}
