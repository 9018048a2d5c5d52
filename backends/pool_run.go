package backends

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

// Run runs one job, on a warm process if there is a fitting one. It never fails or waits for the pool being full.
// When ctx ends it returns context.Cause(ctx). After any error, the job's process is gone by the time Run returns.
func (p *Pool) Run(ctx context.Context, job Job) (Outcome, error) {
	if err := p.admit(); err != nil {
		return Outcome{}, err
	}
	defer p.work.Done()
	var traits Traits
	if err := shield(job.Provider, func() { traits = job.Provider.Driver.Traits() }); err != nil {
		return Outcome{}, err
	}

	runCtx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	defer context.AfterFunc(p.life, func() { abort(context.Cause(p.life)) })()
	if job.Timeout > 0 {
		var cancel context.CancelFunc
		runCtx, cancel = context.WithTimeoutCause(runCtx, job.Timeout, Killed(turn.ClassTimeout,
			"%s did not finish within the turn's timeout of %s; give the turn a longer one", job.Provider.Backend.ID, job.Timeout))
		defer cancel()
	}
	job.rewriteInput()
	run := &poolRun{
		pool: p, job: job, stream: newStream(job, abort), seated: traits.Warm,
		warm: traits.Warm && job.Provider.Config.LiveSession != LiveOff && p.options.Size > 0,
	}
	run.stream.redact = run.redact
	defer run.stream.close()

	outcome, err := run.inSeat(runCtx)
	if err != nil && ctx.Err() != nil {
		return Outcome{}, context.Cause(ctx)
	}
	return outcome, run.redactError(err)
}

func (job *Job) rewriteInput() {
	job.Setup.System = job.Rewriter.Input(job.Setup.System)
	job.Prompt.Text = job.Rewriter.Input(job.Prompt.Text)
	job.Prompt.History = slices.Clone(job.Prompt.History)
	for i, message := range job.Prompt.History {
		job.Prompt.History[i].Content = job.Rewriter.Input(message.Content)
	}
}

// poolRun is one call of Pool.Run.
type poolRun struct {
	pool   *Pool
	job    Job
	stream *Stream
	// seated says that the driver's processes can outlive a turn, and warm that the settings let them.
	seated, warm bool
	// process is the one that the run must keep or close.
	process *pooledProcess
	// token is the bridge token of the process that last served the job.
	token string
}

// errUnfit says that a process started earlier cannot serve the job, and has not seen its prompt.
var errUnfit = errors.New("the process must be replaced")

func (r *poolRun) inSeat(ctx context.Context) (outcome Outcome, err error) {
	var kept *pooledProcess
	if r.seated {
		at := seat{r.job.Conversation, r.job.Provider.Backend.ID}
		if r.process, err = r.pool.occupy(ctx, at); err != nil {
			return Outcome{}, err
		}
		idleTime := min(cmp.Or(r.job.Idle, r.pool.options.Idle), r.pool.options.Idle)
		defer func() { r.pool.vacate(at, kept, idleTime) }()
	}
	defer r.closeProcess()

	if outcome, err = r.answer(ctx); err != nil {
		return Outcome{}, err
	}
	if r.job.Capture != nil {
		r.job.Capture(outcome.Result)
	}
	if r.warm && !r.job.OneOff && r.job.NextRevision != 0 && !r.process.dead() {
		r.process.revision = r.job.NextRevision
		kept, r.process = r.process, nil
	}
	if r.warm && r.job.Revision == 0 {
		r.pool.planSpare(r.job)
	}
	return outcome, nil
}

func (r *poolRun) closeProcess() {
	if r.process != nil {
		r.process.close()
		r.process = nil
	}
}

// answer tries the conversation's own process or a spare, and then a new one.
func (r *poolRun) answer(ctx context.Context) (Outcome, error) {
	job := r.job
	if r.process != nil && (r.process.revision != job.Revision || r.process.shouldReconnect(job.Setup)) {
		r.closeProcess()
	}
	if r.warm && job.Revision == 0 {
		r.process = r.pool.takeSpare(ctx, job)
	}
	if r.process != nil && r.process.identity == job.Identity && !r.process.dead() {
		if result, err := r.serve(ctx, true); !errors.Is(err, errUnfit) {
			return Outcome{Result: result, Warm: job.Revision != 0}, err
		}
	}
	r.closeProcess()

	resume, err := r.restore(ctx)
	if err == nil {
		r.process, err = r.pool.launch(ctx, job, resume)
	}
	if err != nil {
		return Outcome{}, cmp.Or(context.Cause(ctx), err)
	}
	result, err := r.serve(ctx, false)
	return Outcome{Result: result}, err
}

func (r *poolRun) restore(ctx context.Context) (*Resume, error) {
	if r.job.Revision == 0 {
		return nil, nil
	}
	// The CLI is not to blame for a slow store.
	r.stream.watchdog.excuse("restore", true)
	defer r.stream.watchdog.excuse("restore", false)
	resume, err := r.job.Restore(ctx)
	return &resume, err
}

func (r *poolRun) serve(ctx context.Context, startedEarlier bool) (Result, error) {
	if r.token = r.process.token; r.job.Authorize != nil {
		defer r.job.Authorize(r.token)()
	}
	if startedEarlier && !r.process.adapt(ctx, r.job.Setup) {
		return Result{}, cmp.Or(context.Cause(ctx), errUnfit)
	}
	result, unheard, err := r.process.run(ctx, r.job.Prompt, r.stream)
	if err == nil {
		r.stream.finish(len(result.Text))
	}
	switch {
	case ctx.Err() != nil:
		// Whatever an interrupted driver returns, it is not a whole answer.
		return Result{}, context.Cause(ctx)
	case err != nil && unheard && startedEarlier:
		return Result{}, errUnfit
	case err != nil:
		return Result{}, err
	case strings.TrimSpace(result.Text) == "" && !r.job.Prompt.Compact:
		return Result{}, Reported(turn.ClassFormat, "%s gave an empty answer", r.job.Provider.Backend.ID)
	}
	result.Text = r.job.Rewriter.Output(validUTF8(result.Text))
	return result, nil
}
