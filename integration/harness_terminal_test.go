package integration

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/term"

	"github.com/turnpike/turnpike/internal/testkit/check"
)

// terminal is a command on a pseudo-terminal.
type terminal struct {
	*process
	keys   *os.File
	before *term.State
	// seen is how much of the output has been waited for.
	seen int
}

// startAtTerminal runs `turnpike` on a pseudo-terminal, whose output goes to the process's stdout.
func (w *world) startAtTerminal(args ...string) *terminal {
	w.t.Helper()
	return w.launchAtTerminal("turnpike "+args[0], w.command("turnpike", nil, args...))
}

func (w *world) launchAtTerminal(name string, cmd *exec.Cmd) *terminal {
	w.t.Helper()
	keys, device, err := pty.Open()
	check.Must(w.t, err)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = device, device, device
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	p := &process{w: w, name: name, cmd: cmd, exited: make(chan struct{})}
	at := &terminal{process: p, keys: keys, before: check.Value(term.GetState(int(keys.Fd())))}
	check.Must(w.t, cmd.Start())
	go func() { _, _ = io.Copy(&p.stdout, keys) }()
	go func() { _ = cmd.Wait(); close(p.exited) }()
	w.t.Cleanup(func() {
		p.kill()
		device.Close()
		keys.Close()
		if w.t.Failed() {
			w.t.Logf("the terminal shows:\n%q", p.stdout.Tail(5000))
		}
	})
	return at
}

func (t *terminal) types(keys string) *terminal {
	check.Value(t.keys.WriteString(keys))
	return t
}

// shows waits for each text in turn, after those that were waited for before.
func (t *terminal) shows(texts ...string) *terminal {
	t.w.t.Helper()
	for _, text := range texts {
		check.Eventually(t.w.t, "the terminal to show "+text, func() bool {
			at := strings.Index(t.stdout.String()[t.seen:], text)
			if at >= 0 {
				t.seen += at + len(text)
			}
			return at >= 0
		})
	}
	return t
}

// isRestored reports whether the terminal is as it was before the command.
func (t *terminal) isRestored() bool {
	shown := t.stdout.String()
	marksPastes := strings.LastIndex(shown, "\x1b[?2004h") > strings.LastIndex(shown, "\x1b[?2004l")
	return !marksPastes && *check.Value(term.GetState(int(t.keys.Fd()))) == *t.before
}

// ends requires an exit code, and the terminal as it was.
func (t *terminal) ends(code int) {
	t.w.t.Helper()
	t.w.exits(t.wait(), code)
	check.Eventually(t.w.t, "the terminal to be restored", t.isRestored)
}
