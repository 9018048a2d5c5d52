package generic

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/generic/output"
	"github.com/turnpike/turnpike/backends/internal/geminiprobe"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/turn"
)

const (
	// exitGrace is how long a CLI that has printed its result may take to save its session and exit.
	exitGrace = 5 * time.Second
	// defaultExitWait is how long a turn waits for the exit status after a closing record that reports no success.
	defaultExitWait = 300 * time.Millisecond
	// outputPause is how long a parser may hold output back to see what follows it.
	outputPause = 300 * time.Millisecond
)

// cliRun is the backends.Process of the generic runner. It serves a single turn.
type cliRun struct {
	driver *driver
	launch backends.Launch

	child *process.Child
	// writer is the goroutine that writes the prompt to stdin.
	writer sync.WaitGroup
}

// Adapt returns false, since a run cannot serve a second turn.
func (r *cliRun) Adapt(context.Context, backends.Setup) bool { return false }

func (r *cliRun) Child() *process.Child { return nil }

// Close gives a CLI that has answered, and still runs, the time to save its session.
func (r *cliRun) Close() {
	if r.child != nil {
		r.awaitExit(context.Background())
		r.writer.Wait()
	}
}

// awaitExit returns once the child is gone, and stops it if that takes longer than exitGrace.
func (r *cliRun) awaitExit(ctx context.Context) {
	defer r.child.Stop()
	if r.child.Exited() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, exitGrace)
	defer cancel()
	// A CLI whose output is not read would block before it could exit.
	for {
		if _, err := r.child.ReadSome(ctx); err != nil {
			break
		}
	}
	select {
	case <-r.child.Done():
	case <-ctx.Done():
	}
}

func (r *cliRun) Run(ctx context.Context, prompt backends.Prompt, stream *backends.Stream) (backends.Result, error) {
	command := newCommand(r.driver, r.launch)
	defer func() { _ = os.RemoveAll(command.imageDir) }() // Without images the path is empty, and this does nothing.
	spec, input, err := command.build(prompt)
	if err == nil {
		r.child, err = r.spawn(ctx, spec)
	}
	if err != nil {
		stream.AllToolsReported() // No CLI has run.
		return backends.Result{}, err
	}
	if spec.Stdin {
		r.writer.Go(func() {
			// If the CLI stops reading, its exit explains that better than the broken pipe does.
			_ = r.child.Write(ctx, []byte(input))
			r.child.CloseStdin()
		})
	}

	result, err := r.collect(ctx, prompt.Text, stream)
	if err != nil {
		r.child.Stop()
		return backends.Result{}, err
	}
	if r.driver.config.SessionMode == backends.SessionNone {
		result.SessionID = ""
	} else if !isPlainValue(result.SessionID) {
		result.SessionID = command.sessionID
	}
	return result, nil
}

func (r *cliRun) spawn(ctx context.Context, spec process.Spec) (*process.Child, error) {
	host := r.launch.Host
	spec.Path = *r.driver.path.Load()
	child, err := host.Guard.Start(spec)
	if errors.Is(err, fs.ErrNotExist) { // An upgrade may have moved the command.
		install, missing := r.driver.Probe(ctx, host)
		if missing != nil {
			return nil, backends.Reported(turn.ClassUnavailable, "%v", missing)
		}
		spec.Path = install.Path
		child, err = host.Guard.Start(spec)
	}
	switch {
	case errors.Is(err, syscall.E2BIG):
		return nil, backends.Reported(turn.ClassInvalid,
			"the command line of %s is longer than the system allows; give it input: \"stdin\"", r.driver.backend.ID)
	case err != nil:
		return nil, backends.Reported(turn.ClassUnavailable, "start %s: %v", r.driver.backend.ID, err)
	}
	return child, nil
}

// collect reads the child's output, and returns the answer or the reason why there is none.
func (r *cliRun) collect(ctx context.Context, prompt string, stream *backends.Stream) (backends.Result, error) {
	parser := r.parser()
	closed, err := r.feed(ctx, parser, stream)
	if err != nil {
		return backends.Result{}, err
	}
	exitedWell, err := r.checkExit(ctx, closed, parser)
	if err != nil {
		return backends.Result{}, err
	}
	result, err := parser.Answer(stream, exitedWell)
	if err != nil {
		failed := failedRun{outputErr: err, closed: closed, prompt: prompt, showsWork: parser.ShowsWork(stream)}
		return backends.Result{}, r.explain(ctx, failed, stream)
	}
	if r.driver.runsGemini() {
		return result, geminiprobe.CheckOneShot(r.launch.Dir)
	}
	return result, nil
}

// checkExit reports whether the CLI's exit, as far as the turn waits for it, leaves the answer standing.
// Without a closing record the turn waits for the exit. After a record that reports a success it does not wait at all.
// After any other it waits briefly, since a CLI may print its last record whatever happened, and then fail.
func (r *cliRun) checkExit(ctx context.Context, closed bool, parser output.Parser) (exitedWell bool, err error) {
	var waited <-chan time.Time
	if closed {
		if parser.ReportedSuccess() {
			return true, nil
		}
		waited = time.After(r.driver.exitWait)
	}
	select {
	case <-r.child.Done():
		return r.child.Exit().Code == 0, nil
	case <-waited:
		return !r.child.Exited() || r.child.Exit().Code == 0, nil
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
}

// feed gives stdout to the parser until it ends, or the parser finds that the turn is closed.
func (r *cliRun) feed(ctx context.Context, parser output.Parser, stream *backends.Stream) (closed bool, err error) {
	for !closed {
		readCtx, cancel := ctx, func() {}
		if parser.Undecided() {
			readCtx, cancel = context.WithTimeout(ctx, outputPause)
		}
		piece, err := r.child.ReadSome(readCtx)
		cancel()
		switch {
		case err == nil:
			closed = parser.Feed(piece, stream)
		case errors.Is(err, io.EOF):
			return parser.Pause(stream), nil
		case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
			closed = parser.Pause(stream)
		default:
			return false, err
		}
	}
	return true, nil
}

func (r *cliRun) parser() output.Parser {
	options := output.Options{
		Format:          r.driver.config.Output,
		Declared:        r.driver.declaresOutput,
		Dialect:         r.driver.config.JSONLDialect,
		SessionIDFields: r.driver.config.SessionIDFields,
		TextFields:      r.driver.config.TextFields,
		Setup:           r.launch.Setup,
	}
	if resume := r.launch.Resume; resume != nil {
		options.Format = r.driver.config.ResumeOutput
		options.Carry = resume.Carry
	}
	return output.New(options)
}
