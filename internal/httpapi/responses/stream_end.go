package responses

import (
	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/turn"
)

// End implements httpio.ChatStream.
func (s *streamedReply) End(ended turn.Turn, err error) error {
	if err != nil && !s.events.stream.Begun() {
		return err
	}
	s.open()
	switch {
	case err == nil:
		s.closeReasoning()
		s.endMessage(ended)
		s.sendCalls(ended)
		last, _ := s.describer.describe(ended) // The answer matters more than the settings that it repeats.
		last.Output = s.output
		s.queueEnding(event{Type: "response." + last.Status, Response: &last})
	case ended.State == turn.Failed || ended.State == turn.Cancelled:
		s.closeReasoning()
		last, _ := s.describer.describe(ended)
		s.queueEnding(newErrorEvent(err), event{Type: "response.failed", Response: &last})
	default:
		s.events.queueAside(newErrorEvent(err)) // The turn goes on, and a later stream may get further.
	}
	_ = s.events.flush() // This was the last write anyway.
	return nil
}

// queueEnding makes sure of an ending, even if lost events have left the numbers short of the caller's.
func (s *streamedReply) queueEnding(ending ...event) {
	if last := s.events.next + len(ending) - 1; last < s.events.after {
		s.events.skipLost()
	}
	for _, next := range ending {
		s.events.queue(next)
	}
}

func newErrorEvent(err error) event {
	problem := httpio.AsProblem(err)
	return event{Type: "error", Code: problem.Code, Message: problem.Message, Error: problem}
}

// endMessage sends each event by itself, since each repeats the whole text. A failure stops the later writes.
func (s *streamedReply) endMessage(ended turn.Turn) {
	if !hasMessage(ended) {
		return
	}
	s.openMessage()
	whole := outputText(ended.Text)
	s.queueForMessage(event{Type: "response.output_text.done", Text: &whole.Text, Logprobs: []struct{}{}})
	_ = s.events.flush()
	s.queueForMessage(event{Type: "response.content_part.done", Part: &whole})
	_ = s.events.flush()
	s.endItem(s.message, messageItem(ended.ID, statusOf(ended), whole))
	_ = s.events.flush()
}

func (s *streamedReply) sendCalls(ended turn.Turn) {
	for _, whole := range callItems(ended) {
		empty := whole
		empty.Status, empty.Arguments = inProgress, new("")
		index := s.addItem(empty)
		s.events.queue(event{
			Type: "response.function_call_arguments.delta", OutputIndex: index, ItemID: whole.ID,
			Delta: whole.Arguments,
		})
		s.events.queue(event{
			Type: "response.function_call_arguments.done", OutputIndex: index, ItemID: whole.ID,
			Name: whole.Name, Arguments: whole.Arguments,
		})
		s.endItem(index, whole)
		_ = s.events.flush() // A failure stops the later writes.
	}
}
