// Package acpcli holds what the drivers of OpenCode and Copilot share. Each runs an acp.Session in a private home, and
// learns the real name and arguments of each tool call from messages outside the protocol.
package acpcli

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/turnpike/turnpike/backends"
)

// Backend returns a bundled backend that gives way to a custom one. A config that describes a command of its own under
// the same id gets none of the bundled defaults, and is run as it is written.
func Backend(id, command string, models []string, newDriver func(backends.Config) backends.Driver) backends.Backend {
	return backends.Backend{
		ID: id, Models: models, Defaults: backends.Config{Command: command},
		NormalizeConfig: func(config backends.Config) backends.Config {
			if !isCustom(config, command) {
				config.Serialize = cmp.Or(config.Serialize, new(false))
				config.BundleMCP = cmp.Or(config.BundleMCP, new(true))
			}
			return config
		},
		NewDriver: func(config backends.Config) backends.Driver {
			if isCustom(config, command) {
				return nil
			}
			return newDriver(config)
		},
	}
}

// isCustom reports whether a config names another program, or says how to talk to it.
func isCustom(config backends.Config, command string) bool {
	program := strings.TrimSuffix(filepath.Base(config.Command), ".exe")
	return program != command || config.Args != nil || config.Input != "" || config.Output != "" ||
		config.ModelArg != "" || config.SessionArg != "" || config.SessionArgs != nil
}
