// Package bundled lists the backends that come with Turnpike.
package bundled

import (
	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/anthropic"
	"github.com/turnpike/turnpike/backends/claude"
	"github.com/turnpike/turnpike/backends/codex"
	"github.com/turnpike/turnpike/backends/copilot"
	"github.com/turnpike/turnpike/backends/echo"
	"github.com/turnpike/turnpike/backends/gemini"
	"github.com/turnpike/turnpike/backends/openai"
	"github.com/turnpike/turnpike/backends/opencode"
)

// All returns the five vendors' CLIs, echo-cli, and the two API providers that need only a key in the environment.
func All() []backends.Backend {
	return []backends.Backend{
		claude.Backend(), codex.Backend(), gemini.Backend(), opencode.Backend(), copilot.Backend(), echo.Backend(),
		anthropic.Backend(anthropic.ID, backends.API{}), openai.Backend(openai.ID, backends.API{}),
	}
}
