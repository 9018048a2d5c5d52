package bench

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// The stub CLI is the system's echo, which prints an answer and a session id.
const (
	stubCommand = "/bin/echo"
	stubOutput  = `{"text":"pong","session_id":"s"}`
	stubAnswer  = "pong"
	stubModel   = "stub-cli/m"
	stubConfig  = `{agents: {defaults: {cliBackends: {"stub-cli": {
		command: "` + stubCommand + `", args: ['` + stubOutput + `'],
		resumeArgs: ['{"text":"pong","session_id":"{sessionId}"}'],
		input: "stdin", serialize: false,
	}}}}}`
)

// instance is a Turnpike that the benchmark runs for itself. It has default settings, and shares nothing with the
// user's.
type instance struct {
	program, folder, token string
	serve                  *exec.Cmd
	// url is the base of the HTTP API.
	url string
}

func newInstance(program, folder string) (*instance, error) {
	if err := os.WriteFile(filepath.Join(folder, "config.json5"), []byte(stubConfig), 0o600); err != nil {
		return nil, err
	}
	return &instance{program: program, folder: folder, token: rand.Text()}, nil
}

func (in *instance) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, in.program, args...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.Env = []string{
		"HOME=" + in.folder, "TURNPIKE_DATA_DIR=" + in.folder,
		"TURNPIKE_CONFIG=" + filepath.Join(in.folder, "config.json5"),
		"TURNPIKE_NATS_ADDR=127.0.0.1:0", "TURNPIKE_HTTP_ADDR=127.0.0.1:0", "TURNPIKE_HTTP_TOKEN=" + in.token,
	}
	return cmd
}

// start runs serve until stop, and returns how long it took to be ready.
func (in *instance) start(ctx context.Context) (time.Duration, error) {
	in.serve = in.command(ctx, "serve")
	log, err := in.serve.StderrPipe()
	if err != nil {
		return 0, err
	}
	began := time.Now()
	if err := in.serve.Start(); err != nil {
		return 0, err
	}
	var last string
	for lines := bufio.NewScanner(log); lines.Scan(); {
		var line struct{ Message, HTTP string }
		last = lines.Text()
		if err := json.Unmarshal(lines.Bytes(), &line); err == nil && line.Message == "ready" {
			in.url = "http://" + line.HTTP
			go func() { _, _ = io.Copy(io.Discard, log) }() // A full pipe would block serve.
			return time.Since(began), nil
		}
	}
	return 0, errors.Join(fmt.Errorf("serve did not start: %s", last), in.serve.Wait())
}

func (in *instance) stop() error { return errors.Join(in.serve.Cancel(), in.serve.Wait()) }

// ResidentMB returns the resident memory of a process and its direct children. A worker's one direct child is its guard
// process.
func ResidentMB(pid int) (float64, error) {
	table, err := exec.Command("/bin/ps", "-A", "-o", "pid=,ppid=,rss=").Output()
	if err != nil {
		return 0, fmt.Errorf("run ps: %w", err)
	}
	kilobytes := 0
	id := strconv.Itoa(pid)
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		if len(fields) == 3 && (fields[0] == id || fields[1] == id) {
			size, _ := strconv.Atoi(fields[2]) // A process that is ending has none.
			kilobytes += size
		}
	}
	return float64(kilobytes) / 1024, nil
}
