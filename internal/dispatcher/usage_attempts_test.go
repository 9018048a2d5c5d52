package dispatcher_test

import (
	"context"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestFailedAndCancelledAttemptsCountUnderTheirOwnModel(t *testing.T) {
	t.Parallel()
	running := make(chan struct{})
	tokens := turn.Usage{Input: 7}
	script := func(ctx context.Context, run testfleet.Run) (backends.Result, error) {
		run.Stream.Usage(tokens)
		switch run.Launch.Setup.Model {
		case "good":
			return backends.Result{Text: "yes", Usage: tokens}, nil
		case "slow":
			close(running)
			<-ctx.Done()
		}
		return backends.Result{}, backends.Reported(turn.ClassFormat, "no answer")
	}
	fleet := testfleet.New(t, testfleet.Options{
		Backends: []backends.Backend{testfleet.Scripted("p", backends.Traits{}, script)},
		Config:   `{accounts: {web: {tokensPerDay: 28}}}`,
	})
	service := fleet.Dispatcher().Service
	worker := fleet.Worker("worker")
	web := fleet.Caller("web")
	web.Ask(turn.Request{Model: "p/bad", Fallbacks: []string{"p/good"}, Message: "hi", User: "ann"})
	web.Finish(turn.Request{Model: "p/bad", Message: "hi", User: "bob"})
	slow := web.Submit(turn.Request{Model: "p/slow", Message: "hi"})
	<-running
	web.Cancel(slow.ID)
	web.Wait(slow.ID)

	query := turn.UsageQuery{By: []turn.UsageKey{turn.ByModel, turn.ByUser}}
	check.Equal(t, usageRows(t, service, "web", query), []turn.UsageRow{
		{Model: "p/bad", User: "ann", Usage: tokens},
		{Model: "p/bad", User: "bob", Turns: 1, Failed: 1, Usage: tokens},
		{Model: "p/good", User: "ann", Turns: 1, Usage: tokens},
		{Model: "p/slow", Turns: 1, Usage: tokens},
	})
	counted := 0.0
	for _, family := range check.Value(worker.Metrics.Gather()) {
		if family.GetName() == "turnpike_tokens_total" {
			for _, metric := range family.GetMetric() {
				counted += metric.GetCounter().GetValue()
			}
		}
	}
	check.Equal(t, counted, 28.0)
	_, err := fleet.Dispatcher().Service.Submit(check.Context(t), "web", turn.Request{Model: "p/good", Message: "hi"})
	check.Mentions(t, err, "tokensPerDay")
}
