package pool

import (
	"context"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/registry"
	"github.com/turnpike/turnpike/internal/rewrite"
	"github.com/turnpike/turnpike/turn"
)

// Job is one run that a worker asks of the Pool.
type Job struct {
	Provider registry.Provider
	// Conversation and Provider select the warm process; a conversation has at most one for each provider.
	Conversation turn.ConversationID
	// Identity is the login that the session belongs to. A process started under another is replaced.
	Identity string
	Setup    backends.Setup
	Prompt   backends.Prompt

	// Revision is the committed state of the session to continue, or 0 for a new session.
	// A warm process is used only if it is at exactly this revision.
	Revision uint64
	// NextRevision is the revision that the session has if this run succeeds.
	NextRevision uint64
	// Restore is called when Revision needs a new process. Pool.Run returns its error as it is.
	Restore func(ctx context.Context) (backends.Resume, error)
	// Capture is called after a successful run, while Result.SessionFile still exists.
	Capture func(backends.Result)
	// Authorize, if set, makes the process's bridge token valid for this run.
	Authorize func(token string) (revoke func())

	Timeout time.Duration
	// Idle, if shorter than the pool's own idle time, replaces it for this process. 0 leaves the pool's.
	Idle time.Duration
	// PrivateSystem says that Setup.System has text of the caller's own, which must not outlive its conversation.
	PrivateSystem bool
	// OneOff closes the process after the run.
	OneOff bool
	// Rewriter applies the text transforms. Nil leaves all text as it is.
	Rewriter *rewrite.Rewriter
	// Emit receives the run's events, without cursors, one at a time, and never after Pool.Run returns. It must not block.
	Emit func(turn.Event)
}

// Outcome is a successful job.
type Outcome struct {
	// Result has the whole answer as its Text.
	backends.Result
	// LastMessageAt is the offset in Text of the last message.
	LastMessageAt int
	// Released is closed once the process is idle or gone. A CLI may linger after it has answered.
	Released <-chan struct{}
	// Warm says that the process had served the conversation's turn before.
	Warm bool
}
