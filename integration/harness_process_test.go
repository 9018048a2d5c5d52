package integration

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/stub"
)

// process is a started program, which is killed when the test ends.
type process struct {
	w              *world
	name           string
	cmd            *exec.Cmd
	stdout, stderr check.Output
	exited         chan struct{}
	// url is the base of a dispatcher's HTTP API.
	url string
}

// command prepares a built program in the world's environment, plus env. Change it as needed, then launch it.
func (w *world) command(name string, env []string, args ...string) *exec.Cmd {
	w.t.Helper()
	w.writeConfig()
	path := filepath.Join(w.programs, name)
	if w.programs == "" {
		path = program(w.t, name)
	}
	cmd := exec.Command(path, args...)
	cmd.Env, cmd.Dir, cmd.WaitDelay = slices.Concat(w.env, env), w.path("cwd"), 5*time.Second
	return cmd
}

func (w *world) launch(name string, cmd *exec.Cmd) *process {
	w.t.Helper()
	p := &process{w: w, name: name, cmd: cmd, exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	cmd.Stderr = &p.stderr
	check.Must(w.t, cmd.Start())
	go func() { _ = cmd.Wait(); close(p.exited) }()
	w.t.Cleanup(func() {
		p.kill()
		log := p.stderr.String()
		crashed := slices.ContainsFunc([]string{"DATA RACE", "panic: ", "fatal error: "}, func(sign string) bool {
			return strings.Contains(log, sign)
		})
		if crashed {
			w.t.Errorf("%s crashed:\n%s", name, p.stderr.Tail(20_000))
		} else if w.t.Failed() && log != "" && !strings.HasPrefix(name, "nats") {
			w.t.Logf("%s said:\n%s", name, p.stderr.Tail(3000))
		}
	})
	return p
}

// start runs `turnpike` with arguments, in the background.
func (w *world) start(args ...string) *process {
	w.t.Helper()
	return w.launch("turnpike "+args[0], w.command("turnpike", nil, args...))
}

// result is a command that has ended.
type result struct {
	stdout, stderr string
	code           int
}

// run runs `turnpike` with arguments, to its end.
func (w *world) run(args ...string) result {
	w.t.Helper()
	return w.start(args...).wait()
}

func (p *process) wait() result {
	p.w.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(check.Timeout):
		p.w.t.Fatalf("%s has not ended", p.name)
	}
	return result{stdout: p.stdout.String(), stderr: p.stderr.String(), code: p.cmd.ProcessState.ExitCode()}
}

func (p *process) signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// kill sends SIGKILL, and returns once the process has gone.
func (p *process) kill() { p.signal(syscall.SIGKILL); <-p.exited }

// stop sends SIGTERM, and requires a clean exit.
func (p *process) stop() {
	p.w.t.Helper()
	p.signal(syscall.SIGTERM)
	ended := p.wait()
	if ended.code != 0 {
		p.w.t.Fatalf("%s exited with %d", p.name, ended.code)
	}
}

// logLine holds the fields of a log line that tests read.
type logLine struct {
	Message, HTTP, Metrics string
}

// logged waits for a log line with this message.
func (p *process) logged(message string) (found logLine) {
	p.w.t.Helper()
	check.Eventually(p.w.t, p.name+" to log "+message, func() bool {
		exited := false
		select {
		case <-p.exited:
			exited = true
		default:
		}
		for line := range strings.Lines(p.stderr.String()) {
			found = logLine{}
			if json.Unmarshal([]byte(line), &found) == nil && found.Message == message {
				return true
			}
		}
		if exited {
			p.w.t.Fatalf("%s exited before it logged %q", p.name, message)
		}
		return false
	})
	return found
}

func (p *process) awaitDispatcher() *process {
	p.w.t.Helper()
	p.url = "http://" + p.logged("ready").HTTP
	return p
}

// serve starts `turnpike serve`, and returns when it is ready.
func (w *world) serve(env ...string) *process {
	w.t.Helper()
	return w.launch("serve", w.command("turnpike", env, "serve")).awaitDispatcher()
}

// dispatcher starts a dispatcher, and returns when it is ready.
func (w *world) dispatcher(env ...string) *process {
	w.t.Helper()
	return w.launch("dispatcher", w.command("dispatcher", env)).awaitDispatcher()
}

// launchWorker starts a worker without waiting for it. With an external server, it has a data folder of its own.
func (w *world) launchWorker(name string, env ...string) *process {
	w.t.Helper()
	own := []string{"TURNPIKE_WORKER_NAME=" + name, stub.WorkerVariable + "=" + name}
	if w.natsURL != "" {
		own = append(own, "TURNPIKE_DATA_DIR="+w.path("data-"+name))
	}
	return w.launch("worker "+name, w.command("worker", append(own, env...)))
}

// worker starts a worker, and returns when it is ready.
func (w *world) worker(name string, env ...string) *process {
	w.t.Helper()
	p := w.launchWorker(name, env...)
	p.logged("worker ready")
	return p
}

// alive reports whether a process that the stub recorded still exists.
func alive(pid int) bool { return syscall.Kill(pid, 0) == nil }
