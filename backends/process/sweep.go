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

func (k *guardProcess) kill(w *guardedChild) {
	if !w.reaped {
		k.end(w)
		k.sweepAgain.Reset(sweepInterval)
	}
}

// end kills a child's process group. What has left the group falls to sweep.
func (k *guardProcess) end(w *guardedChild) {
	if k.wards[w.mark] == nil {
		return
	}
	_ = unix.Kill(-w.pid, unix.SIGKILL)
	if w.endedAt.IsZero() {
		w.endedAt, k.ending[w.mark] = time.Now(), w
	}
}

func (k *guardProcess) reap() {
	for {
		var status unix.WaitStatus
		pid, _ := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		if pid <= 0 {
			return
		}
		if w := k.running[pid]; w != nil {
			delete(k.running, pid)
			w.reaped, w.report.value = true, int64(status)
			k.end(w)
		}
	}
}

// sweep kills what ended children left behind, and reports each child of which nothing is left.
// The children of a killed orphan become orphans in turn, and the next sweep finds them.
func (k *guardProcess) sweep() {
	k.reap()
	dying := k.killOrphans()
	for _, w := range k.ending {
		if w.reaped && !dying[w.mark] && !dying[0] || time.Since(w.endedAt) > killPatience {
			delete(k.ending, w.mark)
			delete(k.wards, w.mark)
			k.tell(w.report)
		}
	}
	closing := !k.closingAt.IsZero()
	switch {
	case closing && len(k.wards) == 0 && (len(dying) == 0 || time.Since(k.closingAt) > killPatience):
		select {
		case k.finished <- struct{}{}:
		default:
		}
	case closing || len(k.ending) > 0:
		k.sweepAgain.Reset(sweepInterval)
	}
}

// killOrphans returns the marks of those it killed, with 0 for a stranger's.
func (k *guardProcess) killOrphans() map[mark]bool {
	dying, strangers := map[mark]bool{}, map[int]mark{}
	for _, orphan := range findOrphans(k.newest, k.wards) {
		if !orphan.mark.sameGuard(k.newest) {
			// It may stem from any child that was running when it turned up, so it lives until the last of those ends.
			newest, seen := k.strangers[orphan.pid]
			if !seen {
				newest = k.newest
			}
			strangers[orphan.pid], orphan.mark = newest, 0
			if k.runsAnyUpTo(newest) {
				continue
			}
		} else if w := k.wards[orphan.mark]; w != nil && w.endedAt.IsZero() {
			continue
		}
		if unix.Kill(orphan.pid, unix.SIGKILL) == nil {
			dying[orphan.mark] = true
		}
	}
	k.strangers = strangers
	return dying
}

func (k *guardProcess) runsAnyUpTo(newest mark) bool {
	for _, w := range k.running {
		if w.mark <= newest && w.endedAt.IsZero() {
			return true
		}
	}
	return false
}
