package executor

import (
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/internal/settings"
)

// serviceSettings matches the files from which the units in deploy/ take their settings, secrets among them.
const serviceSettings = "/etc/turnpike/*.env"

// hiddenPaths returns the worker's own files, which no tool may read. The data folder has the embedded store, the
// tokens and every conversation's sessions. A path that goes through a link is listed in both forms, since some CLIs
// compare paths as text.
func hiddenPaths(settings settings.Settings, cfg *config.Config) (hidden []string) {
	envFiles, _ := filepath.Glob(serviceSettings) // It fails only for a malformed pattern.
	for _, path := range slices.Concat([]string{settings.DataDir}, settings.CredentialFiles(), cfg.Files, envFiles) {
		absolute, err := filepath.Abs(path)
		if err != nil {
			continue
		}
		// A config may come from a pipe, and a sandbox cannot cover what is not there.
		if info, err := os.Stat(absolute); err == nil && (info.IsDir() || info.Mode().IsRegular()) {
			hidden = append(hidden, absolute, policy.FollowLinks(absolute))
		}
	}
	slices.Sort(hidden)
	return slices.Compact(hidden)
}

// secretsOnce returns a function that gives the worker's own secrets, to be redacted from what tools print. It reads
// them when it is first called, which a turn without tools never does.
func (e *executor) secretsOnce(cfg *config.Config) func() []string {
	return sync.OnceValue(func() []string { return slices.Concat(e.settings.Secrets(), cfg.SecretValues) })
}
