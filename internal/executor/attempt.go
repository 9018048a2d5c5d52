package executor

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/logs"
	"github.com/turnpike/turnpike/internal/pool"
	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/claimer"
	"github.com/turnpike/turnpike/turn"
	"github.com/turnpike/turnpike/worker/bridge"
)

const (
	systemDigestLength = 12
	// maxSessionIDBytes keeps a CLI's odd output from bloating the conversation state, which every dispatcher reads.
	maxSessionIDBytes = 512
)

// attempt is one try of a turn on one provider.
type attempt struct {
	executor *executor
	// snapshot is the config that the attempt keeps from start to end.
	snapshot *snapshot
	provider *provider
	claim    *claimer.Claim
	// entry is the started entry of the claim.
	entry   lanes.Entry
	log     *zerolog.Logger
	history history
	copies  sessionCopies
	// claimedAt and sawText serve the metric of the time to the first text.
	claimedAt time.Time
	sawText   bool

	// prepare sets these.
	request turn.Request
	state   lanes.ConversationState
	session sessionChoice
	// compact says that the message is a /compact command which the backend understands.
	compact bool
	job     pool.Job
	// bridgeTools are those that the CLI may call over the MCP bridge.
	bridgeTools []bridge.Tool

	// exceedsPrelude says that the prompt has more of the past than a prelude would. If it overflows the model's
	// context, a prelude might still fit.
	exceedsPrelude bool
	// ignored lists what the request asks for and the backend goes without.
	ignored []turn.Option
	// began says that the attempt got as far as the pool, so a CLI may have run.
	began bool
	// answered says that a run failed because its answer was turned down.
	answered bool
	// used has the tokens of a run that failed.
	used turn.Usage
	// allToolsReported is that run's proof of what it did. The error of one that was cancelled does not carry it.
	allToolsReported bool

	// A run that succeeds sets these. binding is the session as that run leaves it.
	binding  lanes.Binding
	released <-chan struct{}
}

// Execute implements claimer.Executor. It is the way from a claim to its commit.
func (e *executor) Execute(ctx context.Context, claim *claimer.Claim) (released <-chan struct{}) {
	a := e.newAttempt(claim)
	if err := e.checkClaimHolds(a.snapshot, a.entry); err != nil {
		failure := turn.Failure{Class: turn.ClassUnavailable, Message: err.Error()}
		claim.Fail(lanes.AttemptFailure{Failure: failure, AllToolsReported: true, TryAgain: true})
		return nil
	}
	answer, err := a.answer(ctx)
	if err != nil {
		if ctx.Err() == nil {
			err = e.blameHost(err)
		}
		failure := a.describeFailure(err)
		if failure.Unsafe {
			e.withdraw(ctx, a.provider, failure.Message)
		}
		a.sharePrelude(ctx)
		e.metrics.countTokens(a.entry.Provider, failure.Usage)
		if !failure.HostFault {
			e.metrics.countFailure(a.entry.Provider, failure.Class)
		}
		claim.Fail(failure)
		return nil
	}
	e.metrics.countAnswer(a.entry.Provider, answer)
	committed := claim.Succeed(answer)
	if committed && answer.Chunk != nil {
		if err := a.copies.extend(a.binding, answer.Chunk); err != nil {
			a.log.Warn().Err(err).Msg("could not keep a local copy of the session")
		}
	}
	return a.released
}

func (e *executor) newAttempt(claim *claimer.Claim) *attempt {
	entry := claim.Started
	conversation := entry.Turn.ID.Conversation()
	log := logs.ForTurn(e.log, entry.Turn.ID)
	current := e.snapshot.Load()
	past := e.store.Past(claim.Conversation)
	return &attempt{
		executor: e, snapshot: current, provider: current.providers[entry.Provider],
		claim: claim, entry: entry, log: log, claimedAt: time.Now(),
		history: history{
			store: e.store, past: past, cache: &e.historyCache, log: log, conversation: conversation,
			witness: witnessOf(entry),
		},
		copies: sessionCopies{past: past, folder: e.copiesFolder(conversation)},
	}
}

// answer prepares the attempt and runs it: in the conversation's session, or in a new one if that cannot be restored.
func (a *attempt) answer(ctx context.Context) (lanes.Answer, error) {
	if err := a.provider.startAttempt(); err != nil {
		return lanes.Answer{}, err
	}
	defer a.provider.endAttempt()
	if err := a.prepare(ctx); err != nil {
		return lanes.Answer{}, err
	}
	answer, err := a.runSession(ctx)
	if lost, ok := errors.AsType[lostSessionFile](err); ok && ctx.Err() == nil && !isHostFault(err) {
		a.log.Warn().Err(lost.error).Msg("the session cannot be restored, so a new one starts with a prelude")
		a.session.abandon(turn.ReasonTranscriptMissing)
		a.began, a.allToolsReported = false, false
		return a.runSession(ctx)
	}
	return answer, err
}

// prepare reads the request, chooses the session, and fills in all of the job but its prompt and revision.
func (a *attempt) prepare(ctx context.Context) (err error) {
	store := a.executor.store
	a.request, err = retry.Value(ctx, func() (turn.Request, error) { return store.Request(ctx, a.claim.Before) })
	if err != nil {
		return backends.Reported(turn.ClassInvalid, "read the stored request: %v", err)
	}
	agent, err := a.executor.permittedAgent(a.snapshot.config, a.entry)
	if err != nil {
		return err
	}
	a.state = a.currentState(ctx)
	a.session = a.chooseSession()
	command, _ := turn.ParseCommand(a.request.Message)
	a.compact = command == turn.CommandCompact && a.request.MayBeCommand() && a.provider.traits().Compacts
	a.job = pool.Job{
		Provider: a.provider.resolved, Conversation: a.entry.Turn.ID.Conversation(),
		// A process is replaced when its settings change, as it is when its login does. The session goes on.
		Identity:     a.session.binding.Identity + " " + a.provider.fingerprint,
		NextRevision: a.entry.Fence, OneOff: !a.keepsSession(),
		Timeout:  cmp.Or(a.entry.Plan.Timeout, a.executor.settings.Limits.Run),
		Rewriter: a.provider.rewriter, Emit: a.emit,
	}
	if err := a.checkRequest(ctx); err != nil {
		return err
	}
	return a.addSetup(ctx, agent)
}
