package process_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/turnpike/turnpike/backends/process"
)

// The will lists pids. Carrying it out prints how many of them are alive, and a variable of the worker's.
func init() {
	process.HandleWill(func(will []byte) error {
		alive := 0
		for field := range strings.FieldsSeq(string(will)) {
			if syscall.Kill(must(strconv.Atoi(field)), 0) == nil {
				alive++
			}
		}
		_, err := fmt.Fprintf(os.Stderr, "%d alive, %s", alive, os.Getenv("WORKERS_OWN"))
		return err
	})
}

// playTestator starts playCLI, leaves a will, and prints its guard's pid. It closes the guard when stdin ends.
func playTestator() {
	ctx, cancel := context.WithTimeout(context.Background(), testTimeout)
	defer cancel()
	guard := must(process.StartGuard())
	cli := must(guard.Start(process.Spec{Path: must(os.Executable()), Args: []string{"play-cli"}, Stdin: true}))
	guardPID, children, _ := strings.Cut(string(must(cli.ReadLine(ctx))), " ")
	guard.SetWill([]byte(children))
	fmt.Println(guardPID)
	_, _ = os.Stdin.Read(make([]byte, 1))
	guard.Close()
}

func TestWillIsCarriedOutOnlyForAKilledWorkerAndAfterItsChildrenDied(t *testing.T) {
	t.Parallel()
	for ending, want := range map[string]string{"killed": "0 alive, kept", "closed": ""} {
		t.Run(ending, func(t *testing.T) {
			t.Parallel()
			worker := selfCommand("play-testator")
			worker.Env = []string{"WORKERS_OWN=kept"}
			stdin, stdout, stderr := must(worker.StdinPipe()), must(worker.StdoutPipe()), must(worker.StderrPipe())
			must(0, worker.Start())
			guard := must(strconv.Atoi(strings.TrimSpace(must(bufio.NewReader(stdout).ReadString('\n')))))
			// By default, systemd sends this to all that is left of a unit whose main process has died.
			must(0, syscall.Kill(guard, syscall.SIGTERM))
			if ending == "killed" {
				must(0, worker.Process.Kill())
			} else {
				stdin.Close()
			}
			said := string(must(io.ReadAll(stderr)))
			_ = worker.Wait()
			if said != want {
				t.Errorf("the guard said %q, want %q", said, want)
			}
		})
	}
}
