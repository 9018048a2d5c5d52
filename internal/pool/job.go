package pool

import (
	"context"
	"slices"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/registry"
	"github.com/turnpike/turnpike/internal/rewrite"
	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
)

// Job describes one prompt for a provider, and the process that may answer it.
type Job struct {
	Provider registry.Provider
	// Conversation and Provider select the warm process; a conversation has at most one for each provider.
	Conversation turn.ConversationID
	// Identity is the login that the session belongs to. A process that was started under another is replaced.
	Identity string
	Setup    backends.Setup
	Prompt   backends.Prompt

	// Revision names the committed state of the session to continue, and is 0 for a new session.
	// A warm process is used only if it is at exactly this revision.
	Revision uint64
	// NextRevision is the revision that the session has if this run succeeds.
	NextRevision uint64

	// Timeout bounds the whole run, from Pool.Begin on, but for the time spent in Permit. 0 means no bound.
	Timeout time.Duration
	// Idle is how long the process is kept after the run. 0 means Options.Idle.
	Idle time.Duration
	// PrivateSystem says that Setup.System has text of the caller's own, which a spare process must not be given.
	PrivateSystem bool
	// OneOff closes the process after the run.
	OneOff bool
	// Rewriter applies the text transforms. Nil leaves all text as it is.
	Rewriter *rewrite.Rewriter
	// Emit receives the run's events, without cursors, one at a time, and never after the run has ended.
	// It must not block.
	Emit func(turn.Event)
	// Permit decides the calls that Setup.Ask covers. Their Input has its secrets hidden. Nil denies them all.
	Permit func(context.Context, backends.Action) backends.Decision
	// Secrets, if set, returns what to hide in messages and tool calls, besides the secrets that the process is given.
	Secrets func() []string
}

func (job *Job) rewriteInput() {
	job.Setup.System = job.Rewriter.Input(job.Setup.System)
	job.Prompt.Text = job.Rewriter.Input(job.Prompt.Text)
	job.Prompt.History = slices.Clone(job.Prompt.History)
	for i, message := range job.Prompt.History {
		message.Content = job.Rewriter.Input(message.Content)
		message.ToolResults = slices.Clone(message.ToolResults)
		for j, result := range message.ToolResults {
			message.ToolResults[j].Content = job.Rewriter.Input(result.Content)
		}
		job.Prompt.History[i] = message
	}
	job.Prompt.Results = slices.Clone(job.Prompt.Results)
	for i, result := range job.Prompt.Results {
		job.Prompt.Results[i].Content = job.Rewriter.Input(result.Content)
	}
}

// inputTexts returns all text that the job gives the model.
func (job *Job) inputTexts() []string {
	texts := []string{job.Setup.System, string(job.Setup.Schema), job.Prompt.Text}
	for _, message := range job.Prompt.History {
		texts = append(texts, transcript.Text(message))
	}
	for _, result := range job.Prompt.Results {
		texts = append(texts, result.Content)
	}
	for _, file := range job.Prompt.Files {
		texts = append(texts, file.Name)
	}
	for _, function := range job.Setup.Functions {
		texts = append(texts, function.Name, function.Description, string(function.Parameters))
	}
	return texts
}

func (job *Job) key() processKey {
	return processKey{conversation: job.Conversation, provider: job.Provider.Backend.ID}
}
