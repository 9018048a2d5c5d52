package integration

import (
	"encoding/json"
	"os"
	"strings"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

// exits requires a command's exit code, and texts somewhere in its output.
func (w *world) exits(ended result, code int, texts ...string) result {
	w.t.Helper()
	if ended.code != code {
		w.t.Fatalf("exit code %d, want %d: %.2000s\n%.2000s", ended.code, code, ended.stdout, ended.stderr)
	}
	for _, text := range texts {
		if !strings.Contains(ended.stdout+ended.stderr, text) {
			w.t.Errorf("no %q in: %.2000s\n%.2000s", text, ended.stdout, ended.stderr)
		}
	}
	return ended
}

// answers requires success with exactly this on stdout.
func (w *world) answers(ended result, text string) {
	w.t.Helper()
	w.exits(ended, 0)
	if ended.stdout != text {
		w.t.Errorf("stdout is %.2000q, want %q", ended.stdout, text)
	}
}

// printedLines decodes the output of --json.
func printedLines[Line any](w *world, ended result) (lines []Line) {
	w.t.Helper()
	for text := range strings.Lines(ended.stdout) {
		var line Line
		check.Must(w.t, json.Unmarshal([]byte(text), &line))
		lines = append(lines, line)
	}
	return lines
}

func (w *world) printedTurns(ended result) []turn.Turn {
	w.t.Helper()
	return printedLines[turn.Turn](w, ended)
}

// runWith is run with more of an environment.
func (w *world) runWith(env []string, args ...string) result {
	w.t.Helper()
	return w.launch("turnpike "+args[0], w.command("turnpike", env, args...)).wait()
}

// startPiped is start with stdout on a pipe that only the test reads.
func (w *world) startPiped(args ...string) (*process, *os.File) {
	w.t.Helper()
	reader, writer, err := os.Pipe()
	check.Must(w.t, err)
	defer writer.Close()
	w.t.Cleanup(func() { reader.Close() })
	cmd := w.command("turnpike", nil, args...)
	cmd.Stdout = writer
	return w.launch("turnpike "+args[0], cmd), reader
}

// prints waits for text on stdout or stderr.
func (p *process) prints(text string) *process {
	p.w.t.Helper()
	check.Eventually(p.w.t, p.name+" to print "+text, func() bool {
		return strings.Contains(p.stdout.String()+p.stderr.String(), text)
	})
	return p
}

func stubAgent(message string, more ...string) []string {
	return append([]string{"agent", "--model", "stub-cli/m", "--message", message}, more...)
}
