package executor

import (
	"context"
	"errors"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
)

// prompt returns the message, with whatever of the conversation the session has not seen.
func (a *attempt) prompt(ctx context.Context, systemChanged bool) (backends.Prompt, error) {
	prompt := backends.Prompt{Text: a.request.Message, Images: a.request.Images}
	if a.compact {
		_, instructions := turn.ParseCommand(prompt.Text)
		return backends.Prompt{Text: instructions, Compact: true}, nil
	}
	traits := a.provider.Driver.Traits()
	budget := a.settings.Limits.PreludeChars
	if traits.TakesHistory && a.fresh == "" {
		budget = a.settings.Limits.HistoryBytes
	}
	past, err := a.unseen(ctx, budget)
	if err != nil {
		return prompt, err
	}
	unfinished, err := a.unfinished(ctx, a.memory.Unfinished)
	if err != nil {
		return prompt, err
	}
	past.Messages = slices.Concat(past.Messages, unfinished)
	// Until a turn has succeeded, the past is the history that the caller gave. With the request that brought it, that
	// goes uncut or not at all; a later message settles for a prelude if it must.
	uncut := a.memory.Turns == 0 && len(a.request.History) > 0
	if uncut || a.memory.Turns == 0 && a.fresh == "" {
		budget = math.MaxInt
	}
	a.toldAll = !uncut && !past.Empty() && budget > a.settings.Limits.PreludeChars
	if traits.TakesHistory {
		prompt.History = past.Fit(budget).History()
		return prompt, nil
	}
	preface := ""
	if !traits.TakesSystem && systemChanged && a.request.System != "" {
		preface = a.request.System + "\n\n"
	}
	for message := prompt.Text; ; {
		fitted := past.Fit(budget)
		prompt.Text = preface + fitted.Prelude(message)
		excess := len(a.provider.rewriter.Input(prompt.Text)) - traits.MaxPromptBytes
		if traits.MaxPromptBytes == 0 || excess <= 0 || fitted.Empty() || budget == 0 {
			return prompt, nil
		}
		if uncut {
			return prompt, backends.Reported(turn.ClassContextOverflow, "with its history, the prompt is %d bytes more than the %d that %s can take", excess, traits.MaxPromptBytes, a.entry.Provider)
		}
		// The budget is in characters and the excess in bytes, so this takes a few rounds.
		budget = max(min(budget, len(prompt.Text))-max(excess/4, 256), 0)
	}
}

// unseen returns the part of the conversation that the chosen session lacks, newest first within about budget.
func (a *attempt) unseen(ctx context.Context, budget int) (transcript.Past, error) {
	if a.resuming {
		return a.recall(ctx, a.memory.Turns-a.binding.Turns, budget)
	}
	if source, found := a.memory.Find(a.tellsBest); found {
		told, err := a.readTranscript(ctx, source)
		if err == nil && !told.Empty() {
			later, err := a.recall(ctx, a.memory.Turns-source.Turns, budget)
			if later.Omitted {
				told.Messages, told.Omitted = nil, true
			}
			told.Messages = slices.Concat(told.Messages, later.Messages)
			return told, err
		}
		a.log.Warn().Err(err).Msg("the transcript is unreadable, so the prelude comes from the log")
	}
	return a.recall(ctx, math.MaxInt, budget)
}

// tellsBest reports whether a session's transcript is a better source than the log: it has the CLI's own summary and
// its tool calls. A backend that takes the whole history needs that only when it stands in for the CLI.
func (a *attempt) tellsBest(binding lanes.Binding) bool {
	if a.config.Providers[binding.Provider].Backend.ReadTranscript == nil || binding.File.Size == 0 || a.reason == turn.ReasonTranscriptMissing {
		return false
	}
	plan := a.entry.Plan
	standsIn := slices.ContainsFunc(plan.Chain[:min(len(plan.Failures), len(plan.Chain))], func(ref string) bool { return strings.HasPrefix(ref, binding.Provider+"/") })
	return !a.provider.Driver.Traits().TakesHistory || standsIn || a.fresh != ""
}

// readTranscript returns what a session's file says: from the preludes bucket, or else from the file, and then puts it there.
func (a *attempt) readTranscript(ctx context.Context, binding lanes.Binding) (transcript.Past, error) {
	if past, err := a.store.Prelude(ctx, a.conversation, binding.Fence); err == nil {
		return past, nil
	}
	path, err := a.restore(ctx, binding)
	if err != nil {
		return transcript.Past{}, err
	}
	file, err := os.Open(path)
	if err != nil {
		return transcript.Past{}, err
	}
	defer file.Close()
	budget := a.settings.Limits.PreludeChars
	past, err := a.config.Providers[binding.Provider].Backend.ReadTranscript(file, budget)
	if err != nil || past.Empty() {
		return past, errors.Join(err, errors.New("it holds no whole dialogue"))
	}
	past = past.Fit(budget)
	if err := a.store.SavePrelude(ctx, a.conversation, binding.Fence, past); err != nil {
		a.log.Warn().Err(err).Msg("could not store the prelude; whoever needs it will read the session again")
	}
	return past, nil
}
