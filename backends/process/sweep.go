package process

import (
	"time"

	"golang.org/x/sys/unix"
)

// noMark stands for a mark that cannot be read, or that is not one of this guard's.
const noMark mark = 0

// descendant is a process that was started by a child, or by one of its descendants.
type descendant struct {
	pid  int
	mark mark
}

// kill kills a child that is still running.
func (g *guardProcess) kill(child *guardedChild) {
	if !child.reaped {
		g.killGroup(child)
		g.sweepTimer.Reset(sweepInterval)
	}
}

// killGroup kills a child's process group. Descendants that have left the group are found by sweep.
func (g *guardProcess) killGroup(child *guardedChild) {
	if g.children[child.mark] == nil {
		return
	}
	_ = unix.Kill(-child.pid, unix.SIGKILL)
	if child.endedAt.IsZero() {
		child.endedAt = time.Now()
		g.ending[child.mark] = child
	}
}

// reap waits for every process that has exited, be it a child or an adopted orphan.
func (g *guardProcess) reap() {
	for {
		var status unix.WaitStatus
		pid, _ := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		if pid <= 0 {
			return
		}
		if child := g.running[pid]; child != nil {
			delete(g.running, pid)
			child.reaped = true
			child.report.value = int64(status)
			g.killGroup(child)
		}
	}
}

// sweep kills what ended children left behind, and reports each child of which nothing is left.
// The children of a killed orphan become orphans in turn, and the next sweep finds them.
func (g *guardProcess) sweep() {
	g.reap()
	dying := g.killOrphans()
	for _, child := range g.ending {
		allGone := child.reaped && !dying[child.mark] && !dying[noMark]
		if allGone || time.Since(child.endedAt) > killTimeout {
			delete(g.ending, child.mark)
			delete(g.children, child.mark)
			g.sendReport(child.report)
		}
	}
	closing := !g.closingAt.IsZero()
	doneWithOrphans := len(dying) == 0 || time.Since(g.closingAt) > killTimeout
	switch {
	case closing && len(g.children) == 0 && doneWithOrphans:
		select {
		case g.finished <- struct{}{}:
		default:
		}
	case closing || len(g.ending) > 0:
		g.sweepTimer.Reset(sweepInterval)
	}
}

// killOrphans kills the orphans whose child has ended, and returns the marks of those that it killed.
func (g *guardProcess) killOrphans() map[mark]bool {
	dying := map[mark]bool{}
	unmarked := map[int]mark{}
	for _, orphan := range findOrphans(g.newest, g.children) {
		if !orphan.mark.sameGuard(g.newest) {
			// Any child that was running when this orphan turned up may be its ancestor. So it lives until all of
			// those have ended.
			newest, seen := g.unmarked[orphan.pid]
			if !seen {
				newest = g.newest
			}
			unmarked[orphan.pid] = newest
			orphan.mark = noMark
			if g.runsAnyUpTo(newest) {
				continue
			}
		} else if g.isRunning(orphan.mark) {
			continue
		}
		if err := unix.Kill(orphan.pid, unix.SIGKILL); err == nil {
			dying[orphan.mark] = true
		}
	}
	g.unmarked = unmarked
	return dying
}

func (g *guardProcess) isRunning(m mark) bool {
	child := g.children[m]
	return child != nil && child.endedAt.IsZero()
}

// runsAnyUpTo reports whether the child with this mark, or any older one, is still running.
func (g *guardProcess) runsAnyUpTo(newest mark) bool {
	for _, child := range g.running {
		if child.mark <= newest && child.endedAt.IsZero() {
			return true
		}
	}
	return false
}
