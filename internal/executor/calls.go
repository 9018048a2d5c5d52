package executor

import (
	"context"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
)

// omittedResult answers a call whose result lies further back than a prelude reaches. To say that there was none would
// invite the model to repeat the call.
const omittedResult = "(The conversation has gone on since this call. Any result is among the omitted messages.)"

// checkRequest refuses a request that does not fit its conversation, or whose demands the backend cannot meet.
func (a *attempt) checkRequest(ctx context.Context) error {
	traits := a.provider.traits()
	if a.request.ToolChoice.Forced() && !traits.Functions {
		return backends.Reported(turn.ClassUnavailable,
			"%s cannot call the caller's tools, and the request's toolChoice demands a call", a.entry.Provider)
	}
	pdfs := pdfsOf(append(slices.Clip(a.request.History), a.request.UserMessage()))
	if len(pdfs) > 0 && !traits.TakesPDF {
		return backends.Reported(turn.ClassUnavailable,
			"%s cannot read the PDF %.80q; use another model, or send its text", a.entry.Provider, pdfs[0].Name)
	}
	// The dispatcher has compared the results with any history that came with them.
	if len(a.request.ToolResults) == 0 || len(a.request.History) > 0 {
		return nil
	}
	// It could not check them against the conversation if an earlier turn was still to run.
	open, err := retry.Value(ctx, func() ([]string, error) { return a.history.past.OpenCalls(ctx, a.state) })
	if err != nil {
		return err
	}
	if err := turn.CheckResults(open, a.request.ToolResults); err != nil {
		return backends.Reported(turn.ClassInvalid, "%v", err)
	}
	return nil
}

// answerSession returns the results of the calls at which the session ends, and takes them out of the first message
// that it has not seen. The session gets them natively, whichever turn brought them.
func (a *attempt) answerSession(unseen transcript.Past, own *turn.Message) []backends.CallResult {
	if !a.session.resumes || !a.provider.traits().Functions {
		return nil
	}
	var calls []turn.ToolCall
	var omitted turn.Message
	for _, open := range a.session.binding.Open {
		calls = append(calls, turn.ToolCall{ID: open.ID, Name: open.Name})
		omitted.ToolResults = append(omitted.ToolResults, turn.ToolResult{ID: open.ID, Content: omittedResult})
	}
	first := own
	switch {
	case unseen.Omitted:
		first = &omitted
	case len(unseen.Messages) > 0:
		first = &unseen.Messages[0]
	}
	*first = transcript.Answer(calls, *first)
	return a.takeResults(calls, first)
}

// takeResults takes the results out of a message that has one for each of the calls, in their order.
func (a *attempt) takeResults(calls []turn.ToolCall, message *turn.Message) (results []backends.CallResult) {
	for index, call := range calls {
		name := a.provider.traits().FunctionNames.Fit(call.Name)
		results = append(results, backends.CallResult{ToolResult: message.ToolResults[index], Name: name})
	}
	message.ToolResults = nil
	return results
}

// nativeHistory returns the history, the results and the text of a prompt for a backend that takes messages.
func (a *attempt) nativeHistory(past []turn.Message, own turn.Message) (prompt backends.Prompt) {
	traits := a.provider.traits()
	messages := transcript.Paired(append(slices.Clip(past), own))
	last := len(messages) - 1
	if traits.Functions && last > 0 {
		prompt.Results = a.takeResults(messages[last-1].ToolCalls, &messages[last])
	}
	for index, message := range messages {
		if !traits.Functions {
			files := message.Files
			message.Files = nil
			message = turn.Message{Role: message.Role, Content: transcript.Text(message), Files: files}
		}
		message.ToolCalls = slices.Clone(message.ToolCalls)
		for at, call := range message.ToolCalls {
			message.ToolCalls[at].Name = traits.FunctionNames.Fit(call.Name)
		}
		messages[index] = message
	}
	prompt.History, prompt.Text = messages[:last], messages[last].Content
	return prompt
}
