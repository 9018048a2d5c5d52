package console

import (
	"context"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

// The turn never succeeds here, since its final text would hide what the stream got wrong.
func aStreamIsExactThroughReconnectsAndAttempts(_ *testing.T, w *world) {
	deltas := make(chan string, 4)
	w.script("flaky", backends.Traits{TakesHistory: true},
		func(ctx context.Context, run testfleet.Run) (backends.Result, error) {
			for {
				select {
				case <-ctx.Done():
					return backends.Result{}, ctx.Err()
				case text := <-deltas:
					if text == "" {
						return backends.Result{}, backends.Reported(turn.ClassServerError, "it broke")
					}
					run.Stream.Delta(text)
				}
			}
		})
	w.start("atlas")
	asked := w.api.Submit(turn.Request{Model: "flaky/a", Fallbacks: []string{"flaky/b"}, Message: "count"})
	page := w.openTurn(asked.ID)
	reads := func(text string) { page.holds(`document.querySelector(".answer").textContent === %q`, text) }
	deltas <- "one"
	reads("one")
	w.cutConnections()
	deltas <- " two"
	reads("one two")

	w.cutConnections()
	deltas <- ""
	deltas <- "anew"
	reads("anew")
	page.shows(".attempt", "flaky/a on atlas gave no answer")
	page.click(".cancel")
	page.shows(".facts", "cancelled")
}
