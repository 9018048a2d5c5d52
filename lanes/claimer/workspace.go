package claimer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/turnpike/turnpike/internal/dirlock"
	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// A turn that can write in a workspace locks it before it is claimed. If another turn has the lock, the turn goes back
// into the log and off its lane, so that it takes up neither a slot nor a lane's width. The worker remembers it, and
// calls it back when the workspace is free.

const (
	// workspacePoll is how often a busy workspace is tried. Its holder may be another process, which gives no sign.
	workspacePoll = 25 * time.Millisecond
	// workspaceTries is how often the first in line tries before it leaves its lane. The holder is often the
	// conversation's own last turn, whose CLI is just ending.
	workspaceTries = 4
	// workspaceRecheck is when a turn comes back by itself, in case its worker is gone or another host could run it.
	workspaceRecheck = 30 * time.Second
	// comebackWait is how long a turn that was called back keeps its place. It may have gone to another worker.
	comebackWait = 2 * time.Second
)

// waiter is a turn that waits for a workspace.
type waiter struct {
	id turn.ID
	// accepted orders the line, and seq is that of the entry which took the turn off its lane.
	accepted, seq uint64
}

// workspaceLines holds the turns that wait for each workspace, oldest first. A workspace is in it for as long as a
// goroutine serves its line.
type workspaceLines struct {
	mutex sync.Mutex
	lines map[string][]waiter
}

// join puts a turn in line, and reports whether the line is new.
func (w *workspaceLines) join(path string, joining waiter) (isNew bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	line, served := w.lines[path]
	line = slices.DeleteFunc(line, func(other waiter) bool { return other.id == joining.id })
	byAge := func(a, b waiter) int { return cmp.Compare(a.accepted, b.accepted) }
	at, _ := slices.BinarySearchFunc(line, joining, byAge)
	w.lines[path] = slices.Insert(line, at, joining)
	return !served
}

func (w *workspaceLines) leave(path string, leaves func(waiter) bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if line, served := w.lines[path]; served {
		w.lines[path] = slices.DeleteFunc(line, leaves)
	}
}

func (w *workspaceLines) first(path string) (_ waiter, exists bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if line := w.lines[path]; len(line) > 0 {
		return line[0], true
	}
	return waiter{}, false
}

// closeIfEmpty ends a line that has nobody in it, and reports whether it did.
func (w *workspaceLines) closeIfEmpty(path string) bool {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	empty := len(w.lines[path]) == 0
	if empty {
		delete(w.lines, path)
	}
	return empty
}

// lockWorkspace takes a workspace for a turn. It returns dirlock.ErrHeld if that is in use, or due to an older turn.
func (c *claimer) lockWorkspace(path string, entry lanes.Entry) (*dirlock.Lock, error) {
	if first, exists := c.workspaces.first(path); exists && first.accepted < entry.Plan.Accepted {
		return nil, dirlock.ErrHeld
	}
	for tries := 1; ; tries++ {
		lock, err := dirlock.Try(path)
		if !errors.Is(err, dirlock.ErrHeld) {
			c.workspaces.leave(path, func(other waiter) bool { return other.id == entry.Turn.ID })
			return lock, err
		}
		if tries == workspaceTries || !retry.Sleep(c.taking, workspacePoll) {
			return nil, err
		}
	}
}

// awaitWorkspace takes a turn off its lane, and puts it in line for its workspace.
func (c *claimer) awaitWorkspace(ticket *activeTicket, seen lanes.Entry, path string) laneReply {
	change := func(last lanes.Entry) (lanes.Entry, *lanes.Payload, bool) {
		last, unchanged := c.takeOver(ticket, seen, last)
		if unchanged && last.Kind != lanes.Finished {
			last = last.AwaitWorkspace(c.now().Add(workspaceRecheck))
		}
		return last, nil, unchanged
	}
	last, err := lanes.UpdateAndTell(c.storing, c.store, seen, change)
	if err == nil && last.AwaitsWorkspace {
		if c.workspaces.join(path, waiter{id: last.Turn.ID, accepted: last.Plan.Accepted, seq: last.Seq}) {
			c.handlers.Go(func() { c.serveLine(path) })
		}
	}
	if ticket.spent(last, err) {
		return acknowledge
	}
	return noReply
}

// serveLine calls back the first turn in a workspace's line whenever the workspace is free, until the line is empty.
// A worker that drains calls back all of them, since another worker may have to run them.
func (c *claimer) serveLine(path string) {
	for !c.workspaces.closeIfEmpty(path) {
		first, exists := c.workspaces.first(path)
		if !exists {
			continue
		}
		if c.taking.Err() == nil {
			lock, err := dirlock.Try(path)
			lock.Release()
			if errors.Is(err, dirlock.ErrHeld) {
				retry.Sleep(c.taking, workspacePoll)
				continue
			}
		}
		coming, err := c.callBack(first)
		if coming {
			c.awaitComeback(path, first)
		}
		// An outage must not hold up a drain. The turns that are not called come back by themselves.
		giveUp := err != nil && !retry.IsPermanent(err) && c.taking.Err() != nil
		c.workspaces.leave(path, func(other waiter) bool { return other == first || giveUp })
	}
}

// callBack queues a turn that waits for its workspace, and reports whether the turn is then on its way to a worker.
func (c *claimer) callBack(waiting waiter) (coming bool, _ error) {
	ctx, cancel := context.WithTimeout(c.storing, comebackWait)
	defer cancel()
	last, err := retry.Value(ctx, func() (lanes.Entry, error) { return c.store.Last(ctx, waiting.id) })
	if err == nil {
		last, err = lanes.Update(ctx, c.store, last, func(last lanes.Entry) (lanes.Entry, *lanes.Payload, bool) {
			return last.Enqueue(lanes.Requeued, time.Time{}), nil, last.AwaitsWorkspace
		})
	}
	return err == nil && last.Waiting(), err
}

// awaitComeback returns once the first in a line has reached a worker, or has had its time to.
func (c *claimer) awaitComeback(path string, called waiter) {
	ctx, cancel := context.WithTimeout(c.taking, comebackWait)
	defer cancel()
	for retry.Sleep(ctx, workspacePoll) {
		if first, _ := c.workspaces.first(path); first != called {
			return
		}
		// Only the log shows that another worker has taken the turn.
		if last, err := c.store.Last(ctx, called.id); err == nil && (!last.Waiting() || last.AwaitsWorkspace) {
			return
		}
	}
}
