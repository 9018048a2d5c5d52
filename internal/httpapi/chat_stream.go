package httpapi

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/turnpike/turnpike/internal/watch"
	"github.com/turnpike/turnpike/turn"
)

// streamedReply holds its status line back until the first text or keep-alive, so that an early failure gets a real one.
type streamedReply struct {
	stream       eventStream
	includeUsage bool

	id      turn.ID
	chunk   completion // what every chunk repeats
	printer turn.Printer
	sent    strings.Builder
	// reasoned says that reasoning went out, and parted that what follows belongs to another attempt.
	reasoned, parted bool
}

func (s *streamedReply) relay(ctx context.Context, started turn.Turn, watcher *watch.Watcher) (turn.Turn, string, error) {
	s.id = started.ID
	if !s.stream.begun {
		s.chunk = newCompletion("chat.completion.chunk", started)
	}
	// An SSE comment would be the usual keep-alive, but several clients fail on one.
	ended, err := follow(ctx, watcher, s.take, func() error { return s.send(delta{}) })
	return ended, s.sent.String(), err
}

func (s *streamedReply) take(event turn.Event) error {
	text, voided := s.printer.Print(event)
	if voided {
		withdrawn := newProblem(http.StatusBadGateway, "attempt_changed", fmt.Sprintf(
			"the text so far is void, because turn %s started its answer again; regenerate, or read the new answer at /v1/turns/%[1]s", s.id))
		withdrawn.Turn = s.id
		return withdrawn
	}
	switch event.Type {
	case turn.EventAttempt:
		s.chunk.Model, s.parted = cmp.Or(event.Model, s.chunk.Model), s.reasoned
	case turn.EventDone:
		s.chunk.Model = cmp.Or(event.Turn.Model, s.chunk.Model)
	case turn.EventThinking:
		reasoning := event.Text
		if s.parted {
			reasoning = paragraph + reasoning
		}
		s.reasoned, s.parted = true, false
		return s.send(delta{Reasoning: reasoning})
	default:
	}
	if text == "" {
		return nil
	}
	s.sent.WriteString(text)
	return s.send(delta{Content: text})
}

func (s *streamedReply) send(next delta) error {
	s.queue(next, nil)
	return s.stream.flush()
}

func (s *streamedReply) queue(next delta, finishReason *string) {
	if !s.stream.begun {
		next.Role = turn.Assistant
	}
	chunk := s.chunk
	chunk.Choices = []choice{{Delta: &next, FinishReason: finishReason}}
	s.stream.data(chunk)
}

func (s *streamedReply) finish(ended turn.Turn) error {
	s.queue(delta{}, new(finishStop))
	if s.includeUsage {
		s.chunk.Choices, s.chunk.Usage = []choice{}, newUsage(ended.Usage)
		s.stream.data(s.chunk)
	}
	s.end()
	return nil
}

func (s *streamedReply) abort(err error) error {
	if !s.stream.begun {
		return err
	}
	s.stream.data(problemBody{asProblem(err)})
	s.end()
	return nil
}

func (s *streamedReply) end() {
	s.stream.pending.WriteString("data: [DONE]\n\n")
	_ = s.stream.flush() // This was the last write anyway.
}
