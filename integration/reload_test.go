package integration

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestStatusNamesEachProcessWithABrokenConfigUntilItIsMended(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	dispatcher := w.dispatcher("TURNPIKE_WORKER_NAME=front")
	worker := w.worker("back")
	api := w.asOperator()
	warnings := func() string { return strings.Join(api.Status().Warnings, "\n") }

	check.Write(t, w.dir, "config.json5", "{agents: {")
	dispatcher.signal(syscall.SIGHUP)
	worker.signal(syscall.SIGHUP)
	for _, name := range []string{"dispatcher front", "worker back"} {
		check.Eventually(t, "a warning about "+name, func() bool {
			return strings.Contains(warnings(), name+" keeps its earlier config: "+w.path("config.json5"))
		})
	}
	api.Ask(turn.Request{Model: "stub-cli/m", Message: "as before"})

	w.config.AddStub("new-cli", testfleet.Harmless)
	token := w.config.GrantToken("team")
	w.writeConfig()
	check.Eventually(t, "the warnings to go", func() bool { return warnings() == "" })
	check.Equal(t, dispatcher.httpAs(token).Finish(turn.Request{Model: "new-cli/m", Message: "hi"}).Text, "echo: hi")
	dispatcher.httpAs("an-unknown-token").Call("GET /v1/turns", nil).Refused(http.StatusUnauthorized, "token")
	worker.stop()
	check.Equal(t, strings.Count(worker.stderr.String(), "cannot be used"), 1)
}

func TestServeReloadsWithoutLosingATurnOrLeakingASecret(t *testing.T) {
	t.Parallel()
	const secret = "a-token-from-the-environment"
	w := newWorld(t)
	w.config.Backends["env-cli"] = backends.Config{
		Command: "/bin/sh", Args: []string{"-c", `read -r line; echo "has ${TEAM_PASS:-nothing}"`},
		Input: backends.InputStdin, Output: backends.OutputText,
	}
	w.config.AddStub("stub-cli", func(c *backends.Config) { c.Serialize, c.MaxConcurrent = new(false), 2 })
	serve := w.serve("TEAM_PASS=" + secret)
	api := w.asOperator()
	check.Equal(t, api.Ask(turn.Request{Model: "env-cli/m", Message: "hi"}).Text, "has "+secret)
	var ids []turn.ID
	for range 4 {
		ids = append(ids, api.Submit(turn.Request{Model: "stub-cli/m", Message: "GATE:go"}).ID)
	}
	w.stub.Started("GATE:go", 2)

	w.config.AddStub("stub-cli", func(c *backends.Config) { c.Env = map[string]string{"MODE": "serial"} })
	w.config.Set("auth.tokens", []object{{"token": "${TEAM_PASS}", "account": "team"}})
	w.writeConfig()
	serve.signal(syscall.SIGHUP)
	serve.logged("reloaded the config")
	check.Equal(t, api.Ask(turn.Request{Model: "env-cli/m", Message: "hi"}).Text, "has nothing")
	check.Equal(t, len(serve.httpAs(secret).Listed("")), 0)
	w.stub.Open("go")
	for _, id := range ids {
		check.Equal(t, len(api.Succeeds(id).Attempts), 1)
	}
	serve.stop()
}
