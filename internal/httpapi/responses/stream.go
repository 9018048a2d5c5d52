package responses

import (
	"context"
	"strings"

	"github.com/turnpike/turnpike/internal/budget"
	"github.com/turnpike/turnpike/internal/chat"
	"github.com/turnpike/turnpike/internal/clip"
	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/turn"
)

// keptReasoningBytes bounds the reasoning that is kept for the events which repeat it. Its deltas are not cut.
const keptReasoningBytes = 256 << 10

// streamedReply is a chat.StreamSink that writes a response's events. Unless it opens at once, it holds its status
// line back until the first text or keep-alive, so that an early failure can still be an HTTP error.
//
// All the text is one message, which stays open while later reasoning comes and goes. That way the message has the
// same id and text as in the stored response.
type streamedReply struct {
	httpio.ChatHeaders
	ctx         context.Context
	describer   describer
	events      sequence
	opensAtOnce bool

	turn   turn.Turn
	opened bool
	// earlierAttempts counts those before the present one.
	earlierAttempts int
	output          []item
	// message and reasoning are the indexes of the open items, or nil.
	message, reasoning *int
	// thought is the open reasoning's text, and keptBytes the size of all reasoning that is kept.
	thought   strings.Builder
	keptBytes int
}

var _ chat.StreamSink = (*streamedReply)(nil)

func newStreamedReply(x *httpio.Exchange, headers httpio.ChatHeaders, describer describer, after int) *streamedReply {
	events := sequence{stream: httpio.NewEventStream(x), after: after}
	return &streamedReply{ChatHeaders: headers, ctx: x.Request.Context(), describer: describer, events: events}
}

func (s *streamedReply) Started(started turn.Turn) {
	s.ChatHeaders.Started(started)
	s.turn = turn.Turn{ID: started.ID, Model: started.Model, CreatedAt: started.CreatedAt}
	if s.opensAtOnce {
		s.open()
		_ = s.events.flush() // The next write reports it.
	}
}

func (s *streamedReply) Attempt(running turn.Turn) {
	s.NameIgnored(running)
	s.turn.Model = running.Model
	ran := 0
	for _, attempt := range running.Attempts {
		if attempt.Worker != "" {
			ran++
		}
	}
	s.earlierAttempts = max(ran-1, 0)
	if s.opened {
		s.closeReasoning()
		s.events.startAttempt(s.earlierAttempts)
	}
}

func (s *streamedReply) EventsLost() {
	s.open()
	s.events.skipLost()
}

func (s *streamedReply) KeepAlive() error {
	s.open()
	s.events.queueAside(event{Type: "keepalive"})
	return s.events.flush()
}

func (s *streamedReply) Text(text string) error {
	s.openMessage()
	s.queueForMessage(event{Type: "response.output_text.delta", Delta: &text, Logprobs: []struct{}{}})
	return s.events.flush()
}

func (s *streamedReply) Reasoning(text string) error {
	if s.open(); s.reasoning == nil {
		s.reasoning = s.addItem(reasoningItem(s.turn.ID, len(s.output)))
		s.queueForReasoning(event{Type: "response.reasoning_summary_part.added", Part: new(summaryText(""))})
	}
	if room := keptReasoningBytes - s.keptBytes; room > 0 {
		s.thought.WriteString(clip.Text(text, room))
		if s.keptBytes += len(text); s.keptBytes > budget.FreeBytes {
			if err := budget.CoverReply(s.ctx, keptReasoningBytes); err != nil {
				return err
			}
		}
	}
	s.queueForReasoning(event{Type: "response.reasoning_summary_text.delta", Delta: &text})
	return s.events.flush()
}

// open queues the events with which every stream starts, unless it has done so.
func (s *streamedReply) open() {
	if s.opened {
		return
	}
	s.opened = true
	opening, _ := s.describer.describe(s.turn) // The answer matters more than the settings that it repeats.
	if !opening.Background {
		opening.Status = inProgress
	}
	s.events.queue(event{Type: "response.created", Response: &opening})
	opening.Status = inProgress
	s.events.queue(event{Type: "response.in_progress", Response: &opening})
	s.events.startAttempt(s.earlierAttempts)
}

func (s *streamedReply) addItem(empty item) *int {
	index := len(s.output)
	s.output = append(s.output, empty)
	s.events.queue(event{Type: "response.output_item.added", OutputIndex: &index, Item: &empty})
	return &index
}

func (s *streamedReply) endItem(index *int, whole item) {
	s.output[*index] = whole
	s.events.queue(event{Type: "response.output_item.done", OutputIndex: index, Item: &whole})
}

func (s *streamedReply) queueForMessage(next event) {
	next.OutputIndex, next.ItemID, next.ContentIndex = s.message, s.output[*s.message].ID, new(0)
	s.events.queue(next)
}

func (s *streamedReply) queueForReasoning(next event) {
	next.OutputIndex, next.ItemID, next.SummaryIndex = s.reasoning, s.output[*s.reasoning].ID, new(0)
	s.events.queue(next)
}

func (s *streamedReply) openMessage() {
	s.open()
	if s.closeReasoning(); s.message == nil {
		s.message = s.addItem(messageItem(s.turn.ID, inProgress))
		s.queueForMessage(event{Type: "response.content_part.added", Part: new(outputText(""))})
	}
}

func (s *streamedReply) closeReasoning() {
	if s.reasoning == nil {
		return
	}
	whole := summaryText(s.thought.String())
	s.queueForReasoning(event{Type: "response.reasoning_summary_text.done", Text: &whole.Text})
	s.queueForReasoning(event{Type: "response.reasoning_summary_part.done", Part: &whole})
	s.endItem(s.reasoning, reasoningItem(s.turn.ID, *s.reasoning, whole))
	s.reasoning = nil
	s.thought.Reset()
}
