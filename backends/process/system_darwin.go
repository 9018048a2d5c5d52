package process

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	markPrefix = guardVariable + "_MARK="
	zombie     = 5 // SZOMB in sys/proc.h
)

// processBegan lets a search skip older processes, which cannot be descendants of this one.
var processBegan = time.Now().Unix()

func ownProgram() (string, error) { return os.Executable() }

// adoptOrphans has nothing to do: macOS gives every orphan to launchd.
func adoptOrphans() error { return nil }

// markNext arranges for the next fork to carry a mark, in its environment.
func markNext(m mark, attributes *syscall.ProcAttr) {
	isMark := func(entry string) bool { return strings.HasPrefix(entry, markPrefix) }
	attributes.Env = slices.DeleteFunc(attributes.Env, isMark)
	attributes.Env = append(attributes.Env, markPrefix+strconv.FormatUint(uint64(m), 10))
}

// findOrphans lists all of the children's descendants, since macOS cannot tell which of them are orphans.
func findOrphans(guard mark, children map[mark]*guardedChild) []descendant {
	sessions := map[int]mark{}
	for _, child := range children {
		sessions[child.pid] = child.mark
	}
	return findMarked(guard, sessions)
}

// findMarked lists the user's live processes that are in a child's session, have its mark in their environment,
// or descend from one that does.
func findMarked(guard mark, sessions map[int]mark) (found []descendant) {
	processes, _ := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Geteuid())
	unmarked := map[int][]int{} // by parent
	for i := range processes {
		process := &processes[i]
		if process.Proc.P_stat == zombie || process.Proc.P_starttime.Sec < processBegan {
			continue
		}
		pid, parent := int(process.Proc.P_pid), int(process.Eproc.Ppid)
		session, _ := unix.Getsid(pid)
		m, known := sessions[session]
		if !known {
			m = markInEnvironment(pid)
		}
		if m.sameGuard(guard) {
			found = append(found, descendant{pid: pid, mark: m})
		} else {
			unmarked[parent] = append(unmarked[parent], pid)
		}
	}
	for i := 0; i < len(found); i++ {
		for _, pid := range unmarked[found[i].pid] {
			found = append(found, descendant{pid: pid, mark: found[i].mark})
		}
	}
	return found
}

func markInEnvironment(pid int) mark {
	block, _ := unix.SysctlRaw("kern.procargs2", pid)
	_, rest, _ := bytes.Cut(block, []byte("\x00"+markPrefix))
	digits, _, _ := bytes.Cut(rest, []byte{0})
	m, _ := strconv.ParseUint(string(digits), 10, 64)
	return mark(m)
}

// residentBytes adds up the memory of a process group. Without cgo, only ps can ask for these figures.
func residentBytes(group int) (total int64) {
	table, _ := exec.Command("/bin/ps", "-ax", "-o", "pgid=", "-o", "rss=").Output()
	for row := range strings.Lines(string(table)) {
		var rowGroup int
		var kibibytes int64
		if _, err := fmt.Sscan(row, &rowGroup, &kibibytes); err == nil && rowGroup == group {
			total += kibibytes << 10
		}
	}
	return total
}
