package executor_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

// A worker that was cut off can outlive its store, and the next one gives the same sequences and ids to other turns.
func TestAWorkerTellsNothingOfAConversationThatTheStoreNoLongerHas(t *testing.T) {
	t.Parallel()
	c := newChat(t, "")
	c.fleet.Worker("w")
	talk := func(topic string) (last heard) {
		for number := range 6 {
			next := request("api", fmt.Sprint(topic, number))
			next.Key = fmt.Sprint(number)
			if number == 0 {
				next.History = []turn.Message{{Role: turn.User, Content: topic + "-seed"}}
			}
			c.api.Ask(next)
			if last = c.nextRun(); topic == "new" && strings.Contains(last.told, "old") {
				t.Fatalf("in turn %d the model was told %q", number, last.told)
			}
		}
		return last
	}
	talk("old")

	c.dispatcher.Stop()
	streams := c.fleet.Streams.JetStream()
	for name := range streams.StreamNames(t.Context()).Name() {
		check.Must(t, streams.DeleteStream(t.Context(), name))
	}
	c.fleet.Dispatcher()
	c.wantTold(talk("new"), "new-seed", "new0", "new4", "new5")
}
