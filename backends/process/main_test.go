package process_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/turnpike/turnpike/backends/process"
)

const testTimeout = time.Minute

// The test binary also plays a CLI and a worker, since no shell can start a session on every system.
func TestMain(m *testing.M) {
	switch os.Args[len(os.Args)-1] {
	case "play-cli":
		playCLI()
	case "play-daemon":
		playDaemon()
	case "play-sleeper":
		time.Sleep(10 * time.Minute)
	case "play-testator":
		playTestator()
	case "play-worker":
		playWorker()
	default:
		goleak.VerifyTestMain(m)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func selfCommand(role string) *exec.Cmd { return exec.Command(must(os.Executable()), role) }

// playCLI prints the pids of its guard, itself, a child in its group, and a double-forked daemon in a session of its
// own that holds stdout. It exits when stdin ends.
func playCLI() {
	near := exec.Command("/bin/sleep", "600")
	must(0, near.Start())
	launcher := selfCommand("play-daemon")
	launcher.ExtraFiles = []*os.File{os.Stdout}
	fmt.Println(os.Getppid(), os.Getpid(), near.Process.Pid, string(must(launcher.Output())))
	_, _ = os.Stdin.Read(make([]byte, 1))
	syscall.Exit(0)
}

func playDaemon() {
	daemon := daemonCommand()
	daemon.Stdout = os.NewFile(3, "the CLI's stdout")
	daemon.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	must(0, daemon.Start())
	fmt.Print(daemon.Process.Pid)
	syscall.Exit(0)
}

// playWorker starts playCLI, prints its pids, keeps a lease alive, and answers a signal by starting another child.
func playWorker() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	guard := must(process.StartGuard())
	child := must(guard.Start(process.Spec{Path: os.Getenv("CLI"), Args: []string{"play-cli"}, Stdin: true}))
	line := must(child.ReadLine(context.Background()))
	lease := must(time.ParseDuration(os.Getenv("LEASE")))
	guard.Renew(time.Now().Add(lease))
	fmt.Print(string(line))
	renewals := time.Tick(lease / 20)
	for {
		guard.Renew(time.Now().Add(lease))
		select {
		case <-renewals:
		case <-signals:
			output, err := guard.Output(context.Background(), shell("printf draining"))
			fmt.Println(output, err)
		}
	}
}

func shell(script string) process.Spec {
	env := []string{"PATH=" + os.Getenv("PATH")}
	return process.Spec{Path: "/bin/sh", Args: []string{"-c", script}, Env: env, Stdin: true}
}

func newGuard(t testing.TB) *process.Guard {
	guard := must(process.StartGuard())
	t.Cleanup(guard.Close)
	return guard
}

func testContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	t.Cleanup(cancel)
	return ctx
}

// family holds the pids that playCLI prints: its guard, and then itself and its descendants.
type family struct {
	guard   int
	members []int
}

func parseFamily(line string) (f family) {
	for field := range strings.FieldsSeq(line) {
		f.members = append(f.members, must(strconv.Atoi(field)))
	}
	return family{guard: f.members[0], members: f.members[1:]}
}

func startFamily(t *testing.T, guard *process.Guard) (*process.Child, family) {
	child := must(guard.Start(process.Spec{Path: must(os.Executable()), Args: []string{"play-cli"}, Stdin: true}))
	return child, parseFamily(string(must(child.ReadLine(testContext(t)))))
}

func (f family) expectAlive(t *testing.T, want bool) {
	t.Helper()
	for i, pid := range f.members {
		if alive(pid) != want {
			t.Errorf("member %d of the family: alive = %t, want %t", i, !want, want)
		}
	}
}

func awaitDeath(t *testing.T, pids ...int) {
	t.Helper()
	for began := time.Now(); len(pids) > 0; time.Sleep(5 * time.Millisecond) {
		if !alive(pids[0]) {
			pids = pids[1:]
		} else if time.Since(began) > testTimeout {
			t.Fatalf("process %d lives on", pids[0])
		}
	}
}

func awaitDone(t *testing.T, child *process.Child) process.Exit {
	t.Helper()
	select {
	case <-child.Done():
	case <-time.After(testTimeout):
		t.Fatal("the child never ended")
	}
	return child.Exit()
}
