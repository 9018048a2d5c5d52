package process_test

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/turnpike/turnpike/backends/process"
)

func TestDescendantsEndWithTheirChildAndNoOther(t *testing.T) {
	t.Parallel()
	guard := newGuard(t)
	_, bystanders := startFamily(t, guard)
	_, otherWorkers := startFamily(t, newGuard(t))

	for name, end := range map[string]func(*process.Child){
		"exit": (*process.Child).CloseStdin,
		"stop": (*process.Child).Stop,
	} {
		t.Run(name, func(t *testing.T) {
			child, f := startFamily(t, guard)
			f.expectAlive(t, true)
			end(child)
			awaitDone(t, child)
			f.expectAlive(t, false)
			bystanders.expectAlive(t, true)
			otherWorkers.expectAlive(t, true)
		})
	}
}

func TestCloseEndsEverything(t *testing.T) {
	t.Parallel()
	guard := newGuard(t)
	child, f := startFamily(t, guard)
	guard.Close()
	f.expectAlive(t, false)
	if !child.Exited() || alive(f.guard) {
		t.Error("Close returned early")
	}
	if _, err := guard.Start(shell("true")); !errors.Is(err, process.ErrClosed) {
		t.Errorf("Start after Close: %v", err)
	}
}

func TestLapsedLeaseKillsAndRefusesUntilRenewed(t *testing.T) {
	t.Parallel()
	guard := newGuard(t)
	child, f := startFamily(t, guard)
	guard.Renew(time.Now().Add(20 * time.Millisecond))
	if exit := awaitDone(t, child); exit.String() != "signal SIGKILL (the worker's lease ran out)" {
		t.Errorf("exit: %s", exit)
	}
	f.expectAlive(t, false)
	if _, err := guard.Start(shell("true")); !errors.Is(err, process.ErrLeaseLapsed) {
		t.Errorf("Start without a lease: %v", err)
	}
	guard.Renew(time.Now().AddDate(1000, 0, 0))
	must(guard.Output(testContext(t), shell("true")))
}

func TestDeadGuardTakesItsChildrenAndIsReplaced(t *testing.T) {
	t.Parallel()
	guard := newGuard(t)
	_, otherWorkers := startFamily(t, newGuard(t))
	child, f := startFamily(t, guard)
	must(0, syscall.Kill(f.guard, syscall.SIGKILL))
	if exit := awaitDone(t, child); !strings.Contains(exit.Cause, "guard died") {
		t.Errorf("exit: %s", exit)
	}
	f.expectAlive(t, false)
	otherWorkers.expectAlive(t, true)

	guard.Renew(time.Now())
	if _, err := guard.Start(shell("true")); !errors.Is(err, process.ErrLeaseLapsed) {
		t.Errorf("the new guard does not know the lease: %v", err)
	}
	guard.Renew(time.Now().Add(time.Hour))
	must(guard.Output(testContext(t), shell("true")))
}

func TestConcurrentChildrenKeepTheirOwnPipes(t *testing.T) {
	t.Parallel()
	guard := newGuard(t)
	var starters sync.WaitGroup
	for i := range 200 {
		starters.Go(func() {
			want := strconv.Itoa(i)
			if got, err := guard.Output(testContext(t), shell("printf "+want)); got != want || err != nil {
				t.Errorf("child %s printed %q, %v", want, got, err)
			}
		})
	}
	starters.Wait()
}

// worker is a process that runs playWorker.
type worker struct {
	family family
	pid    int
	output *bufio.Reader
}

func startWorker(t *testing.T, program, lease string) worker {
	command := exec.Command(program, "play-worker")
	command.Env = []string{"CLI=" + must(os.Executable()), "LEASE=" + lease}
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	output := bufio.NewReader(must(command.StdoutPipe()))
	must(0, command.Start())
	t.Cleanup(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	})
	return worker{family: parseFamily(must(output.ReadString('\n'))), pid: command.Process.Pid, output: output}
}

func (w worker) expectDraining(t *testing.T, signal syscall.Signal) {
	t.Helper()
	must(0, syscall.Kill(-w.pid, signal))
	if got := must(w.output.ReadString('\n')); got != "draining <nil>\n" {
		t.Errorf("after %s the worker printed %q", signal, got)
	}
}

func TestKilledWorkerLeavesNothing(t *testing.T) {
	t.Parallel()
	w := startWorker(t, must(os.Executable()), "1h")
	must(0, syscall.Kill(-w.pid, syscall.SIGKILL))
	awaitDeath(t, append(w.family.members, w.family.guard)...)
}

func TestFrozenWorkerLosesItsChildren(t *testing.T) {
	t.Parallel()
	w := startWorker(t, must(os.Executable()), "500ms")
	must(0, syscall.Kill(-w.pid, syscall.SIGSTOP))
	awaitDeath(t, w.family.members...)
}

func TestDrainSignalsSpareGuardAndChildren(t *testing.T) {
	t.Parallel()
	w := startWorker(t, must(os.Executable()), "1h")
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		must(0, syscall.Kill(w.family.guard, signal))
		w.expectDraining(t, signal)
		w.family.expectAlive(t, true)
	}
}

func BenchmarkSpawn(b *testing.B) {
	program := must(exec.LookPath("echo"))
	b.Run("bare", func(b *testing.B) {
		for b.Loop() {
			command := exec.Command(program)
			command.Env = []string{}
			must(command.Output())
		}
	})
	b.Run("guarded", func(b *testing.B) {
		guard := newGuard(b)
		for b.Loop() {
			must(guard.Output(b.Context(), process.Spec{Path: program}))
		}
	})
}
