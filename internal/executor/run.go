package executor

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/pool"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// runSession gets the answer from a process of the pool, in the chosen session.
func (a *attempt) runSession(ctx context.Context) (lanes.Answer, error) {
	if a.compact && !a.session.resumes {
		return lanes.Answer{Text: "There is no session to compact."}, nil
	}
	if a.compact && len(a.session.binding.Open) > 0 {
		return lanes.Answer{Text: "The session cannot be compacted while tool calls wait for their results."}, nil
	}
	prompt, err := a.prompt(ctx)
	if err != nil {
		return lanes.Answer{}, err
	}
	a.job.Prompt = prompt
	a.job.Revision = a.session.binding.Fence

	a.began = true
	run, err := a.executor.pool.Begin(ctx, a.job)
	if err != nil {
		return lanes.Answer{}, err
	}
	result, answer, err := a.obtainAnswer(run)
	if err != nil {
		_, a.answered = errors.AsType[refusedAnswer](err)
		// This looks at the data folder while the process's files are still there, since they may be what filled it.
		hostAtFault := ctx.Err() == nil && isHostFault(a.executor.blameHost(err))
		err = run.Fail(err)
		a.used, a.allToolsReported = run.Usage(), run.AllToolsReported()
		if hostAtFault {
			a.began = run.Prompted()
			err = hostFault{err}
		}
		return lanes.Answer{}, err
	}

	a.binding = a.bindingAfter(result)
	if a.storesFile() && !run.WasCut() {
		answer.Chunk, a.binding.File = a.captureFile(result)
	}
	a.released = run.Release()
	if !a.entry.Plan.Stateless {
		a.addToConversation(&answer, run)
	}
	return answer, nil
}

// ask gives the prompt to the run's process. If there is none, it restores the session and starts one.
func (a *attempt) ask(run *pool.Run) (backends.Result, error) {
	if !run.HasProcess() {
		// A CLI that has tools and then fails for want of room could not be run again elsewhere.
		if err := a.executor.checkDataFolder(inspectFolder); err != nil {
			return backends.Result{}, err
		}
		resume, err := a.restoreSession(run.Context())
		if err != nil {
			return backends.Result{}, err
		}
		if err := run.Start(resume); err != nil {
			return backends.Result{}, err
		}
	}
	if len(a.bridgeTools) > 0 {
		revoke := a.executor.bridge.Authorize(run.Token(), a.bridgeScope(), a.bridgeTools)
		defer revoke()
	}
	return run.Ask()
}

// emit passes an event of the run on to the turn's watchers.
func (a *attempt) emit(event turn.Event) {
	isText := event.Type == turn.EventMessage || event.Type == turn.EventDelta || event.Type == turn.EventDiscard
	switch {
	case isText && a.holdsText():
		return
	case event.Type == turn.EventDelta && !a.sawText:
		a.sawText = true
		a.executor.metrics.observeFirstText(a.entry.Provider, time.Since(a.claimedAt))
	case event.Type == turn.EventStatus:
		a.log.Warn().Msg(event.Text)
	}
	a.claim.Emit(event)
}

// addToConversation gives an answer the conversation's new state, and says in which session it was given.
func (a *attempt) addToConversation(answer *lanes.Answer, run *pool.Run) {
	state, binding, reason := a.state, a.binding, a.session.reason
	if a.compact {
		// A compaction is no part of the dialogue, and tells the session nothing that it missed.
		answer.Text = cmp.Or(answer.Text, "Conversation compacted.")
	} else {
		answer.Previous = state.Last
		answer.Unfinished = state.Unfinished
		state = state.Succeed(a.entry, a.claim.Now())
		state.Open = lanes.OpenCalls(answer.Calls)
		binding.Turns, binding.Open = state.Turns, state.Open
	}
	fileMissedTurn := a.storesFile() && answer.Chunk == nil
	switch {
	case fileMissedTurn && a.session.resumes:
		// The session stays as it was before this turn, and is told of the turn when it next runs.
	case run.WasCut() && a.keepsSession() && !a.provider.traits().TakesHistory:
		// The session holds text that the caller never got, and there is no earlier state of it to go back to.
		state = state.Abandon(lanes.Restart{
			Provider: binding.Provider, Session: a.session.binding.Fence, Reason: turn.ReasonCut,
		})
	case binding.SessionID != "":
		state = state.Bind(binding)
	case reason != "" && reason != turn.ReasonReset:
		reason = turn.ReasonNoSession
	}
	answer.Conversation = &state
	if !a.provider.traits().TakesHistory {
		answer.Session = &turn.Session{
			ID: binding.SessionID, Resumed: a.session.resumes, Warm: run.Warm(), Reason: reason,
			Portable: answer.Chunk != nil,
		}
	}
}
