package lanes_test

import (
	"fmt"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// A turn whose first model is overloaded moves to the lane of its fallback, and is answered there.
func ExampleEntry() {
	now := time.Now()
	show := func(entry lanes.Entry) { fmt.Println(entry.Kind, entry.Lane(), entry.Turn.State) }

	entry := lanes.Accept(turn.Turn{}, lanes.Plan{Chain: []string{"claude-cli/opus", "codex-cli/gpt"}}, "", "")
	show(entry)
	entry = entry.StartAttempt("worker-1", "nonce-1", turn.Attempt{})
	show(entry)
	entry = entry.AfterFailure(lanes.AttemptFailure{Failure: turn.Failure{Class: turn.ClassOverloaded}}, 3, now)
	show(entry)
	entry = entry.StartAttempt("worker-2", "nonce-2", turn.Attempt{}).Succeed(lanes.Answer{Text: "Hello."}, now)
	show(entry)
	// Output:
	// accepted claude-cli queued
	// started claude-cli running
	// requeued codex-cli queued
	// finished codex-cli succeeded
}
