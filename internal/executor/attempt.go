package executor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/pool"
	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/claimer"
	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
)

const (
	systemDigestLength = 12
	// maxSessionIDBytes keeps a CLI's odd output from bloating the memory that every dispatcher reads.
	maxSessionIDBytes = 512
)

// attempt composes one try of a turn from session, prelude, setup and backend.
type attempt struct {
	*executor
	log          *zerolog.Logger
	entry        lanes.Entry
	conversation turn.ConversationID
	provider     *probed
	memory       lanes.ConversationState
	request      turn.Request

	// binding is the session to resume if resuming, and otherwise says only whose the new one will be.
	binding  lanes.Binding
	resuming bool
	reason   turn.SessionReason
	// fresh, if set, is why an earlier attempt has left this one to start a new session with a prelude.
	fresh   turn.SessionReason
	compact bool
	// ran says that the job was given to the pool.
	ran bool
	// toldAll says that the prompt has more of the past than a prelude would, so that one might fit where this does not.
	toldAll bool
}

func (a *attempt) run(ctx context.Context, claimed lanes.Entry, emit func(turn.Event)) (_ claimer.Report, err error) {
	if a.request, err = retry.Value(ctx, func() (turn.Request, error) { return a.store.Request(ctx, claimed) }); err != nil {
		return claimer.Report{}, backends.Reported(turn.ClassInvalid, "read the stored request: %v", err)
	}
	agent, err := a.permit()
	if err != nil {
		return claimer.Report{}, err
	}
	if a.entry.Plan.Stateless {
		a.memory = lanes.ConversationState{}
	} else if a.memory.Turns > 0 && a.expired(a.memory.At) {
		// A reset by policy is stored only with a success, so an unfinished turn may be later than the reset.
		unfinished := slices.DeleteFunc(slices.Clone(a.memory.Unfinished), func(id turn.ID) bool {
			entry, _ := a.lastEntry(ctx, id)
			return a.expired(entry.Turn.FinishedAt)
		})
		a.memory = a.memory.Cut(a.entry)
		a.memory.Unfinished = unfinished
	}
	a.chooseSession()
	job := pool.Job{
		Provider: a.provider.Provider, Conversation: a.conversation, Identity: a.binding.Identity, NextRevision: a.entry.Fence,
		Timeout: cmp.Or(a.entry.Plan.Timeout, a.settings.Limits.Run), Rewriter: a.provider.rewriter, Emit: emit,
	}
	if err := a.equip(&job, agent); err != nil {
		return claimer.Report{}, err
	}
	command, _ := turn.ParseCommand(a.request.Message)
	a.compact = command == turn.CommandCompact && a.provider.Driver.Traits().Compacts

	report, err := a.runSession(ctx, job)
	if lost, isLost := errors.AsType[lostTranscript](err); isLost && ctx.Err() == nil {
		a.log.Warn().Err(lost.error).Msg("the session cannot be restored, so a new one starts with a prelude")
		a.abandonSession(turn.ReasonTranscriptMissing)
		a.ran = false
		return a.runSession(ctx, job)
	}
	return report, err
}

// expired reports whether the reset policy puts a reset between the given time and this turn.
func (a *attempt) expired(at time.Time) bool {
	return a.config.Reset.Expired(a.request.Channel, at, a.entry.Turn.CreatedAt.Local())
}

// runSession runs the job in the chosen session, and reports what a success adds to the conversation.
func (a *attempt) runSession(ctx context.Context, job pool.Job) (_ claimer.Report, err error) {
	if a.compact && !a.resuming {
		return claimer.Report{Text: "There is no session to compact."}, nil
	}
	next := a.binding
	next.Worker, next.Host, next.Last, next.Fence = a.id, a.settings.WorkerName, a.entry.Turn.ID, a.entry.Fence
	next.System = turn.Hash(job.Setup.System)[:systemDigestLength]
	systemChanged := next.System != a.binding.System
	if job.Prompt, err = a.prompt(ctx, systemChanged); err != nil {
		return claimer.Report{}, err
	}
	if a.resuming {
		job.Revision = a.binding.Fence
		job.Restore = func(ctx context.Context) (backends.Resume, error) { return a.resume(ctx, systemChanged) }
	}
	var chunk []byte
	keepsSession := !a.entry.Plan.Stateless && a.provider.Config.SessionMode != backends.SessionNone
	storesFile := keepsSession && a.provider.Driver.Traits().Portable
	if storesFile {
		job.Capture = func(result backends.Result) { chunk, next.File = a.capture(result) }
	}
	job.OneOff = !keepsSession
	a.ran = true
	outcome, err := a.pool.Run(ctx, job)
	if err != nil {
		return claimer.Report{}, err
	}

	report := claimer.Report{Text: outcome.Text, LastMessageAt: outcome.LastMessageAt, Usage: outcome.Usage, Released: outcome.Released}
	if a.entry.Plan.Stateless {
		return report, nil
	}
	next.SessionID, next.Carry = cmp.Or(outcome.SessionID, next.SessionID), outcome.Carry
	if len(next.SessionID) > maxSessionIDBytes || !keepsSession {
		next.SessionID = ""
	}
	memory := a.memory
	if a.compact {
		// A compaction is no part of the dialogue, and tells the session nothing that it missed.
		report.Text = cmp.Or(report.Text, "Conversation compacted.")
	} else {
		report.Previous, report.Unfinished = memory.Last, memory.Unfinished
		memory = memory.Succeed(a.entry, time.Now())
		next.Turns = memory.Turns
	}
	switch {
	case storesFile && chunk == nil && a.resuming:
		// The session stays as it was before this turn, and is told of the turn when it next runs.
	case next.SessionID != "":
		memory = memory.Bind(next)
	case a.reason != "" && a.reason != turn.ReasonReset:
		a.reason = turn.ReasonNoSession
	}
	if !a.provider.Driver.Traits().TakesHistory {
		report.Session = &turn.Session{ID: next.SessionID, Resumed: a.resuming, Warm: outcome.Warm, Reason: a.reason}
	}
	report.Conversation, report.Chunk = &memory, chunk
	report.Committed = func() { a.keepCopy(next, chunk) }
	return report, nil
}

// setback turns the error of a run into what the lanes need to know about it.
func (a *attempt) setback(ctx context.Context, err error) *lanes.AttemptFailure {
	failed, classified := errors.AsType[*backends.Error](err)
	if !classified {
		failed = backends.Killed(turn.ClassUnknown, "%v", err)
	}
	setback := &lanes.AttemptFailure{
		Failure: failed.Failure, Killed: failed.Killed, AllToolsReported: failed.AllToolsReported || !a.ran,
		TryAgain: failed.TryAgain, WholeLogin: failed.WholeLogin, Session: a.binding.Fence,
	}
	setback.RetryAt = backends.PlausibleRetry(setback.RetryAt, time.Now())
	switch {
	case failed.SessionLost && a.resuming:
		setback.Fresh = turn.ReasonExpired
	case failed.Rejected && a.resuming && !a.compact:
		setback.Fresh = turn.ReasonRejected
	case failed.Class == turn.ClassContextOverflow && (a.resuming || a.toldAll):
		setback.Fresh = turn.ReasonOverflow
	}
	if a.resuming && !a.entry.Final && ctx.Err() == nil && a.provider.Backend.ReadTranscript != nil {
		// The next candidate may run on another host, and this one has the file.
		_, _ = a.readTranscript(ctx, a.binding) // Without it, that host restores the session or uses the log.
	}
	return setback
}

func extentOf(file lanes.SessionFile) transcript.Extent {
	return transcript.Extent{Size: file.Size, Sum: file.Sum, Tail: file.Tail}
}
