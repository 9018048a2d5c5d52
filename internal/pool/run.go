package pool

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// Run runs one job, on a warm process if there is a fitting one. It never fails or waits for the pool being full.
// When ctx ends it returns context.Cause(ctx). After any error, the job's process is gone by the time Run returns.
func (p *Pool) Run(ctx context.Context, job Job) (Outcome, error) {
	if err := p.admit(); err != nil {
		return Outcome{}, err
	}
	defer p.work.Done()
	var traits backends.Traits
	if err := shield(job.Provider, func() { traits = job.Provider.Driver.Traits() }); err != nil {
		return Outcome{}, err
	}

	runCtx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	defer context.AfterFunc(p.life, func() { abort(context.Cause(p.life)) })()
	if job.Timeout > 0 {
		var cancel context.CancelFunc
		runCtx, cancel = context.WithTimeoutCause(runCtx, job.Timeout, backends.Killed(turn.ClassTimeout,
			"%s did not finish within the turn's timeout of %s; give the turn a longer one", job.Provider.Backend.ID, job.Timeout))
		defer cancel()
	}
	job.rewriteInput()
	run := &poolRun{
		pool: p, job: job, portable: traits.Portable,
		warm: traits.Warm && job.Provider.Config.LiveSession != backends.LiveOff && p.options.Size > 0,
	}
	run.stream = backends.NewStream(backends.StreamOptions{
		Provider: job.Provider.Backend.ID, Reliability: job.Provider.Config.Reliability, Resumed: job.Revision != 0,
		Timeout: job.Timeout, Abort: abort, Emit: job.Emit, NewFilter: job.Rewriter.NewFilter, Redact: run.redact,
	})
	defer run.stream.Close()

	outcome, err := run.inSeat(runCtx)
	switch {
	case err == nil:
		return outcome, nil
	case ctx.Err() != nil:
		return Outcome{}, context.Cause(ctx)
	default:
		return Outcome{}, run.explain(err)
	}
}

// explain completes a failure with what only the pool knows. It changes a copy, because a context's cause is shared.
func (r *poolRun) explain(err error) error {
	failure, classified := errors.AsType[*backends.Error](err)
	if !classified {
		return err
	}
	// A caller chooses these, and through them what the model says, so a quote of them is no evidence.
	chosen := []string{r.job.Setup.Model, r.job.Setup.System, r.job.Prompt.Text, r.stream.Text()}
	for _, message := range r.job.Prompt.History {
		chosen = append(chosen, message.Content)
	}
	explained := *failure.WithoutQuotes(chosen...)
	explained.Message = r.redact(explained.Message)
	explained.AllToolsReported = !r.prompted || r.summary.AllToolsReported
	return &explained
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
	stream *backends.Stream
	// warm says that the process may serve later turns, and portable that its session is stored as a file.
	warm, portable bool
	// prompted says that a CLI may have got the prompt.
	prompted bool
	// summary is that of the latest process to run.
	summary backends.RunSummary
	// process is the one that the run must keep or close.
	process *pooledProcess
	// token is the bridge token of the process that last served the job.
	token string
}

// errUnfit says that a process started earlier cannot serve the job, and has not seen its prompt.
var errUnfit = errors.New("the process must be replaced")

func (r *poolRun) inSeat(ctx context.Context) (outcome Outcome, err error) {
	at := processKey{r.job.Conversation, r.job.Provider.Backend.ID}
	// The CLI is not to blame for the one before it.
	r.stream.Waiting("predecessor", true)
	if r.process, err = r.pool.occupy(ctx, at); err != nil {
		return Outcome{}, err
	}
	r.stream.Waiting("predecessor", false)
	release := func() {
		r.closeProcess()
		r.pool.vacate(at, nil, 0)
	}
	if outcome, err = r.answer(ctx); err != nil {
		release()
		return Outcome{}, err
	}
	if r.job.Capture != nil {
		r.job.Capture(outcome.Result)
	}
	released := make(chan struct{})
	outcome.Released = released
	// A process whose file missed this turn would go on to write a history with a hole in it.
	missedTurn := r.portable && outcome.SessionFile == ""
	if r.warm && !r.job.OneOff && r.job.NextRevision != 0 && !r.process.dead() && !missedTurn {
		r.process.revision = r.job.NextRevision
		r.pool.vacate(at, r.process, min(cmp.Or(r.job.Idle, r.pool.options.Idle), r.pool.options.Idle))
		close(released)
	} else {
		r.pool.work.Go(func() {
			release()
			close(released)
		})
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
		if outcome, err := r.serve(ctx, true); !errors.Is(err, errUnfit) {
			outcome.Warm = job.Revision != 0
			return outcome, err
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
	return r.serve(ctx, false)
}

func (r *poolRun) restore(ctx context.Context) (*backends.Resume, error) {
	if r.job.Revision == 0 {
		return nil, nil
	}
	// The CLI is not to blame for a slow store.
	r.stream.Waiting("restore", true)
	defer r.stream.Waiting("restore", false)
	resume, err := r.job.Restore(ctx)
	return &resume, err
}

func (r *poolRun) serve(ctx context.Context, startedEarlier bool) (outcome Outcome, err error) {
	if r.token = r.process.token; r.job.Authorize != nil {
		defer r.job.Authorize(r.token)()
	}
	if startedEarlier && !r.process.adapt(ctx, r.job.Setup) {
		return Outcome{}, cmp.Or(context.Cause(ctx), errUnfit)
	}
	var unheard bool
	outcome.Result, unheard, err = r.process.run(ctx, r.job.Prompt, r.stream)
	r.prompted = !unheard
	r.summary = r.stream.TakeSummary()
	r.process.noteLacking(r.summary.LackedServers)
	if err == nil {
		outcome.Text, outcome.LastMessageAt = r.stream.Finish(outcome.Text)
	}
	switch {
	case ctx.Err() != nil:
		// Whatever an interrupted driver returns, it is not a whole answer.
		return Outcome{}, context.Cause(ctx)
	case err != nil && unheard && startedEarlier:
		return Outcome{}, errUnfit
	case err != nil:
		return Outcome{}, err
	case !r.stream.HasText() && !r.job.Prompt.Compact:
		return Outcome{}, backends.Reported(turn.ClassFormat, "%s gave an empty answer", r.job.Provider.Backend.ID)
	}
	return outcome, nil
}
