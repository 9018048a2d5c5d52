package integration

import (
	"flag"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

var backlogLength = flag.Int("backlog", 100_000, "how many batch turns wait ahead of a chat")

// BenchmarkChatBehindBatchTurns times one account's chat on an empty lane, and again behind another account's backlog.
func BenchmarkChatBehindBatchTurns(b *testing.B) {
	const fillers = 32
	w := speedWorld(b)
	w.config.GrantAgent("chat")
	w.config.GrantAgent("reports")
	w.external()
	w.dispatcher()
	w.worker("a", "TURNPIKE_WORKER_BACKENDS=instant-cli")
	operator, chat, reports := w.asOperator(), w.asAccount("chat"), w.asAccount("reports")
	b.ReportMetric(load(b, chat, 1, *loadLength, chatting).Millis(0.5), "alone-p50-ms")

	operator.Pause("instant-cli")
	batch := turn.Request{Model: instant, Message: "hi", Priority: turn.PriorityBatch}
	var filling errgroup.Group
	for range fillers {
		filling.Go(func() (err error) {
			for count := 0; count < *backlogLength/fillers && err == nil; count++ {
				_, err = reports.Client.Submit(b.Context(), batch)
			}
			return err
		})
	}
	check.Must(b, filling.Wait())
	operator.Resume("instant-cli")

	behind := load(b, chat, 1, *loadLength, chatting)
	b.ReportMetric(behind.Millis(0.5), "behind-p50-ms")
	b.ReportMetric(behind.Millis(0.99), "behind-p99-ms")
	waiting := 0
	for _, lane := range operator.Status().Lanes {
		waiting += lane.Waiting
	}
	if waiting == 0 {
		b.Fatal("the backlog ran out before the chat ended")
	}
	b.ReportMetric(float64(waiting), "still-waiting")
}
