// Package integration tests the built programs from outside, with real NATS servers and real child processes.
package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"
)

// patience is how long a test waits for something that should happen. Only a failing test waits that long.
const patience = 90 * time.Second

var binFolder string

func TestMain(m *testing.M) {
	var err error
	if binFolder, err = os.MkdirTemp("", "turnpike-bin-"); err != nil {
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

// builder builds a program on first use. Our own get the race detector whenever the tests do.
func builder(name, source string, ours bool) func() error {
	return sync.OnceValue(func() error {
		args := []string{"build", "-ldflags=-w", "-o", filepath.Join(binFolder, name)}
		if ours {
			args = append(args, raceFlag()...)
		}
		if output, err := exec.Command("go", append(args, source)...).CombinedOutput(); err != nil {
			return fmt.Errorf("build %s: %w\n%s", name, err, output)
		}
		return nil
	})
}

func raceFlag() []string {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return []string{"-race"}
	}
	return nil
}

// program returns the path of a built program.
func program(t testing.TB, name string) string {
	t.Helper()
	must(t, trackSources())
	must(t, programs[name]())
	return filepath.Join(binFolder, name)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually waits for a condition.
func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}
