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

// The stub is the system's echo, printing an answer and a session id.
const (
	stubCommand = "/bin/echo"
	stubOutput  = `{"text":"pong","session_id":"s"}`
	stubAnswer  = "pong"
	stubModel   = "stub-cli/m"
	stubConfig  = `{agents: {defaults: {cliBackends: {"stub-cli": {
		command: "` + stubCommand + `", args: ['` + stubOutput + `'], resumeArgs: ['{"text":"pong","session_id":"{sessionId}"}'],
		input: "stdin", serialize: false,
	}}}}}`
)

// rig is a Turnpike of the benchmark's own, with default settings, that shares nothing with the user's.
type rig struct {
	program, folder, token string
	serve                  *exec.Cmd
	// url is the base of the HTTP API.
	url string
}

func newRig(program, folder string) (*rig, error) {
	return &rig{program: program, folder: folder, token: rand.Text()}, os.WriteFile(filepath.Join(folder, "config.json5"), []byte(stubConfig), 0o600)
}

func (r *rig) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, r.program, args...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.Env = []string{
		"HOME=" + r.folder, "TURNPIKE_DATA_DIR=" + r.folder, "TURNPIKE_CONFIG=" + filepath.Join(r.folder, "config.json5"),
		"TURNPIKE_NATS_ADDR=127.0.0.1:0", "TURNPIKE_HTTP_ADDR=127.0.0.1:0", "TURNPIKE_HTTP_TOKEN=" + r.token,
	}
	return cmd
}

// start runs serve until stop, and returns how long it took to be ready.
func (r *rig) start(ctx context.Context) (time.Duration, error) {
	r.serve = r.command(ctx, "serve")
	log, err := r.serve.StderrPipe()
	if err != nil {
		return 0, err
	}
	began := time.Now()
	if err := r.serve.Start(); err != nil {
		return 0, err
	}
	var last string
	for lines := bufio.NewScanner(log); lines.Scan(); {
		var line struct{ Message, HTTP string }
		if last = lines.Text(); json.Unmarshal(lines.Bytes(), &line) == nil && line.Message == "ready" {
			r.url = "http://" + line.HTTP
			go func() { _, _ = io.Copy(io.Discard, log) }() // Until serve exits.
			return time.Since(began), nil
		}
	}
	return 0, errors.Join(fmt.Errorf("serve did not start: %s", last), r.serve.Wait())
}

func (r *rig) stop() error { return errors.Join(r.serve.Cancel(), r.serve.Wait()) }

// ResidentMB returns the memory of a process and its direct children, which for a worker is its guard.
func ResidentMB(pid int) (float64, error) {
	table, err := exec.Command("/bin/ps", "-A", "-o", "pid=,ppid=,rss=").Output()
	if err != nil {
		return 0, fmt.Errorf("run ps: %w", err)
	}
	kilobytes, id := 0, strconv.Itoa(pid)
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) == 3 && (fields[0] == id || fields[1] == id) {
			size, _ := strconv.Atoi(fields[2]) // A process that is ending has none.
			kilobytes += size
		}
	}
	return float64(kilobytes) / 1024, nil
}
