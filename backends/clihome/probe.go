package clihome

import (
	"maps"
	"os"
	"path/filepath"

	"github.com/turnpike/turnpike/backends"
)

// ForProbe returns the config with variable naming a home in the cache folder. Even for --version, a CLI writes to its
// home and tidies it up.
func ForProbe(config backends.Config, host backends.Host, variable string) backends.Config {
	dir := filepath.Join(host.CacheDir, "probe-home")
	if host.CacheDir == "" || os.MkdirAll(dir, 0o700) != nil {
		return config
	}
	env := map[string]string{}
	maps.Copy(env, config.Env)
	env[variable] = dir
	config.Env = env
	return config
}
