package process

import (
	"time"

	"golang.org/x/sys/unix"
)

// descendant is a process that stems from a child. Its mark is 0 if it cannot be read.
type descendant struct {
	pid  int
	mark mark
}

func (g *guardProcess) kill(child *guardedChild) {
	if !child.reaped {
		g.end(child)
		g.sweepTimer.Reset(sweepInterval)
	}
}

// end kills a child's process group. What has left the group falls to sweep.
func (g *guardProcess) end(child *guardedChild) {
	if g.children[child.mark] == nil {
		return
	}
	_ = unix.Kill(-child.pid, unix.SIGKILL)
	if child.endedAt.IsZero() {
		child.endedAt, g.ending[child.mark] = time.Now(), child
	}
}

func (g *guardProcess) reap() {
	for {
		var status unix.WaitStatus
		pid, _ := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		if pid <= 0 {
			return
		}
		if child := g.running[pid]; child != nil {
			delete(g.running, pid)
			child.reaped, child.report.value = true, int64(status)
			g.end(child)
		}
	}
}

// sweep kills what ended children left behind, and reports each child of which nothing is left.
// The children of a killed orphan become orphans in turn, and the next sweep finds them.
func (g *guardProcess) sweep() {
	g.reap()
	dying := g.killOrphans()
	for _, child := range g.ending {
		if child.reaped && !dying[child.mark] && !dying[0] || time.Since(child.endedAt) > killTimeout {
			delete(g.ending, child.mark)
			delete(g.children, child.mark)
			g.sendReport(child.report)
		}
	}
	closing := !g.closingAt.IsZero()
	switch {
	case closing && len(g.children) == 0 && (len(dying) == 0 || time.Since(g.closingAt) > killTimeout):
		select {
		case g.finished <- struct{}{}:
		default:
		}
	case closing || len(g.ending) > 0:
		g.sweepTimer.Reset(sweepInterval)
	}
}

// killOrphans returns the marks of those it killed, with 0 for a stranger's.
func (g *guardProcess) killOrphans() map[mark]bool {
	dying, unmarked := map[mark]bool{}, map[int]mark{}
	for _, orphan := range findOrphans(g.newest, g.children) {
		if !orphan.mark.sameGuard(g.newest) {
			// It may stem from any child that was running when it turned up, so it lives until the last of those ends.
			newest, seen := g.unmarked[orphan.pid]
			if !seen {
				newest = g.newest
			}
			unmarked[orphan.pid], orphan.mark = newest, 0
			if g.runsAnyUpTo(newest) {
				continue
			}
		} else if child := g.children[orphan.mark]; child != nil && child.endedAt.IsZero() {
			continue
		}
		if unix.Kill(orphan.pid, unix.SIGKILL) == nil {
			dying[orphan.mark] = true
		}
	}
	g.unmarked = unmarked
	return dying
}

func (g *guardProcess) runsAnyUpTo(newest mark) bool {
	for _, child := range g.running {
		if child.mark <= newest && child.endedAt.IsZero() {
			return true
		}
	}
	return false
}
