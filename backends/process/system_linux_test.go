package process_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// daemonCommand has an empty environment, so that no variable can give its origin away.
func daemonCommand() *exec.Cmd {
	daemon := exec.Command("/bin/sleep", "600")
	daemon.Env = []string{}
	return daemon
}

func alive(pid int) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return err == nil && !bytes.Contains(status, []byte("State:\tZ")) && !bytes.Contains(status, []byte("State:\tX"))
}

func TestOrphanThatLostItsMarkLivesUntilEveryPossibleOwnerEnds(t *testing.T) {
	t.Parallel()
	guard := newGuard(t)
	owner, owners := startFamily(t, guard)
	daemon := owners.members[2]
	must(0, unix.Prlimit(daemon, unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: 7, Max: 7}, nil))

	must(guard.Output(testContext(t), shell("true")))
	owners.expectAlive(t, true)
	_, later := startFamily(t, guard)
	owner.Stop()
	owners.expectAlive(t, false)
	later.expectAlive(t, true)
}

func TestStopEndsDeeplyNestedSessions(t *testing.T) {
	t.Parallel()
	spec := shell(`sh -c "$NEST" sh 20`)
	spec.Env = append(spec.Env,
		`NEST=if [ $1 -gt 0 ]; then setsid sh -c "$NEST" sh $(($1-1)) & else echo $$; fi; exec sleep 600`)
	child := must(newGuard(t).Start(spec))
	deepest := must(strconv.Atoi(strings.TrimSpace(string(must(child.ReadLine(testContext(t)))))))
	child.Stop()
	if alive(deepest) {
		t.Error("the 20th nested session outlived Stop")
	}
}

func TestPipeHeldByAnOutsiderStillEnds(t *testing.T) {
	t.Parallel()
	child := must(newGuard(t).Start(shell("echo $$; read x; printf last")))
	pid := strings.TrimSpace(string(must(child.ReadLine(testContext(t)))))
	defer must(os.OpenFile("/proc/"+pid+"/fd/1", os.O_WRONLY, 0)).Close()
	child.CloseStdin()
	if got := readAll(t, child); got != "last" {
		t.Errorf("got %q", got)
	}
}

func TestChildInheritsNoDescriptorOrIgnoredSignal(t *testing.T) {
	t.Parallel()
	guard := newGuard(t)
	must(guard.Start(shell("read x")))
	if got := must(guard.Output(testContext(t), shell("ls /proc/$$/fd; true"))); got != "0\n1\n2\n" {
		t.Errorf("descriptors: %q", got)
	}
	for _, name := range []string{"INT", "TERM", "PIPE"} {
		if exit := awaitDone(t, must(guard.Start(shell("kill -"+name+" $$")))); exit.Signal != "SIG"+name {
			t.Errorf("after SIG%s: %s", name, exit)
		}
	}
}

func TestGuardIsReplacedAfterTheBinaryIsDeleted(t *testing.T) {
	program := filepath.Join(t.TempDir(), "worker")
	must(0, exec.Command("cp", must(os.Executable()), program).Run())
	w := startWorker(t, program, "1h")
	must(0, os.Remove(program))
	must(0, syscall.Kill(w.family.guard, syscall.SIGKILL))
	awaitDeath(t, w.family.members...)
	w.expectDraining(t, syscall.SIGTERM)
}

func TestChildrenLeaveNoDescriptors(t *testing.T) {
	guard := newGuard(t)
	child, f := startFamily(t, guard)
	child.Stop()
	count := func() int {
		return len(must(os.ReadDir("/proc/self/fd"))) + len(must(os.ReadDir(fmt.Sprintf("/proc/%d/fd", f.guard))))
	}
	before := count()
	for range 50 {
		must(guard.Output(testContext(t), shell("echo")))
		spec := shell("")
		spec.Path = "/no/such/program"
		if _, err := guard.Start(spec); err == nil {
			t.Fatal("a missing program started")
		}
	}
	if after := count(); after > before+2 {
		t.Errorf("descriptors grew from %d to %d", before, after)
	}
}
