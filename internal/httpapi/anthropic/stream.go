package anthropic

import (
	"cmp"
	"encoding/json"

	"github.com/turnpike/turnpike/internal/chat"
	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/turn"
)

// event is any event of a stream but an error.
type event struct {
	Type    string       `json:"type"`
	Message *answer      `json:"message,omitempty"`
	Index   *int         `json:"index,omitempty"`
	Block   *answerBlock `json:"content_block,omitempty"`
	Delta   *delta       `json:"delta,omitempty"`
	Usage   *usage       `json:"usage,omitempty"`
}

// delta has one of its two parts: it adds to a block, or ends the message.
type delta struct {
	*answerBlock
	*ending
}

// streamedReply is a chat.StreamSink that writes a message's events. It holds its status line back until the first
// text or keep-alive, so that an early failure can still be an HTTP error.
type streamedReply struct {
	httpio.ChatHeaders
	stream        *httpio.EventStream
	hidesThinking bool

	// opening is the message as its first event gives it, and opened says that this event has been queued.
	opening answer
	opened  bool
	// index is that of the open block, or of the next one if openType is empty.
	index    int
	openType string
}

var _ chat.StreamSink = (*streamedReply)(nil)

func (s *streamedReply) Started(started turn.Turn) {
	s.ChatHeaders.Started(started)
	s.opening = newAnswer(started)
}

func (s *streamedReply) Attempt(running turn.Turn) {
	s.NameIgnored(running)
	s.opening.Model = cmp.Or(running.Model, s.opening.Model)
}

func (s *streamedReply) EventsLost() {}

func (s *streamedReply) Text(text string) error {
	s.add(answerBlock{Type: "text", Text: new("")}, answerBlock{Type: "text_delta", Text: &text})
	return s.stream.Flush()
}

func (s *streamedReply) Reasoning(text string) error {
	if s.hidesThinking {
		return nil
	}
	s.add(answerBlock{Type: "thinking", Thinking: new(""), Signature: new("")},
		answerBlock{Type: "thinking_delta", Thinking: &text})
	return s.stream.Flush()
}

func (s *streamedReply) KeepAlive() error {
	s.queue(event{Type: "ping"})
	return s.stream.Flush()
}

func (s *streamedReply) queue(next event) {
	if !s.opened {
		s.opened = true
		s.queue(event{Type: "message_start", Message: &s.opening})
	}
	s.stream.Field("event", next.Type)
	s.stream.Data(next)
}

// add queues more for the open block, having first started empty if the open one is of another type.
func (s *streamedReply) add(empty, more answerBlock) {
	if s.openType != empty.Type {
		s.closeBlock()
		s.openType = empty.Type
		s.queue(event{Type: "content_block_start", Index: &s.index, Block: &empty})
	}
	s.queue(event{Type: "content_block_delta", Index: &s.index, Delta: &delta{answerBlock: &more}})
}

func (s *streamedReply) closeBlock() {
	if s.openType == "" {
		return
	}
	if s.openType == "thinking" {
		s.add(answerBlock{Type: "thinking"}, answerBlock{Type: "signature_delta", Signature: new(signature)})
	}
	s.queue(event{Type: "content_block_stop", Index: &s.index})
	s.index++
	s.openType = ""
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
	s.closeBlock()
	for _, call := range ended.ToolCalls {
		s.add(answerBlock{Type: "tool_use", ID: call.ID, Name: call.Name, Input: json.RawMessage("{}")},
			answerBlock{Type: "input_json_delta", PartialJSON: string(call.Arguments)})
		s.closeBlock()
	}
	s.queue(event{Type: "message_delta", Delta: &delta{ending: new(newEnding(ended))}, Usage: new(usage(ended.Usage))})
	s.queue(event{Type: "message_stop"})
	_ = s.stream.Flush() // This was the last write anyway.
}

// abort ends the stream with err. If nothing has been sent yet, it returns err instead, to become the response.
func (s *streamedReply) abort(err error) error {
	if !s.stream.Begun() {
		return err
	}
	_, body := ErrorShape(httpio.AsProblem(err))
	s.stream.Field("event", "error")
	s.stream.Data(body)
	_ = s.stream.Flush() // This was the last write anyway.
	return nil
}
