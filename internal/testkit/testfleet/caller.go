package testfleet

import (
	"strings"
	"testing"

	"github.com/turnpike/turnpike/client"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

// Caller makes calls that must work: its methods end the test on an error, or after check.Timeout.
type Caller struct {
	// Client is for the other calls, and for those that should be refused.
	Client *client.Client
	t      testing.TB
}

// NewCaller wraps a client.
func NewCaller(t testing.TB, api *client.Client) Caller { return Caller{Client: api, t: t} }

// Submit returns the turn as it was accepted.
func (c Caller) Submit(request turn.Request) turn.Turn {
	c.t.Helper()
	accepted, err := c.Client.Submit(check.Context(c.t), request)
	check.Must(c.t, err)
	return accepted
}

// Get returns a turn as it stands.
func (c Caller) Get(id turn.ID) turn.Turn {
	c.t.Helper()
	got, err := c.Client.Get(check.Context(c.t), id)
	check.Must(c.t, err)
	return got
}

// Wait returns a turn once it has finished, in whatever state.
func (c Caller) Wait(id turn.ID) turn.Turn {
	c.t.Helper()
	watcher, err := c.Client.Watch(id, turn.Cursor{})
	check.Must(c.t, err)
	defer watcher.Close()
	finished, err := watcher.Wait(check.Context(c.t))
	if err != nil {
		c.t.Fatalf("wait for %s: %v; it is %s", id, err, check.Dump(c.Get(id)))
	}
	return finished
}

// Succeeds is Wait for a turn that must succeed.
func (c Caller) Succeeds(id turn.ID) turn.Turn {
	c.t.Helper()
	finished := c.Wait(id)
	if finished.State != turn.Succeeded {
		c.t.Fatalf("the turn did not succeed: %s", check.Dump(finished))
	}
	return finished
}

// Finish submits a turn, and returns it once it has finished, in whatever state.
func (c Caller) Finish(request turn.Request) turn.Turn {
	c.t.Helper()
	return c.Wait(c.Submit(request).ID)
}

// Ask is Finish for a turn that must succeed.
func (c Caller) Ask(request turn.Request) turn.Turn {
	c.t.Helper()
	return c.Succeeds(c.Submit(request).ID)
}

// Status returns the state of the fleet.
func (c Caller) Status() turn.Status {
	c.t.Helper()
	status, err := c.Client.Status(check.Context(c.t))
	check.Must(c.t, err)
	return status
}

// Cancel asks for a turn to be cancelled, and does not wait for it to end.
func (c Caller) Cancel(id turn.ID) {
	c.t.Helper()
	_, err := c.Client.Cancel(check.Context(c.t), id)
	check.Must(c.t, err)
}

// Replay returns the turn that replays a failed one.
func (c Caller) Replay(replay turn.Replay) turn.Turn {
	c.t.Helper()
	replayed, err := c.Client.Replay(check.Context(c.t), replay)
	check.Must(c.t, err)
	return *replayed.Turn
}

// Forget erases a conversation, and returns once that is done.
func (c Caller) Forget(conversation string) {
	c.t.Helper()
	accepted, err := c.Client.Forget(check.Context(c.t), conversation)
	check.Must(c.t, err)
	c.Succeeds(accepted.ID)
}

// Pause holds a provider's lane.
func (c Caller) Pause(provider string) {
	c.t.Helper()
	_, err := c.Client.Pause(check.Context(c.t), provider)
	check.Must(c.t, err)
}

// Resume ends a provider's pause and its cooldowns.
func (c Caller) Resume(provider string) {
	c.t.Helper()
	_, err := c.Client.Resume(check.Context(c.t), provider)
	check.Must(c.t, err)
}

// Previews returns the preview of every turn that a query lists, from all of its pages.
func (c Caller) Previews(query turn.Query) (previews []string) {
	c.t.Helper()
	for listed, err := range c.Client.All(check.Context(c.t), query) {
		check.Must(c.t, err)
		previews = append(previews, listed.Preview)
	}
	return previews
}

// AwaitWaiting returns once a turn's reason for waiting holds these words.
func (c Caller) AwaitWaiting(id turn.ID, words string) {
	c.t.Helper()
	check.Eventually(c.t, "the turn to say "+words, func() bool { return strings.Contains(c.Get(id).Waiting, words) })
}

// SubmitIntoCooldown submits a turn, and returns once it waits for a cooldown to end.
func (c Caller) SubmitIntoCooldown(request turn.Request) turn.ID {
	c.t.Helper()
	id := c.Submit(request).ID
	c.AwaitWaiting(id, "again at")
	return id
}

// AwaitApprovals returns a turn's pending approvals, once there are this many.
func (c Caller) AwaitApprovals(id turn.ID, count int) (pending []turn.Approval) {
	c.t.Helper()
	check.Eventually(c.t, "the turn to ask", func() bool {
		current := c.Get(id)
		if current.State.Finished() {
			c.t.Fatalf("the turn finished without asking: %s", check.Dump(current))
		}
		pending = current.PendingApprovals()
		return len(pending) == count
	})
	return pending
}
