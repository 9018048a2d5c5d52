package integration

import (
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestRateLimitRestsOneModelAndTellsOthersNothingOfItsCaller(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.AddStub("one-cli", func(c *backends.Config) {
		c.SideEffects = new(false)
		c.ModelAliases = map[string]string{"large": "big", "huge": "big"}
	})
	server := w.serve()
	api := w.asOperator()
	w.stub.RateLimit(api, "one-cli/large", " PIN4711")
	w.stub.RateLimit(api, "one-cli/PIN0815", "")

	for _, name := range []string{"big", "BIG", "huge", "large"} {
		got := api.Ask(turn.Request{
			Model: "one-cli/" + name, Fallbacks: []string{"one-cli/small"}, Message: "falls back",
		})
		if testfleet.Outcomes(got) != "rate_limit ok" || got.Attempts[0].Worker != "" ||
			strings.Contains(check.Dump(got), "PIN") {
			t.Errorf("on %s, the turn is %s", name, check.Dump(got))
		}
	}
	status, shown := api.Status(), w.run("status").stdout
	if len(status.Cooldowns) != 2 || !strings.Contains(check.Dump(status.Cooldowns), `"model":"big"`) {
		t.Errorf("the cooldowns are %s", check.Dump(status.Cooldowns))
	}
	beats := check.Value(w.streams.JetStream().Stream(check.Context(t), "turnpike_beats"))
	beat := check.Value(beats.GetLastMsgForSubject(check.Context(t), "turnpike.beat."+status.Workers[0].ID))
	told := check.Dump(status.Cooldowns) + shown + string(beat.Data)
	if strings.Contains(told, "PIN") || strings.Contains(server.stderr.String(), "PIN4711") {
		t.Errorf("a caller's text is in the log, or in %s", told)
	}

	// A turn that waits for two cooldowns goes on when either ends.
	w.stub.RateLimit(api, "stub-cli/m", "")
	first := api.SubmitIntoCooldown(turn.Request{Model: "one-cli/big", Message: "waits"})
	second := api.SubmitIntoCooldown(turn.Request{
		Model: "stub-cli/m", Fallbacks: []string{"one-cli/huge"}, Message: "waits",
	})
	api.Ask(turn.Request{Model: "one-cli/small", Message: "the lane is free"})
	api.Resume("one-cli")
	api.Succeeds(first)
	got := api.Succeeds(second)
	if got.Model != "one-cli/huge" {
		t.Errorf("the turn is %s", check.Dump(got))
	}
}
