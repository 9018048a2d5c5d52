package executor

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
)

// lostTranscript is why a portable session's file cannot be had.
type lostTranscript struct{ error }

// chooseSession picks the session to resume, or the reason that there is none.
func (a *attempt) chooseSession() {
	own := lanes.Binding{Provider: a.entry.Provider, Agent: a.entry.Turn.Agent, Identity: a.identity(a.provider)}
	sameProvider := func(b lanes.Binding) bool { return b.Provider == own.Provider }
	sameAgent := func(b lanes.Binding) bool { return sameProvider(b) && b.Agent == own.Agent }
	// Where either side shows no login, the CLI decides for itself whether it can resume.
	stored, found := a.memory.Find(func(b lanes.Binding) bool {
		return sameAgent(b) && (b.Identity == own.Identity || b.Identity == "" || own.Identity == "")
	})
	has := func(matches func(lanes.Binding) bool) bool { _, found := a.memory.Find(matches); return found }
	a.binding = own
	a.fresh = cmp.Or(a.entry.Plan.Fresh, a.memory.RestartReason(own.Provider, stored.Fence))
	switch {
	case a.fresh != "":
		a.reason = a.fresh
	case a.provider.Config.SessionMode == backends.SessionNone && a.memory.Turns > 0:
		a.reason = turn.ReasonNoSession
	case found && (a.provider.Driver.Traits().Portable || stored.Host == a.settings.WorkerName):
		a.binding, a.resuming = stored, true
		a.binding.Identity = own.Identity
	case found:
		a.reason = turn.ReasonHostChanged
	case has(sameAgent):
		a.reason = turn.ReasonAuthChanged
	case has(sameProvider):
		a.reason = turn.ReasonAgentChanged
	case a.memory.Turns > 0:
		a.reason = turn.ReasonProviderChanged
	case a.memory.Since > 0 && !a.memory.Forgotten:
		a.reason = turn.ReasonReset
	}
}

func (a *attempt) abandonSession(reason turn.SessionReason) {
	a.binding = lanes.Binding{Provider: a.binding.Provider, Agent: a.binding.Agent, Identity: a.binding.Identity}
	a.resuming, a.reason = false, reason
}

// resume is called when the session needs a new process. That starts from the committed file alone, so whatever a
// failed or killed attempt wrote is gone.
func (a *attempt) resume(ctx context.Context, systemChanged bool) (resume backends.Resume, err error) {
	resume = backends.Resume{ID: a.binding.SessionID, Name: a.binding.File.Name, Carry: a.binding.Carry, SystemChanged: systemChanged}
	if a.provider.Driver.Traits().Portable {
		resume.File, err = a.restore(ctx, a.binding)
	}
	return resume, err
}

func (r *executor) copiesOf(conversation turn.ConversationID) string {
	return filepath.Join(r.settings.DataDir, sessionsFolder, string(conversation))
}

// copyName is a hash, so that no session id can name another path.
func copyName(binding lanes.Binding) string {
	return turn.Hash(binding.Provider + " " + binding.SessionID)
}

// restore brings this host's copy of a session file to its committed state, and returns its path.
func (a *attempt) restore(ctx context.Context, binding lanes.Binding) (string, error) {
	if binding.File.Size == 0 {
		return "", lostTranscript{errors.New("its file was never stored")}
	}
	folder := a.copiesOf(a.conversation)
	path := filepath.Join(folder, copyName(binding))
	err := os.MkdirAll(folder, 0o700)
	if err == nil {
		_ = os.Chtimes(path, time.Time{}, time.Now()) // Marks a copy, if there is one, as in use.
		err = transcript.Restore(path, binding.Last, extentOf(binding.File), func(id turn.ID) ([]byte, error) {
			return retry.Value(ctx, func() ([]byte, error) {
				entry, err := a.store.Last(ctx, id)
				if err != nil {
					return nil, err
				}
				return a.store.Chunk(ctx, entry)
			})
		})
	}
	if err != nil {
		return "", lostTranscript{err}
	}
	return path, nil
}

// capture returns what a successful run added to its session file, or nil if the file did not gain the turn.
// That does not cost the turn its answer.
func (a *attempt) capture(result backends.Result) ([]byte, lanes.SessionFile) {
	previous, committed := a.binding.Last, extentOf(a.binding.File)
	if result.SessionID != a.binding.SessionID {
		previous, committed = "", transcript.Extent{}
	}
	chunk, extent, err := transcript.Cut(result.SessionFile, previous, committed)
	if result.SessionFile == "" || err == nil && extent == committed {
		err = errors.New("the CLI did not write the whole turn to it; check that the worker's data folder has room")
	}
	if err != nil {
		a.log.Warn().Err(err).Msg("the session file cannot be stored, so the next turn is told of this one in a prelude")
		return nil, lanes.SessionFile{}
	}
	return chunk, lanes.SessionFile{Name: filepath.Base(result.SessionFile), Size: extent.Size, Sum: extent.Sum, Tail: extent.Tail}
}

// keepCopy adds a committed chunk to this host's copy, which spares the next cold start a download.
func (a *attempt) keepCopy(binding lanes.Binding, chunk []byte) {
	if chunk == nil {
		return
	}
	folder := a.copiesOf(a.conversation)
	if err := errors.Join(os.MkdirAll(folder, 0o700), transcript.Extend(filepath.Join(folder, copyName(binding)), chunk)); err != nil {
		a.log.Warn().Err(err).Msg("could not keep a local copy of the session")
	}
}
