package executor

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/pool"
	"github.com/turnpike/turnpike/internal/schema"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// The open calls are part of the conversation's state, which every dispatcher reads, so these keep them small.
const (
	maxCalls       = 128
	maxCallIDBytes = 256
)

// refusedAnswer is the failure of an attempt that ran to its end, but whose answer is not what the request demands.
type refusedAnswer struct{ error }

func (e refusedAnswer) Unwrap() error { return e.error }

// holdsText reports whether the request demands a form of answer. Its text is then kept from the watchers until it has
// been judged, since many of them cannot take text back.
func (a *attempt) holdsText() bool {
	return !a.compact && (len(a.request.Schema) > 0 || a.request.ToolChoice.Forced())
}

// obtainAnswer asks the run's process. If the answer is not of the form that the request demands, it asks once more.
func (a *attempt) obtainAnswer(run *pool.Run) (backends.Result, lanes.Answer, error) {
	for askedAgain := false; ; askedAgain = true {
		result, err := a.ask(run)
		if errors.Is(err, pool.ErrUnfit) {
			result, err = a.ask(run)
		}
		if err != nil {
			return result, lanes.Answer{}, err
		}
		answer := lanes.Answer{
			Text: result.Text, LastMessageAt: run.LastMessageAt(), Usage: result.Usage, Calls: result.Calls,
			StopReason: result.Stop, StopText: result.StopText, Ignored: a.ignored,
		}
		answer, fault := a.judge(answer)
		if fault == nil {
			a.releaseText(answer)
			return result, answer, nil
		}
		if askedAgain || !a.holdsText() || result.Stop != "" || errors.Is(fault, schema.ErrTooCostly) {
			return result, answer, a.refuse(result, fault)
		}
		demand := a.demands(backends.Traits{}, "Answer again.")
		run.Again(fmt.Sprintf("That answer cannot be used: %v.\n%s", fault, demand))
	}
}

func (a *attempt) refuse(result backends.Result, fault error) error {
	cause := ""
	switch result.Stop {
	case turn.StopLength:
		cause = ", which was cut off at maxTokens,"
	case turn.StopSequence:
		cause = ", which was cut off at a stop text,"
	default:
	}
	return refusedAnswer{backends.Reported(turn.ClassFormat,
		"the answer of %s%s cannot be used: %v", a.entry.Provider, cause, fault)}
}

// judge returns an answer as the caller gets it, or else what is wrong with it.
func (a *attempt) judge(answer lanes.Answer) (_ lanes.Answer, fault error) {
	switch {
	case a.compact:
	case len(answer.Calls) > 0:
		answer.StopReason, answer.StopText = turn.StopToolCalls, ""
		answer.Calls, fault = a.judgeCalls(answer.Calls)
	case a.request.ToolChoice.Forced():
		fault = errors.New("it calls no tool")
	case len(a.request.Schema) > 0:
		// What the model said before its last message, as while it used its tools, is no part of the value.
		answer.Text, answer.LastMessageAt = withoutFence(answer.Text[answer.LastMessageAt:]), 0
		fault = schema.Validate(a.request.Schema, answer.Text)
	}
	return answer, fault
}

// judgeCalls returns the calls under the caller's own names.
func (a *attempt) judgeCalls(calls []turn.ToolCall) ([]turn.ToolCall, error) {
	if len(calls) > maxCalls {
		return nil, fmt.Errorf("it has %d tool calls, and the limit is %d", len(calls), maxCalls)
	}
	choice, names := a.request.ToolChoice, a.provider.traits().FunctionNames
	offered := map[string]turn.Function{}
	for _, function := range a.request.Tools {
		if choice.Mode != turn.ChoiceNone && (choice.Name == "" || choice.Name == function.Name) {
			offered[names.Fit(function.Name)] = function
		}
	}
	calls = slices.Clone(calls)
	seen, validator := map[string]bool{}, schema.NewValidator()
	for index, call := range calls {
		function, isOffered := offered[call.Name]
		switch {
		case !isOffered:
			return nil, fmt.Errorf("it calls %.80q, which may not be called now", call.Name)
		case call.ID == "" || len(call.ID) > maxCallIDBytes || seen[call.ID]:
			return nil, fmt.Errorf("its call of %s has no id of its own", call.Name)
		}
		if err := call.CheckArguments(); err != nil {
			return nil, errors.New(turn.AsRefusal(err).Message)
		}
		// Frameworks force a call to get a typed object. Any other caller can answer a bad call with an error.
		if choice.Forced() && len(function.Parameters) > 0 {
			if err := validator.Validate(function.Parameters, string(call.Arguments)); err != nil {
				return nil, fmt.Errorf("the arguments of its call of %s are wrong: %w", call.Name, err)
			}
		}
		seen[call.ID] = true
		calls[index].Name = function.Name
	}
	return calls, nil
}

// withoutFence returns text without the Markdown fence that models like to put around JSON.
func withoutFence(text string) string {
	text = strings.TrimSpace(text)
	opening, rest, _ := strings.Cut(text, "\n")
	inside, closed := strings.CutSuffix(rest, "```")
	if closed && slices.Contains([]string{"```", "```json"}, strings.ToLower(strings.TrimSpace(opening))) {
		return strings.TrimSpace(inside)
	}
	return text
}

// demands puts ahead of a text, in words, the demands on the answer that a driver with these traits cannot make.
func (a *attempt) demands(traits backends.Traits, text string) string {
	choice := a.request.ToolChoice
	switch {
	case choice.Forced() && !traits.ForcesCalls:
		if choice.Name != "" {
			choice.Name = a.provider.traits().FunctionNames.Fit(choice.Name)
		}
		return backends.AskForCall(choice, text)
	case len(a.request.Schema) > 0 && !choice.Forced() && !traits.TakesSchema:
		return backends.AskForJSON(a.request.Schema, text)
	default:
		return text
	}
}

// releaseText gives the watchers the text that was held back.
func (a *attempt) releaseText(answer lanes.Answer) {
	if !a.holdsText() {
		return
	}
	earlier := strings.TrimSuffix(answer.Text[:answer.LastMessageAt], turn.MessageBreak)
	for _, message := range []string{earlier, answer.Text[answer.LastMessageAt:]} {
		if message != "" {
			a.claim.Emit(turn.Event{Type: turn.EventMessage})
			a.claim.Emit(turn.Event{Type: turn.EventDelta, Text: message})
		}
	}
}
