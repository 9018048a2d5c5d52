package executor

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
)

// sessionChoice is the session in which an attempt runs.
type sessionChoice struct {
	// binding is the session to resume. For a new session, it has only the provider, the agent and the login.
	binding lanes.Binding
	resumes bool
	// reason is why the session is new. It is empty for a conversation's first.
	reason turn.SessionReason
	// forced says that an earlier attempt found its session or its prompt unusable, so this one gets a prelude.
	forced bool
}

// abandon gives up the session to resume for a new one.
func (s *sessionChoice) abandon(reason turn.SessionReason) {
	s.binding = lanes.Binding{Provider: s.binding.Provider, Agent: s.binding.Agent, Identity: s.binding.Identity}
	s.resumes = false
	s.reason = reason
}

// currentState returns the conversation's state as this turn finds it, once the reset policy has been applied.
func (a *attempt) currentState(ctx context.Context) lanes.ConversationState {
	if a.entry.Plan.Stateless {
		return lanes.ConversationState{}
	}
	expired := func(at time.Time) bool {
		return a.snapshot.config.Reset.Expired(a.request.Channel, at, a.entry.Turn.CreatedAt.Local())
	}
	state := a.claim.Conversation
	// Results finish what an earlier turn began, however late they come.
	if state.Turns == 0 || !expired(state.At) || len(a.request.ToolResults) > 0 {
		return state
	}
	// A reset by policy is stored only with the next success. A turn that was left unfinished in between belongs to
	// the conversation after the reset, unless it has expired as well.
	blank := state.Cut(a.entry)
	for _, id := range state.Unfinished {
		entry := a.history.lastEntry(ctx, id)
		if !expired(entry.Turn.FinishedAt) {
			blank.Unfinished = append(blank.Unfinished, id)
		}
	}
	return blank
}

// chooseSession picks the session to resume, or the reason that there is none.
func (a *attempt) chooseSession() sessionChoice {
	state := a.state
	own := lanes.Binding{
		Provider: a.entry.Provider, Agent: a.entry.Turn.Agent, Identity: a.executor.identity(a.provider),
	}
	sameProvider := func(b lanes.Binding) bool { return b.Provider == own.Provider }
	sameAgent := func(b lanes.Binding) bool { return sameProvider(b) && b.Agent == own.Agent }
	// Where either side shows no login, the CLI decides for itself whether it can resume.
	stored, found := state.Find(func(b lanes.Binding) bool {
		return sameAgent(b) && (b.Identity == own.Identity || b.Identity == "" || own.Identity == "")
	})
	restart := cmp.Or(a.entry.Plan.Fresh, state.RestartReason(own.Provider, stored.Fence))

	choice := sessionChoice{binding: own, forced: restart != ""}
	switch {
	case choice.forced:
		choice.reason = restart
	case a.provider.resolved.Config.SessionMode == backends.SessionNone && state.Turns > 0:
		choice.reason = turn.ReasonNoSession
	case found && (a.provider.traits().Portable || stored.Host == a.executor.settings.WorkerName):
		stored.Identity = own.Identity
		return sessionChoice{binding: stored, resumes: true}
	case found:
		choice.reason = turn.ReasonHostChanged
	case slices.ContainsFunc(state.Bindings, sameAgent):
		choice.reason = turn.ReasonAuthChanged
	case slices.ContainsFunc(state.Bindings, sameProvider):
		choice.reason = turn.ReasonAgentChanged
	case state.Turns > 0 && a.isInherited(state.Last):
		choice.reason = turn.ReasonForked
	case state.Turns > 0:
		choice.reason = turn.ReasonProviderChanged
	case state.Since > 0 && !state.Forgotten:
		choice.reason = turn.ReasonReset
	}
	return choice
}

// overflowed reports whether the last prompt or session was too much for the model, so that this one must be small.
func (a *attempt) overflowed() bool {
	return a.session.reason == turn.ReasonOverflow ||
		a.state.RestartReason(a.entry.Provider, 0) == turn.ReasonOverflow
}

// isInherited reports whether an earlier turn of the conversation is a copy that it got as a fork.
func (a *attempt) isInherited(id turn.ID) bool {
	return id.Conversation() != a.entry.Turn.ID.Conversation()
}

// keepsSession reports whether a later turn may resume the attempt's session.
func (a *attempt) keepsSession() bool {
	return !a.entry.Plan.Stateless && a.provider.resolved.Config.SessionMode != backends.SessionNone
}

// storesFile reports whether the session's file goes into the log with the answer.
func (a *attempt) storesFile() bool { return a.keepsSession() && a.provider.traits().Portable }

func (a *attempt) systemDigest() string { return turn.Hash(a.job.Setup.System)[:systemDigestLength] }

// systemChanged reports whether the session has yet to see the attempt's system prompt.
func (a *attempt) systemChanged() bool { return a.systemDigest() != a.session.binding.System }

// restoreSession returns what a new process needs in order to resume the session, or nil for a new session.
// The process starts from the committed file alone, so whatever a failed or killed attempt wrote is gone.
func (a *attempt) restoreSession(ctx context.Context) (resume *backends.Resume, err error) {
	if !a.session.resumes {
		return nil, nil
	}
	binding := a.session.binding
	resume = &backends.Resume{
		ID: binding.SessionID, Name: binding.File.Name, Carry: binding.Carry, SystemChanged: a.systemChanged(),
	}
	if a.provider.traits().Portable {
		resume.File, err = a.copies.restore(ctx, binding)
	}
	return resume, err
}

// bindingAfter returns the session's binding after a successful run, but for its file and its count of turns.
func (a *attempt) bindingAfter(result backends.Result) lanes.Binding {
	binding := a.session.binding
	binding.Worker = a.executor.id
	binding.Host = a.executor.settings.WorkerName
	binding.Last = a.entry.Turn.ID
	binding.Fence = a.entry.Fence
	binding.System = a.systemDigest()
	binding.Carry = result.Carry
	binding.SessionID = cmp.Or(result.SessionID, binding.SessionID)
	if len(binding.SessionID) > maxSessionIDBytes || !a.keepsSession() {
		binding.SessionID = ""
	}
	return binding
}

// captureFile returns the chunk that a successful run added to its session file, and describes the file with that
// chunk. If the file did not gain the turn, the chunk is nil; the turn keeps its answer all the same.
func (a *attempt) captureFile(result backends.Result) ([]byte, lanes.SessionFile) {
	before := a.session.binding
	if result.SessionID != before.SessionID {
		before = lanes.Binding{}
	}
	committed := extentOf(before.File)
	chunk, extent, err := transcript.Cut(result.SessionFile, result.SessionBytes, before.Last, committed)
	if result.SessionFile == "" || err == nil && extent == committed {
		err = errors.New("the CLI did not write the whole turn to it; check that the worker's data folder has room")
	}
	if err != nil {
		a.log.Warn().Err(err).
			Msg("the session file cannot be stored, so the next turn is told of this one in a prelude")
		return nil, lanes.SessionFile{}
	}
	return chunk, lanes.SessionFile{
		Name: filepath.Base(result.SessionFile), Size: extent.Size, Sum: extent.Sum, Tail: extent.Tail,
	}
}
