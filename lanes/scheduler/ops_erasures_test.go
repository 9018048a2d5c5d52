package scheduler

import (
	"context"
	"fmt"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// slowErasures is a store in which the erasures of the account "busy" last until release is closed.
type slowErasures struct {
	Store
	release chan struct{}
}

func (s slowErasures) Erase(ctx context.Context, id turn.ConversationID, before uint64, secure bool) error {
	if id.Turn("any").Account() == "busy" {
		<-s.release
	}
	return s.Store.Erase(ctx, id, before, secure)
}

func TestOneAccountsForgetsHoldUpNoOtherTaskAndNoOtherAccountsForget(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		scheduler, _ := w.startScheduler()
		slow := slowErasures{Store: w.store, release: make(chan struct{})}
		scheduler.store = slow
		const forgets = 3 * parallelTasks
		for number := range forgets {
			w.submitOp(fmt.Sprintf("busy/c%d/forget", number), lanes.OpForget, lanes.Plan{})
		}
		w.submitOp("busy/other/reset", lanes.OpReset, lanes.Plan{})
		w.submitOp("quiet/c/forget", lanes.OpForget, lanes.Plan{})
		states := []turn.State{w.last("busy/other/reset").State, w.last("quiet/c/forget").State}
		close(slow.release)
		check.Equal(t, states, []turn.State{turn.Succeeded, turn.Succeeded})

		w.wait(passInterval)
		for number := range forgets {
			check.Equal(t, w.last(fmt.Sprintf("busy/c%d/forget", number)).State, turn.Succeeded)
		}
	})
}
