package backends

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/turn"
)

// exitGrace is how long a CLI that has printed its result may take to save its session and exit.
const exitGrace = 5 * time.Second

// genericRun is one turn of the generic runner.
type genericRun struct {
	*genericDriver
	launch Launch

	// args is the configured list for this turn, and flags what the runner adds to it.
	args, flags, env []string
	// sessionID is the id given to the CLI, if any.
	sessionID string
	imageDir  string
}

// outputParser reads one run's stdout.
type outputParser interface {
	// Feed reports whether the piece was the CLI's own mark of the turn's end.
	Feed(piece []byte, stream *Stream) (done bool)
	// answer is called once, after the last piece. Unless the CLI ended well, it streams no more text.
	answer(stream *Stream, endedWell bool) (Result, error)
}

// Adapt refuses, since nothing of a run is kept.
func (r *genericRun) Adapt(context.Context, Setup) bool { return false }

func (r *genericRun) Child() *process.Child { return nil }

func (r *genericRun) Close() {}

func (r *genericRun) Run(ctx context.Context, prompt Prompt, stream *Stream) (Result, error) {
	defer func() { _ = os.RemoveAll(r.imageDir) }() // The empty path costs nothing.
	spec, input, err := r.command(prompt)
	if err != nil {
		return Result{}, err
	}
	child, err := r.spawn(ctx, spec)
	if err != nil {
		return Result{}, err
	}
	var writer sync.WaitGroup
	defer writer.Wait()
	defer child.Stop()
	if spec.Stdin {
		writer.Go(func() {
			_ = child.Write(ctx, []byte(input)) // The exit of a CLI that stopped reading says more than the broken pipe.
			child.CloseStdin()
		})
	}

	result, err := r.collect(ctx, child, stream)
	if failure, failed := errors.AsType[*Error](err); failed {
		failure.SessionLost = failure.SessionLost && r.launch.Resume != nil
	}
	if err != nil {
		return Result{}, err
	}
	if r.config.SessionMode == SessionNone {
		result.SessionID = ""
	} else if !isPlainValue(result.SessionID) {
		result.SessionID = r.sessionID
	}
	return result, nil
}

func (r *genericRun) spawn(ctx context.Context, spec process.Spec) (*process.Child, error) {
	host := r.launch.Host
	spec.Path = *r.path.Load()
	child, err := host.Guard.Start(spec)
	if errors.Is(err, fs.ErrNotExist) { // An upgrade may have moved the command.
		install, missing := r.Probe(ctx, host)
		if missing != nil {
			return nil, Reported(turn.ClassUnavailable, "%v", missing)
		}
		spec.Path = install.Path
		child, err = host.Guard.Start(spec)
	}
	switch {
	case errors.Is(err, syscall.E2BIG):
		return nil, Reported(turn.ClassInvalid, "the command line of %s is longer than the system allows; give it input: \"stdin\"", r.backend.ID)
	case err != nil:
		return nil, Reported(turn.ClassUnavailable, "start %s: %v", r.backend.ID, err)
	}
	return child, nil
}

// collect reads the child's output to its end, and judges the run by that and by its exit.
func (r *genericRun) collect(ctx context.Context, child *process.Child, stream *Stream) (Result, error) {
	parser := r.parser()
	read := child.ReadLine
	if _, isText := parser.(*textOutput); isText {
		read = child.ReadSome
	}
	var graceOver <-chan time.Time
	for graceOver == nil {
		piece, err := read(ctx)
		if errors.Is(err, io.EOF) {
			break
		}
		if errors.Is(err, process.ErrLineTooLong) {
			return Result{}, Killed(turn.ClassFormat, "%s: %v", r.backend.ID, err)
		}
		if err != nil {
			return Result{}, err
		}
		if parser.Feed(piece, stream) {
			stream.Compacting(true) // Silence is no fault from here on.
			graceOver = time.After(exitGrace)
		}
	}
	select {
	case <-child.Done():
	case <-graceOver:
		child.Stop()
	case <-ctx.Done():
		return Result{}, context.Cause(ctx)
	}

	endedWell := graceOver != nil || child.Exit().Code == 0
	result, err := parser.answer(stream, endedWell)
	if err == nil && endedWell {
		return result, nil
	}
	return Result{}, r.failure(child, graceOver != nil, result.Text, err)
}

func (r *genericRun) parser() outputParser {
	output, carry := r.config.Output, turn.Usage{}
	if resume := r.launch.Resume; resume != nil {
		output, carry = r.config.ResumeOutput, resume.Carry
	}
	if output == OutputText {
		return &textOutput{carry: carry}
	}
	if output == OutputJSONL && r.config.JSONLDialect == DialectClaude {
		return &claudeOutput{ClaudeStream{ReadOnly: r.launch.Setup.ReadOnlyTools(ClaudeToolName)}}
	}
	return &jsonOutput{
		whole: output == OutputJSON, idFields: r.config.SessionIDFields, carry: carry,
		readOnly:  r.launch.Setup.ReadOnlyTools(func(server, tool string) string { return "mcp_" + server + "_" + tool }),
		awaitsEnd: output == OutputJSONL && r.config.JSONLDialect == DialectGemini,
	}
}

type claudeOutput struct{ ClaudeStream }

func (c *claudeOutput) answer(*Stream, bool) (Result, error) { return c.Result() }
