// Package opencode is the bundled opencode-cli backend. It keeps one `opencode acp` for a conversation. The protocol
// says nothing of retries or of why an answer ended, and OpenCode keeps its sessions in a database. So the driver gives
// it a plugin, plugin.js, which reports those, asks before every tool call, and copies the session to a file.
package opencode

import (
	"path/filepath"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/acp"
	"github.com/turnpike/turnpike/backends/internal/acpcli"
	"github.com/turnpike/turnpike/backends/internal/clidriver"
)

const providerID = "opencode-cli"

var cli = clidriver.CLI[user, restrictions]{
	Provider:      providerID,
	OldestVersion: "1.19.5",
	HomeVariable:  "XDG_DATA_HOME",
	ProbeEnv: func(host backends.Host) []string {
		if host.CacheDir == "" {
			return nil
		}
		return privateFolders(filepath.Join(host.CacheDir, "probe-home"))
	},
	ReadUser:         readUser,
	Login:            user.login,
	ReadRestrictions: readRestrictions,
	NewSession:       newSession,
	Extend:           acpcli.Extend,
}

// Backend returns the opencode-cli backend.
func Backend() backends.Backend {
	return acpcli.Backend(providerID, "opencode", []string{acp.DefaultModel}, cli.NewDriver)
}
