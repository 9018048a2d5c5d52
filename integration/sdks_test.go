package integration

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
)

func TestTheNpmSDKsCallFunctionsOnTheRealCLIs(t *testing.T) {
	t.Parallel()
	commands := realcli.Require(t)
	w := newWorld(t)
	mock := w.mock()
	var home realcli.Home
	var providers []string
	arguments := []string{"testdata/sdks.cjs"}
	for _, cli := range realcli.All() {
		home = w.login("a", mock, cli, "key-a")
		providers = append(providers, cli.Provider)
		arguments = append(arguments, modelOf(cli))
	}
	server := w.serve(append(home.Env, "TURNPIKE_WORKER_BACKENDS="+strings.Join(providers, ","))...)

	node := exec.CommandContext(t.Context(), "node", arguments...)
	node.Env = []string{
		"NODE_PATH=" + filepath.Dir(commands),
		"OPENAI_BASE_URL=" + server.url + "/v1", "OPENAI_API_KEY=" + testfleet.OperatorToken,
		"ANTHROPIC_BASE_URL=" + server.url, "ANTHROPIC_API_KEY=" + testfleet.OperatorToken,
	}
	if printed, err := node.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, printed)
	}
	for _, request := range mock.Requests() {
		check.Equal(t, request.Orphans, 0)
	}
}
