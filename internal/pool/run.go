package pool

import (
	"cmp"
	"context"
	"errors"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/budget"
	"github.com/turnpike/turnpike/turn"
)

// ErrUnfit is the error of Run.Ask when a process that was started earlier cannot serve the job. That process has not
// seen the prompt, and is gone. Call Run.Start and ask again.
var ErrUnfit = errors.New("the process must be replaced")

// The waits during which the watchdog is suspended, because no CLI is to blame for the silence.
const (
	waitForPredecessor = "predecessor"
	waitForStart       = "restore"
)

// Run is one job's use of a process. The caller takes it through these steps, from one goroutine:
//
//  1. If HasProcess is false, restore the session and call Start.
//  2. Call Ask. After ErrUnfit, go back to step 1. To turn down its answer, call Again and go back to step 1.
//  3. End the run: with Fail after any other error, and otherwise with Release.
type Run struct {
	pool   *Pool
	job    Job
	stream *backends.Stream
	clock  *clock
	// callerCtx is the context that Begin got. ctx also ends with the timeout, the watchdog and the pool.
	callerCtx, ctx context.Context
	abort          context.CancelCauseFunc
	stopContext    func()
	traits         backends.Traits
	// keepsWarm says that the process may serve later turns.
	keepsWarm bool

	// process is the one that the run must keep or close. reused says that it was started before this run.
	process *pooledProcess
	reused  bool
	// continues says that the process has answered once in this run, and spent has the tokens of that answer.
	continues bool
	spent     turn.Usage

	// The latest Ask sets the rest.
	token         string
	prompted      bool // a CLI may have got the prompt
	summary       backends.RunSummary
	result        backends.Result
	lastMessageAt int
}

// Begin starts a run, with the conversation's warm process or a spare if there is a fitting one. It waits until the
// conversation's previous process for the provider is idle or gone, but never for the pool being full.
func (p *Pool) Begin(ctx context.Context, job Job) (*Run, error) {
	var traits backends.Traits
	if err := catchPanic(job.Provider, func() { traits = job.Provider.Driver.Traits() }); err != nil {
		return nil, err
	}
	if err := p.addWork(); err != nil {
		return nil, err
	}
	job.rewriteInput()
	r := &Run{
		pool: p, job: job, callerCtx: ctx, traits: traits,
		keepsWarm: traits.Warm && job.Provider.Config.LiveSession != backends.LiveOff && p.options.Size > 0,
	}
	r.startTimers()

	r.stream.Waiting(waitForPredecessor, true)
	idle, err := p.lockKey(r.ctx, job.key())
	if err != nil {
		defer r.end()
		return nil, r.explain(err)
	}
	r.stream.Waiting(waitForPredecessor, false)
	r.chooseProcess(idle)
	return r, nil
}

// startTimers makes the run's context, with the timeout, and its stream, with the watchdog.
func (r *Run) startTimers() {
	job, life := &r.job, r.pool.life
	ctx, abort := context.WithCancelCause(r.callerCtx)
	stopWatchingPool := context.AfterFunc(life, func() { abort(context.Cause(life)) })
	r.clock = startClock(job.Timeout, func() {
		abort(backends.Killed(turn.ClassTimeout,
			"%s did not finish within the turn's timeout of %s; give the turn a longer one",
			job.Provider.Backend.ID, job.Timeout))
	})
	r.ctx, r.abort = ctx, abort
	r.stopContext = func() {
		r.clock.pause()
		stopWatchingPool()
		abort(nil)
	}
	r.openStream()
}

func (r *Run) openStream() {
	job := &r.job
	maxTokens := job.Setup.MaxTokens
	if r.traits.LimitsTokens {
		maxTokens = 0
	}
	options := backends.StreamOptions{
		Stop: job.Setup.Stop, MaxTokens: maxTokens,
		Provider: job.Provider.Backend.ID, Reliability: job.Provider.Config.Reliability, Resumed: job.Revision != 0,
		Timeout: job.Timeout, Abort: r.abort, NewFilter: job.Rewriter.NewFilter, Redact: r.redact,
	}
	var answerBytes int64 // The stream emits one event at a time.
	options.Emit = func(event turn.Event) {
		answerBytes += int64(len(event.Text))
		budget.ExpectBody(answerBytes)
		if job.Emit != nil {
			job.Emit(event)
		}
	}
	if job.Permit != nil {
		options.Permit = r.permit
	}
	r.stream = backends.NewStream(options)
}

// chooseProcess keeps the conversation's idle process, which may be nil, or takes a spare, if either fits the job.
func (r *Run) chooseProcess(idle *pooledProcess) {
	job := &r.job
	r.process = idle
	if idle != nil && (idle.revision != job.Revision || idle.shouldReconnect(job.Setup)) {
		r.closeProcess()
	}
	if r.keepsWarm && job.Revision == 0 {
		r.process = r.pool.takeSpare(r.ctx, r.job)
	}
	r.reused = r.process != nil && r.process.identity == job.Identity && !r.process.dead()
	if !r.reused {
		r.awaitStart()
	}
}

// awaitStart leaves the run without a process. The watchdog rests until Start, however slowly the session is restored.
func (r *Run) awaitStart() {
	r.closeProcess()
	r.reused = false
	r.stream.Waiting(waitForStart, true)
}

// Context ends when the run is cancelled or runs out of time. Use it for the work between the steps.
func (r *Run) Context() context.Context { return r.ctx }

// HasProcess reports whether there is a process to ask. If not, call Start.
func (r *Run) HasProcess() bool { return r.process != nil }

// Start starts a process that resumes a session, or opens a new one if resume is nil.
func (r *Run) Start(resume *backends.Resume) (err error) {
	r.stream.Waiting(waitForStart, false)
	r.process, err = r.pool.launch(r.ctx, r.job, resume)
	return err
}

// Token returns what the run's process shows to the MCP bridge. The run must have a process.
func (r *Run) Token() string { return r.process.token }

// Prompted reports whether a CLI may have got the prompt.
func (r *Run) Prompted() bool { return r.prompted }

// AllToolsReported reports whether the run provably made no tool call but those of its events, however it ended.
func (r *Run) AllToolsReported() bool { return !r.prompted || r.summary.AllToolsReported }

// Usage returns the tokens that the driver has reported, also if the run failed.
func (r *Run) Usage() turn.Usage { return r.spent.Plus(r.summary.Usage) }

// WasCut reports whether the answer was ended before the model did that. The CLI's session may then hold more than the
// answer, so the result names none.
func (r *Run) WasCut() bool {
	// A CLI that is being stopped for a fault may still print a stop text, which must not make the run a success.
	_, failedFirst := errors.AsType[*backends.Error](context.Cause(r.ctx))
	return !failedFirst && r.stream.Cut().Reason != ""
}

// LastMessageAt returns the offset of the last message in the answer.
func (r *Run) LastMessageAt() int { return r.lastMessageAt }

// Warm reports whether the answer came from the process that had served the conversation's turn before.
func (r *Run) Warm() bool { return r.reused && r.job.Revision != 0 }

// Release ends a run that has its answer. The process is kept for the next turn, or else closed in the background,
// since a CLI may linger after it has answered. The channel is closed once the process is idle or gone.
func (r *Run) Release() <-chan struct{} {
	defer r.end()
	pool, job := r.pool, &r.job
	released := make(chan struct{})
	// A process whose file missed this turn would go on to write a history with a hole in it.
	missedTurn := r.traits.Portable && r.result.SessionFile == ""
	hasNextTurn := r.keepsWarm && !job.OneOff && job.NextRevision != 0
	if hasNextTurn && !missedTurn && !r.WasCut() && !r.process.dead() {
		r.process.revision = job.NextRevision
		pool.keepIdle(job.key(), r.process, cmp.Or(job.Idle, pool.options.Idle))
		close(released)
	} else {
		pool.work.Go(func() {
			r.process.close()
			pool.unlockKey(job.key())
			close(released)
		})
	}
	if r.keepsWarm && job.Revision == 0 {
		pool.planSpare(r.job)
	}
	return released
}

// Fail ends a run after an error in or between its steps, and returns once the process is gone. It returns the error to
// report: why the run's context ended, if it has, and otherwise err. A *backends.Error has its secrets hidden.
func (r *Run) Fail(err error) error {
	defer r.end()
	if !r.WasCut() {
		err = cmp.Or(context.Cause(r.ctx), err)
	}
	r.closeProcess()
	r.pool.unlockKey(r.job.key())
	return r.explain(err)
}

func (r *Run) closeProcess() {
	if r.process != nil {
		r.process.close()
		r.process = nil
	}
}

func (r *Run) end() {
	r.stream.Close()
	r.stopContext()
	r.pool.work.Done()
}
