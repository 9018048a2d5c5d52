package integration

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

// callerPatience is how long a caller waits before it asks again. A frozen dispatcher still gets half of the calls, so
// patient callers would soon all wait for it, and the next faults would strike an idle fleet.
const callerPatience = time.Second

// addConverseBackends adds the backends that converse uses besides stub-cli.
func addConverseBackends(config *testfleet.ConfigFile) {
	config.AddStub("serial-cli", testfleet.Harmless)
	config.AddStub("once-cli", func(c *backends.Config) { c.Serialize = new(false) })
}

// converse submits bursts of turns to one conversation until more says no, and returns what was accepted.
func converse(
	ctx context.Context, api testfleet.Caller, account, name string, random *rand.Rand, more func() bool,
) (promises []promise) {
	for ctx.Err() == nil && more() {
		number := len(promises)
		line, model := fmt.Sprintf("%s %d LOCK:%s SLEEP:%d", name, number, name, random.IntN(200)), "stub-cli/m"
		switch roll := random.IntN(100); {
		case roll < 2:
			line, model = line+" LOCK:lane", "serial-cli/m"
		case roll < 4:
			model = "once-cli/m"
		case roll < 12:
			line += " CHILD"
		}
		request := turn.Request{Conversation: name, Key: fmt.Sprint(number), Model: model, Message: line}
		insist(ctx, func(ctx context.Context) error {
			_, err := api.Client.Submit(ctx, request)
			return err
		})
		promises = append(promises, promise{id: request.ID(account), line: line, once: model == "once-cli/m"})
		if random.IntN(3) == 0 {
			awaitEnd(ctx, api, promises[number].id)
		}
	}
	if len(promises) > 0 {
		awaitEnd(ctx, api, promises[len(promises)-1].id)
	}
	return promises
}

// keepForgetting makes conversations and forgets them, so that the log has gaps, and a backup meets erasures.
func keepForgetting(ctx context.Context, api testfleet.Caller, calm *atomic.Bool) {
	for number := 0; ctx.Err() == nil && !calm.Load(); number++ {
		name := fmt.Sprint("forgotten", number)
		request := turn.Request{Conversation: name, Model: "stub-cli/m", Message: name + " 0 BYTES:100000"}
		if accepted, err := api.Client.Submit(ctx, request); err == nil {
			awaitEnd(ctx, api, accepted.ID)
		}
		if accepted, err := api.Client.Forget(ctx, name); err == nil {
			awaitEnd(ctx, api, accepted.ID)
		}
		time.Sleep(chaosFaultGap / 5)
	}
}

// awaitEnd waits for a turn to finish, but not for ever. The checker reports a turn that never does.
func awaitEnd(ctx context.Context, api testfleet.Caller, id turn.ID) {
	ctx, cancel := context.WithTimeout(ctx, 4*check.Timeout)
	defer cancel()
	insist(ctx, func(ctx context.Context) error {
		watcher, err := api.Client.Watch(id, turn.Cursor{})
		if err != nil {
			return err
		}
		defer watcher.Close()
		if _, err := watcher.Wait(ctx); err != nil {
			return ctx.Err() // A refusal is final, as for a turn that a forget has erased.
		}
		return nil
	})
}

// insist repeats a call until it works or ctx ends. Each try gets more time, in case the fleet is only slow.
func insist(ctx context.Context, call func(context.Context) error) {
	for patience := callerPatience; ctx.Err() == nil; patience += callerPatience / 2 {
		try, cancel := context.WithTimeout(ctx, patience)
		err := call(try)
		cancel()
		if err == nil {
			return
		}
		time.Sleep(callerPatience / 10)
	}
}
