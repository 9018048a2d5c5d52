// Package integration tests the built programs from outside, with real NATS servers and real child processes. It holds
// the tests that kill, freeze or signal a process, run a command or a real CLI, or depend on how a program wires its
// parts together. The others are in the package scenarios.
package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
)

var binFolder string

func TestMain(m *testing.M) {
	var err error
	binFolder, err = os.MkdirTemp("", "turnpike-bin-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(binFolder)
	m.Run()
}

var programs = map[string]func() error{
	"turnpike":    builder("turnpike", "../cmd/turnpike", true),
	"dispatcher":  builder("dispatcher", "../cmd/dispatcher", true),
	"worker":      builder("worker", "../cmd/worker", true),
	"stubcli":     builder("stubcli", "../internal/testkit/stubcli", false),
	"nats-server": builder("nats-server", "github.com/nats-io/nats-server/v2", false),
}

// builder builds a program on first use.
func builder(name, source string, ours bool) func() error {
	return sync.OnceValue(func() error {
		args := []string{"build", "-ldflags=-w", "-o", filepath.Join(binFolder, name)}
		if ours {
			args = append(args, raceFlag()...)
		}
		output, err := exec.Command("go", append(args, source)...).CombinedOutput()
		if err != nil {
			return fmt.Errorf("build %s: %w\n%s", name, err, output)
		}
		return nil
	})
}

// raceFlag gives our programs the race detector only on request, because it adds minutes to these tests. The fleets
// that run inside a test's process always have it.
func raceFlag() []string {
	if os.Getenv("TURNPIKE_TEST_RACE_PROGRAMS") != "" {
		return []string{"-race"}
	}
	return nil
}

// program returns the path of a built program.
func program(t testing.TB, name string) string {
	t.Helper()
	check.Must(t, trackSources())
	check.Must(t, programs[name]())
	return filepath.Join(binFolder, name)
}
