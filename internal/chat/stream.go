package chat

import (
	"errors"
	"fmt"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

// errCallerGone stands for any error of a StreamSink.
var errCallerGone = errors.New("the caller has gone")

// stream passes one turn's events on to a sink as text that only grows. A sink cannot take text back, so the stream
// ends with a VoidedError rather than join the text of two attempts.
type stream struct {
	sink    StreamSink
	id      turn.ID
	printer turn.Printer
	// sent is the answer's text that the sink has been given.
	sent strings.Builder
	// midLine says that the reasoning so far ends with the model's own words, and needsBreak that another attempt has
	// started since.
	midLine, needsBreak bool
	// shown holds a hash of the input of each running tool call, so that its end does not show the same again.
	shown map[string]string
}

func (s *stream) take(event turn.Event) error {
	text, voided := s.printer.Print(event)
	if voided {
		return &VoidedError{Turn: s.id}
	}
	switch event.Type {
	case turn.EventAttempt:
		s.needsBreak = s.midLine
	case turn.EventThinking:
		reasoning := event.Text
		if s.needsBreak {
			reasoning = paragraph + reasoning
		}
		s.midLine, s.needsBreak = true, false
		return asCallerGone(s.sink.Reasoning(reasoning))
	case turn.EventTool:
		if event.Tool != nil {
			return s.showTool(*event.Tool)
		}
	case turn.EventDone:
		if text != "" {
			s.sink.EventsLost()
		}
	default:
	}
	if text == "" {
		return nil
	}
	s.sent.Grow(len(text)) // This doubles the room, where a write would add only a quarter and so copy more often.
	s.sent.WriteString(text)
	return asCallerGone(s.sink.Text(text))
}

func (s *stream) showTool(call turn.Tool) error {
	input := turn.Hash(call.Input)
	reasoning := describeTool(call, s.shown[call.ID] != input)
	delete(s.shown, call.ID)
	if call.Status == turn.ToolStarted && call.ID != "" {
		if s.shown == nil {
			s.shown = map[string]string{}
		}
		s.shown[call.ID] = input
	}
	if s.midLine {
		reasoning = paragraph + reasoning
	}
	s.midLine, s.needsBreak = false, false
	return asCallerGone(s.sink.Reasoning(reasoning))
}

func (s *stream) keepAlive() error { return asCallerGone(s.sink.KeepAlive()) }

func asCallerGone(err error) error {
	if err != nil {
		return fmt.Errorf("%w: %w", errCallerGone, err)
	}
	return nil
}
