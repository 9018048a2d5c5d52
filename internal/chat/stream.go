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
	// reasoned says that the sink has been given reasoning, and needsBreak that another attempt has started since.
	reasoned, needsBreak bool
}

func (s *stream) take(event turn.Event) error {
	text, voided := s.printer.Print(event)
	if voided {
		return &VoidedError{Turn: s.id}
	}
	switch event.Type {
	case turn.EventAttempt:
		s.nameModel(event.Model)
		s.needsBreak = s.reasoned
	case turn.EventDone:
		s.nameModel(event.Turn.Model)
	case turn.EventThinking:
		reasoning := event.Text
		if s.needsBreak {
			reasoning = paragraph + reasoning
		}
		s.reasoned = true
		s.needsBreak = false
		return asCallerGone(s.sink.Reasoning(reasoning))
	default:
	}
	if text == "" {
		return nil
	}
	s.sent.WriteString(text)
	return asCallerGone(s.sink.Text(text))
}

func (s *stream) nameModel(name string) {
	if name != "" {
		s.sink.Model(name)
	}
}

func (s *stream) keepAlive() error { return asCallerGone(s.sink.KeepAlive()) }

func asCallerGone(err error) error {
	if err != nil {
		return fmt.Errorf("%w: %w", errCallerGone, err)
	}
	return nil
}
