// Package copilot is the bundled copilot-cli backend. It keeps one `copilot --acp` for a conversation. In the protocol,
// Copilot's own notices and errors look like the model's text, so the driver also subscribes to its session's events.
package copilot

import (
	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/acp"
	"github.com/turnpike/turnpike/backends/internal/acpcli"
	"github.com/turnpike/turnpike/backends/internal/clidriver"
)

const (
	providerID   = "copilot-cli"
	homeVariable = "COPILOT_HOME"
)

var cli = clidriver.CLI[user, restrictions]{
	Provider:         providerID,
	OldestVersion:    "1.0.102",
	HomeVariable:     homeVariable,
	ProbeEnv:         func(backends.Host) []string { return []string{"COPILOT_AUTO_UPDATE=false"} },
	ReadUser:         readUser,
	Login:            user.login,
	ReadRestrictions: readRestrictions,
	NewSession:       newSession,
	Extend:           acpcli.Extend,
}

// Backend returns the copilot-cli backend.
func Backend() backends.Backend {
	models := []string{acp.DefaultModel, "claude-sonnet-5.5", "gpt-5.5"}
	return acpcli.Backend(providerID, "copilot", models, cli.NewDriver)
}
