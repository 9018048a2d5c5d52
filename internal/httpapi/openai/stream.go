package openai

import (
	"cmp"

	"github.com/turnpike/turnpike/internal/chat"
	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/turn"
)

// streamedReply is a chat.StreamSink that writes completion chunks. It holds its status line back until the first text
// or keep-alive, so that an early failure can still be an HTTP error.
type streamedReply struct {
	httpio.ChatHeaders
	stream       *httpio.EventStream
	includeUsage bool
	// common holds the fields that every chunk repeats.
	common completion
}

var _ chat.StreamSink = (*streamedReply)(nil)

func (s *streamedReply) Started(started turn.Turn) {
	s.ChatHeaders.Started(started)
	// A stream keeps the id that it began with, even if another turn takes over.
	if !s.stream.Begun() {
		s.common = newCompletion("chat.completion.chunk", started)
	}
}

func (s *streamedReply) Attempt(running turn.Turn) {
	s.NameIgnored(running)
	s.common.Model = cmp.Or(running.Model, s.common.Model)
}

func (s *streamedReply) EventsLost() {}

func (s *streamedReply) Text(text string) error { return s.send(delta{Content: text}) }

func (s *streamedReply) Reasoning(text string) error { return s.send(delta{Reasoning: text}) }

// KeepAlive sends an empty chunk. An SSE comment would be usual, but several clients fail on one.
func (s *streamedReply) KeepAlive() error { return s.send(delta{}) }

func (s *streamedReply) send(next delta) error {
	s.queue(next, nil)
	return s.stream.Flush()
}

func (s *streamedReply) queue(next delta, reason *string) {
	if !s.stream.Begun() {
		next.Role = turn.Assistant
	}
	chunk := s.common
	chunk.Choices = []choice{{Delta: &next, FinishReason: reason}}
	s.stream.Data(chunk)
}

// End implements httpio.ChatStream.
func (s *streamedReply) End(ended turn.Turn, err error) error {
	if err != nil {
		return s.abort(err)
	}
	s.finish(ended)
	return nil
}

// finish ends the stream of a turn that succeeded.
func (s *streamedReply) finish(ended turn.Turn) {
	for index, call := range newToolCalls(ended.ToolCalls) {
		call.Index = &index
		if s.send(delta{ToolCalls: []toolCall{call}}) != nil {
			return
		}
	}
	s.queue(delta{}, finishReason(ended))
	if s.includeUsage {
		chunk := s.common
		chunk.Choices = []choice{}
		chunk.Usage = newUsage(ended.Usage)
		s.stream.Data(chunk)
	}
	s.sendDone()
}

// abort ends the stream with err. If nothing has been sent yet, it returns err instead, to become the response.
func (s *streamedReply) abort(err error) error {
	if !s.stream.Begun() {
		return err
	}
	s.stream.Data(httpio.ProblemBody{Error: httpio.AsProblem(err)})
	s.sendDone()
	return nil
}

func (s *streamedReply) sendDone() {
	s.stream.RawData("[DONE]")
	_ = s.stream.Flush() // This was the last write anyway.
}
