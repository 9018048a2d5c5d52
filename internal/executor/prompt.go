package executor

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
)

// prompt returns the message, with whatever of the conversation the session has not seen.
func (a *attempt) prompt(ctx context.Context) (backends.Prompt, error) {
	if a.compact {
		_, instructions := turn.ParseCommand(a.request.Message)
		return backends.Prompt{Text: instructions, Compact: true}, nil
	}
	limits := a.executor.settings.Limits
	a.ignored = a.provider.traits().Ignored(a.job.Setup.Model, a.request)
	takesHistory := a.provider.traits().TakesHistory
	cut := a.readCutTurns(ctx)
	budget := limits.PreludeChars + cut.chars
	if takesHistory && !a.session.forced || a.request.WholeHistory {
		budget = limits.HistoryBytes
	}
	past, err := a.unseenPast(ctx, budget)
	if err != nil {
		return backends.Prompt{}, err
	}
	if a.request.WholeHistory && past.Omitted && past.Cost() > budget {
		return backends.Prompt{}, backends.Reported(turn.ClassContextOverflow,
			"the request has wholeHistory, and its conversation is longer than %d (TURNPIKE_MAX_HISTORY_BYTES)", budget)
	}
	past.Messages = slices.Concat(past.Messages, a.history.unfinishedTurns(ctx, a.state.Unfinished))
	if ctx.Err() != nil {
		return backends.Prompt{}, context.Cause(ctx)
	}

	// Until a turn has succeeded, the past is the history that the caller gave. The request that brought that history
	// fails rather than lose any of it. A later message tries all of it too, but takes a prelude if that overflows.
	noSuccessYet := a.state.Turns == 0
	mustBeWhole := noSuccessYet && len(a.request.History) > 0 || a.request.WholeHistory
	allWereCut := cut.count > 0 && cut.count == a.state.Turns
	if mustBeWhole || noSuccessYet && !a.session.forced || allWereCut {
		budget = math.MaxInt
	}
	past.Messages = a.keepNewestPDFs(past.Messages)
	pastPDFs := pdfsOf(past.Messages)
	a.exceedsPrelude = !mustBeWhole && !past.Empty() && (budget > limits.PreludeChars || len(pastPDFs) > 0)

	own := ownMessage(a.request)
	files := own.Files
	own.Files = nil
	own.Content = a.demands(a.provider.traits(), own.Content)
	if len(cut.images) > 0 {
		own.Content = fmt.Sprintf("(Images from earlier messages come first: %d.)\n%s",
			len(cut.images), own.Content)
	}

	var prompt backends.Prompt
	if takesHistory {
		prompt = a.nativeHistory(past.Fit(budget).History(), own)
		if len(pdfsOf(prompt.History)) < len(pastPDFs) {
			a.ignoreFiles()
		}
	} else {
		prompt.Results = a.answerSession(past, &own)
		prompt.Text, err = a.textWithPrelude(past, transcript.Text(own), budget, mustBeWhole)
		prompt.Files = pastPDFs
	}
	prompt.Images, prompt.Files = slices.Concat(cut.images, a.request.Images), append(prompt.Files, files...)
	return prompt, err
}

// textWithPrelude puts the past in front of the message, and shortens it until the backend can take the whole text.
func (a *attempt) textWithPrelude(past transcript.Past, message string, budget int, mustBeWhole bool) (string, error) {
	traits := a.provider.traits()
	preface := ""
	if !traits.TakesSystem && a.request.System != "" && a.systemChanged() {
		preface = a.request.System + "\n\n"
	}
	for {
		fitted := past.Fit(budget)
		text := preface + fitted.Prelude(message)
		if traits.MaxPromptBytes == 0 || fitted.Empty() || budget == 0 {
			return text, nil
		}
		excess := len(a.provider.rewriter.Input(text)) - traits.MaxPromptBytes
		if excess <= 0 {
			return text, nil
		}
		if mustBeWhole {
			return "", backends.Reported(turn.ClassContextOverflow,
				"with its history, the prompt is %d bytes more than the %d that %s can take",
				excess, traits.MaxPromptBytes, a.entry.Provider)
		}
		// The budget is in characters and the excess in bytes, so this takes a few rounds.
		budget = max(min(budget, len(text))-max(excess/utf8.UTFMax, 256), 0)
	}
}

// unseenPast returns the part of the conversation that the chosen session lacks. It stops reading back once it has
// about budget characters, except for PDFs.
func (a *attempt) unseenPast(ctx context.Context, budget int) (transcript.Past, error) {
	if source, ok := a.state.Find(a.prefersTranscript); ok && !a.session.resumes {
		past, err := a.readTranscript(ctx, source)
		if err == nil && !past.Empty() {
			later, err := a.history.since(ctx, a.state, source, budget)
			if err != nil {
				return later, err
			}
			if later.Omitted {
				past.Messages = nil
				past.Omitted = true
			}
			past.Messages = slices.Concat(past.Messages, later.Messages)
			return a.withOlderPDFs(ctx, past)
		}
		a.log.Warn().Err(err).Msg("the transcript is unreadable, so the prelude comes from the log")
	}
	past, err := a.unseenInLog(ctx, budget)
	if err == nil && past.Omitted && budget < a.executor.settings.Limits.HistoryBytes {
		return a.withOlderPDFs(ctx, past)
	}
	return past, err
}

func (a *attempt) unseenInLog(ctx context.Context, budget int) (transcript.Past, error) {
	if a.session.resumes {
		return a.history.since(ctx, a.state, a.session.binding, budget)
	}
	return a.history.whole(ctx, a.state, a.request.History, budget)
}

// prefersTranscript reports whether a prelude should come from a session's file rather than from the log. The file has
// the CLI's own summary and its tool calls. A backend that takes the whole history gets that from the log, unless it
// is the fallback for that session's CLI in this turn, or has found the whole history too long.
func (a *attempt) prefersTranscript(binding lanes.Binding) bool {
	readable := a.snapshot.transcriptReader(binding.Provider) != nil && binding.File.Size > 0
	if !readable || a.request.WholeHistory || a.session.reason == turn.ReasonTranscriptMissing {
		return false
	}
	plan := a.entry.Plan
	failedModels := plan.Chain[:min(len(plan.Failures), len(plan.Chain))]
	isFallbackForIt := slices.ContainsFunc(failedModels, func(model string) bool {
		return strings.HasPrefix(model, binding.Provider+"/")
	})
	return !a.provider.traits().TakesHistory || isFallbackForIt || a.session.forced
}

// transcriptReader returns nil for a provider whose session files cannot be read.
func (s *snapshot) transcriptReader(provider string) transcript.Reader {
	return s.config.Providers[provider].Backend.ReadTranscript
}

// readTranscript returns the dialogue in a session's file, cut to the size of a prelude. It keeps that in the preludes
// bucket, so that the file is read only once.
func (a *attempt) readTranscript(ctx context.Context, binding lanes.Binding) (transcript.Past, error) {
	store, conversation := a.executor.store, a.entry.Turn.ID.Conversation()
	if past, err := store.Prelude(ctx, conversation, binding.Fence); err == nil {
		return past, nil
	}
	path, err := a.copies.restore(ctx, binding)
	if err != nil {
		return transcript.Past{}, err
	}
	file, err := os.Open(path)
	if err != nil {
		return transcript.Past{}, err
	}
	defer file.Close()
	budget := a.executor.settings.Limits.PreludeChars
	past, err := a.snapshot.transcriptReader(binding.Provider)(file, budget)
	if err != nil || past.Empty() {
		return past, errors.Join(err, errors.New("it holds no whole dialogue"))
	}
	past = past.Fit(budget)
	if a.isInherited(binding.Last) {
		return past, nil // A stored prelude is tied to its session's entry in the log, and a copy has none.
	}
	if err := store.SavePrelude(ctx, conversation, binding.Fence, past); err != nil {
		a.log.Warn().Err(err).Msg("could not store the prelude; whoever needs it will read the session again")
	}
	return past, nil
}

// sharePrelude stores the prelude of a failed attempt's session, if another candidate follows. That one may run on
// another host, and this host has the file.
func (a *attempt) sharePrelude(ctx context.Context) {
	if a.session.resumes && !a.entry.Final && ctx.Err() == nil && a.provider.resolved.Backend.ReadTranscript != nil {
		// If this fails, the other host restores the session or uses the log.
		_, _ = a.readTranscript(ctx, a.session.binding)
	}
}
