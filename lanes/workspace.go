package lanes

import "time"

// AwaitWorkspace takes a turn off its lane until a time, because another turn is writing in its workspace. The worker
// that found it so queues the turn again as soon as the workspace is free.
func (e Entry) AwaitWorkspace(until time.Time) Entry {
	e = e.Enqueue(Requeued, until)
	e.AwaitsWorkspace = true
	return e
}
