package process

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// ownProgram names the running binary, even after the file is replaced or deleted.
func ownProgram() (string, error) { return "/proc/self/exe", nil }

// adoptOrphans makes the guard the parent of every descendant that loses its own.
func adoptOrphans() error {
	_ = os.WriteFile("/proc/self/comm", []byte(guardName), 0) // Otherwise ps shows "exe".
	if _, err := os.Stat(orphansFile()); err != nil {
		return fmt.Errorf("%w; mount /proc, on a kernel with CONFIG_PROC_CHILDREN", err)
	}
	return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}

// markNext arranges for the next fork to carry a mark. The mark is the soft limit on file locks, which Linux
// does not enforce. Unlike a session or a variable, it survives setsid, env -i and a rewritten process title.
func markNext(m mark, attributes *syscall.ProcAttr) {
	// This fails if the worker runs under a hard limit. Its orphans then have no mark, and are killed later.
	_ = unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: uint64(m), Max: unix.RLIM_INFINITY})
	attributes.Sys.Pdeathsig = syscall.SIGKILL
}

// readMark returns a process with the mark that it carries.
func readMark(pid int) descendant {
	var limit unix.Rlimit
	_ = unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit)
	return descendant{pid: pid, mark: mark(limit.Cur)}
}

func orphansFile() string { return "/proc/self/task/" + strconv.Itoa(os.Getpid()) + "/children" }

// findOrphans lists the adopted processes. The kernel hands them to the main thread, and children are forked on
// others, so the list is usually empty however many children run.
func findOrphans(mark, map[mark]*guardedChild) (orphans []descendant) {
	for _, pid := range readNumbers(orphansFile()) {
		orphans = append(orphans, readMark(pid))
	}
	return orphans
}

// findMarked searches the whole host for live processes that carry one of a guard's marks.
func findMarked(guard mark, _ map[int]mark) (found []descendant) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		process := readMark(pid)
		if process.mark.sameGuard(guard) && !isZombie(pid) {
			found = append(found, process)
		}
	}
	return found
}

func isZombie(pid int) bool {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	// A process whose main thread has exited shows as a zombie while its other threads run on.
	return bytes.Contains(status, []byte("\nState:\tZ")) && bytes.Contains(status, []byte("\nThreads:\t1\n"))
}

// residentBytes adds up the memory of a process and its descendants.
func residentBytes(pid int) (total int64) {
	folder := "/proc/" + strconv.Itoa(pid)
	if pages := readNumbers(folder + "/statm"); len(pages) > 1 {
		total = int64(pages[1]) * int64(os.Getpagesize())
	}
	threads, _ := os.ReadDir(folder + "/task")
	for _, thread := range threads {
		for _, child := range readNumbers(folder + "/task/" + thread.Name() + "/children") {
			total += residentBytes(child)
		}
	}
	return total
}

// readNumbers returns the numbers in a file of /proc, or none if its process has just gone.
func readNumbers(path string) (numbers []int) {
	content, _ := os.ReadFile(path)
	for field := range strings.FieldsSeq(string(content)) {
		if number, err := strconv.Atoi(field); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}
