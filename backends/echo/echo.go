// Package echo is echo-cli, a set-up check: a real child process that streams the message back and needs no account.
package echo

import (
	"os"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/echo/internal/echocli"
	"github.com/turnpike/turnpike/backends/generic"
)

// ID is the provider's name.
const ID = "echo-cli"

// Backend returns echo-cli. Its child is the running program again, so there is nothing to install.
func Backend() backends.Backend {
	return backends.Backend{
		ID:     ID,
		Models: []string{"demo"},
		Defaults: backends.Config{
			Serialize: new(false), SideEffects: new(false),
			Reliability: backends.Reliability{OutputLimits: backends.OutputLimits{MaxTurnRawChars: 64 << 20}},
		},
		NewDriver: newDriver,
	}
}

// driver is the generic runner, set to run package echocli. Only its traits differ.
type driver struct{ backends.Driver }

func newDriver(config backends.Config) backends.Driver {
	if config.Command != "" {
		return nil // The user's own program is an ordinary custom backend.
	}
	self, _ := os.Executable() // Without it, Probe reports a missing command.
	runner, err := generic.New(backends.Backend{ID: ID}, backends.Config{
		Command: self, Args: []string{echocli.Flag}, Env: config.Env, ClearEnv: config.ClearEnv,
		Input: backends.InputStdin, Output: backends.OutputJSONL, SessionArg: "--session",
		ImageArg: "--image", ExpandsPrompt: new(false),
	})
	if err != nil {
		panic(err) // New checks only keys that are fixed here.
	}
	return driver{runner}
}

// Traits claims to take the system prompt, since that would otherwise be put into the message and echoed.
func (driver) Traits() backends.Traits { return backends.Traits{Confined: true, TakesSystem: true} }
