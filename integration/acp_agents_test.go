package integration

import (
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/realcli"
)

// These two start slowly, so the rest of what they do is tested in backends/contract.
func TestOpenCodeAndCopilotAnswerThroughTheBuiltProgram(t *testing.T) {
	t.Parallel()
	for _, cli := range []realcli.CLI{realcli.OpenCode, realcli.Copilot} {
		w := newWorld(t)
		home := w.login(cli.Provider, w.mock(), cli, "dummy-key")
		env := append(home.Env, cliLease, "TURNPIKE_WORKER_BACKENDS="+cli.Provider)
		w.exits(w.runWith(env, "agent", "--model", modelOf(cli), "--message", "hello"), 0, "echo: hello | turns=1")
	}
}
