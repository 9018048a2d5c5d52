// Package linepipe exchanges lines of JSON with a running CLI. When a pipe breaks, it says why the CLI died.
package linepipe

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/cliexit"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/internal/clip"
	"github.com/turnpike/turnpike/turn"
)

const (
	// interruptGrace is how long an interrupted CLI gets to end its turn.
	interruptGrace = time.Second
	// exitGrace is how long a CLI that has closed a pipe gets to exit with its own status.
	exitGrace = time.Second
)

// Pipe is the stdin and stdout of a CLI. Its methods must not be called concurrently. When ctx ends they return its
// cause, and when the CLI dies or its output is unusable they return a *backends.Error.
type Pipe struct {
	name  string
	child *process.Child

	// oldStderr is what the CLI had logged before the current request. It cannot explain a death.
	oldStderr string
	// madeProgress says that the CLI has begun to work on the current request.
	madeProgress bool
	// refusal is the reason that the CLI gave on stdout for not serving the current request.
	refusal string
}

// Start runs a CLI. name is what errors call it.
func Start(guard *process.Guard, name string, spec process.Spec) (*Pipe, error) {
	spec.Stdin = true
	child, err := guard.Start(spec)
	if err != nil {
		return nil, backends.Reported(turn.ClassUnavailable, "start %s: %v", name, err)
	}
	return &Pipe{name: name, child: child}, nil
}

// Child returns the CLI's process.
func (p *Pipe) Child() *process.Child { return p.child }

// Send writes a message as one line of JSON.
func (p *Pipe) Send(ctx context.Context, message any) error {
	line, err := json.Marshal(message)
	if err != nil {
		return fmt.Errorf("encode a message to %s: %w", p.name, err)
	}
	if err := p.child.Write(ctx, append(line, '\n')); err != nil {
		return p.explainBreak(ctx)
	}
	return nil
}

// ReadLine returns the next line of stdout.
func (p *Pipe) ReadLine(ctx context.Context) ([]byte, error) {
	line, err := p.child.ReadLine(ctx)
	switch {
	case errors.Is(err, process.ErrLineTooLong):
		return nil, backends.Killed(turn.ClassFormat, "%s: %v", p.name, err)
	case err != nil:
		return nil, p.explainBreak(ctx)
	}
	return line, nil
}

// BeginRequest says that nothing which the CLI has said so far can explain a later death.
func (p *Pipe) BeginRequest() {
	p.oldStderr = p.child.Stderr()
	p.madeProgress = false
	p.refusal = ""
}

// NoteProgress says that the CLI is working on the request. Its stderr may then hold warnings that it outlived, so a
// death is no longer classified by them.
func (p *Pipe) NoteProgress() { p.madeProgress = true }

// NoteRefusal records a reason that the CLI gave on stdout. It explains a death better than stderr does.
func (p *Pipe) NoteRefusal(reason string) { p.refusal = reason }

// Grace returns a short-lived context in which to interrupt the CLI after ctx has ended.
func Grace(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), interruptGrace)
}

// explainBreak waits for the CLI to end, and returns the failure that its exit status and last words show.
func (p *Pipe) explainBreak(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-p.child.Done():
	case <-time.After(exitGrace):
		p.child.Stop()
	}
	death := cliexit.Death{Name: p.name, Exit: p.child.Exit()}
	death.LastWords = cmp.Or(p.refusal, lastLines(addedTo(p.oldStderr, p.child.Stderr())))
	failedOutright := !p.madeProgress && death.Exit.Code != 0 && !death.Signalled()
	if p.refusal != "" || failedOutright {
		return death.Explained()
	}
	const longestQuote = 1000
	death.LastWords = clip.Text(death.LastWords, longestQuote)
	return death.Unexplained()
}

var colour = regexp.MustCompile("\x1b\\[[0-9;]*m")

// lastLines returns the end of a CLI's stderr, without colours.
func lastLines(stderr string) string {
	const kept = 8
	lines := strings.Split(strings.TrimSpace(colour.ReplaceAllString(stderr, "")), "\n")
	return strings.Join(lines[max(len(lines)-kept, 0):], "\n")
}

// addedTo returns what follows old in stderr. A long stderr loses its start, so then only the end of old is sought.
func addedTo(old, stderr string) string {
	if added, whole := strings.CutPrefix(stderr, old); whole {
		return added
	}
	const sought = 200
	end := old[max(len(old)-sought, 0):]
	if at := strings.LastIndex(stderr, end); at >= 0 {
		return stderr[at+len(end):]
	}
	return stderr
}
