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

const (
	// exitGrace is how long a CLI that has printed its result may take to save its session and exit.
	exitGrace = 5 * time.Second
	// outputPause is how long a parser may hold output back to see what follows it.
	outputPause = 300 * time.Millisecond
)

// genericRun is one turn of the generic runner.
type genericRun struct {
	*genericDriver
	launch Launch

	// args is the configured list for this turn, and flags what the runner adds to it.
	args, flags, env []string
	// sessionID is the id given to the CLI, if any.
	sessionID string
	imageDir  string
	// finishFile is where a Gemini CLI leaves the reason why its answer ended.
	finishFile string

	child  *process.Child
	writer sync.WaitGroup
}

// Adapt refuses, since nothing of a run is kept.
func (r *genericRun) Adapt(context.Context, Setup) bool { return false }

func (r *genericRun) Child() *process.Child { return nil }

// Close gives a CLI that has answered, and still runs, the time to save its session.
func (r *genericRun) Close() {
	if r.child != nil {
		r.awaitExit(context.Background())
		r.writer.Wait()
	}
}

// awaitExit returns once the child is gone, and stops it if that takes longer than exitGrace.
func (r *genericRun) awaitExit(ctx context.Context) {
	defer r.child.Stop()
	if r.child.Exited() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, exitGrace)
	defer cancel()
	// A CLI whose output is not read would block before it could exit.
	for err := error(nil); err == nil; {
		_, err = r.child.ReadSome(ctx)
	}
	select {
	case <-r.child.Done():
	case <-ctx.Done():
	}
}

func (r *genericRun) Run(ctx context.Context, prompt Prompt, stream *Stream) (Result, error) {
	defer func() { _ = os.RemoveAll(r.imageDir) }() // The empty path costs nothing.
	spec, input, err := r.command(prompt)
	if err == nil {
		r.child, err = r.spawn(ctx, spec)
	}
	if err != nil {
		stream.AllToolsReported()
		return Result{}, err
	}
	if spec.Stdin {
		r.writer.Go(func() {
			_ = r.child.Write(ctx, []byte(input)) // The exit of a CLI that stopped reading says more than the broken pipe.
			r.child.CloseStdin()
		})
	}

	result, err := r.collect(ctx, prompt.Text, stream)
	if err != nil {
		r.child.Stop()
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
		return nil, Reported(turn.ClassInvalid,
			"the command line of %s is longer than the system allows; give it input: \"stdin\"", r.backend.ID)
	case err != nil:
		return nil, Reported(turn.ClassUnavailable, "start %s: %v", r.backend.ID, err)
	}
	return child, nil
}

// collect reads the child's output to its closing record, or else to its end, where the exit has a say too.
func (r *genericRun) collect(ctx context.Context, prompt string, stream *Stream) (Result, error) {
	parser := r.parser()
	closed, err := r.feed(ctx, parser, stream)
	if err != nil {
		return Result{}, err
	}
	if !closed {
		select {
		case <-r.child.Done():
		case <-ctx.Done():
			return Result{}, context.Cause(ctx)
		}
	}
	endedWell := closed || r.child.Exit().Code == 0
	result, err := parser.Answer(stream, endedWell)
	if err == nil {
		return result, r.checkGeminiEnding()
	}
	missing, unexplained := errors.AsType[*noAnswerError](err)
	if closed && unexplained {
		r.awaitExit(ctx) // The reason may be on its way to stderr.
	}

	failure := r.failure(err, closed, prompt, stream)
	failure.SessionLost = failure.SessionLost && r.launch.Resume != nil
	// A CLI that found no session to resume, or gave up before its turn began, has asked no model.
	silent := unexplained && missing.printed == "" && !stream.HasText()
	if !failure.Killed && silent && (failure.SessionLost || missing.beforeTurn) {
		stream.AllToolsReported()
	}
	return Result{}, failure
}

// feed gives stdout to the parser until it ends, or the parser finds that the turn is closed.
func (r *genericRun) feed(ctx context.Context, parser outputParser, stream *Stream) (closed bool, err error) {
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

func (r *genericRun) parser() outputParser {
	output, carry, setup := r.config.Output, turn.Usage{}, &r.launch.Setup
	if resume := r.launch.Resume; resume != nil {
		output, carry = r.config.ResumeOutput, resume.Carry
	}
	switch {
	case output == OutputText:
		return &textOutput{carry: carry}
	case output == OutputJSONL && r.config.JSONLDialect == DialectClaude:
		return &lineOutput{parser: &claudeOutput{stream: ClaudeStream{ReadOnly: setup.ReadOnlyTools(ClaudeToolName)}}}
	}
	readOnly := setup.ReadOnlyTools(func(server, tool string) string { return "mcp_" + server + "_" + tool })
	return &lineOutput{parser: &jsonOutput{
		whole: output == OutputJSON, declared: r.declaresOutput, idFields: r.config.SessionIDFields, carry: carry,
		gemini: output == OutputJSONL && r.config.JSONLDialect == DialectGemini,
		tools:  toolReporter{readOnly: readOnly},
	}}
}
