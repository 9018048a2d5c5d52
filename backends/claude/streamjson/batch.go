package streamjson

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// Call is a tool call of the model's latest message. The calls of one message are its batch.
type Call struct {
	turn.ToolCall
	// IsFunction says that the tool is one of Parser.Functions.
	IsFunction bool
	// Answered says that Claude has a result for the call.
	Answered bool
	// Delivered says that Claude has asked the driver for the result.
	Delivered bool
}

// batch follows the calls of the model's latest message. It is kept only if there are functions.
type batch struct {
	calls []Call
	// streaming says that more calls may come, and damaged that the message's stream was dropped.
	streaming, damaged bool
	// arguments holds the pieces of the block that is being streamed. Unlike the block's whole line, they have not been
	// through JavaScript, which rounds large numbers and reorders keys.
	arguments []byte
}

// Batch returns the calls of the model's latest message, and whether that message is over.
func (p *Parser) Batch() (calls []Call, whole bool) { return p.batch.calls, !p.batch.streaming }

// BatchIsRegular reports whether the latest message ended in the usual way for one with calls. After any other, Claude
// may ask the model again and not wait for the results.
func (p *Parser) BatchIsRegular() bool {
	return !p.batch.damaged && backends.EndsAtTool(p.text.stopReason)
}

// Deliver notes that Claude has asked for the result of a call. It returns false if the call is not in the batch, as a
// sub-agent's is not. Arguments, unless nil, replace the model's.
func (p *Parser) Deliver(id string, arguments json.RawMessage) bool {
	call := p.batch.find(id)
	if call == nil {
		return false
	}
	call.Delivered = true
	if arguments != nil {
		call.Arguments = arguments
	}
	return true
}

func (b *batch) find(id string) *Call {
	at := slices.IndexFunc(b.calls, func(call Call) bool { return call.ID == id })
	if at < 0 {
		return nil
	}
	return &b.calls[at]
}

// trackBatch takes a line of the turn's own dialogue.
func (p *Parser) trackBatch(line *outputLine) {
	b := &p.batch
	switch line.Event.Type {
	case "message_start":
		b.streaming = true
	case "content_block_start":
		b.arguments = nil
	case "message_stop":
		b.streaming, b.damaged = false, line.Abandoned != nil
	}
	for _, block := range line.Message.Content {
		if block.Type == "tool_use" {
			call := turn.ToolCall{ID: block.ID, Name: block.Name, Arguments: b.takeArguments(block.Input)}
			b.calls = append(b.calls, Call{ToolCall: call, IsFunction: slices.Contains(p.Functions, block.Name)})
		}
		if call := b.find(block.ToolUseID); call != nil && block.Type == "tool_result" {
			call.Answered = true
		}
	}
}

// takeArguments returns the streamed arguments, or those of the whole line if they did not come as an object.
func (b *batch) takeArguments(whole json.RawMessage) json.RawMessage {
	var compact bytes.Buffer
	err := json.Compact(&compact, b.arguments)
	b.arguments = nil
	if err != nil || compact.Bytes()[0] != '{' {
		return whole
	}
	return compact.Bytes()
}

// Pause ends a run in the middle of Claude's turn, and returns what the run has used.
func (p *Parser) Pause(stream *backends.Stream) (backends.Result, error) {
	p.endOpenTools(stream)
	if !p.mayHaveMissedCall {
		stream.AllToolsReported()
	}
	if p.text.refused {
		return backends.Result{}, backends.CheckEnding("refusal")
	}
	return backends.Result{Usage: p.usage.soFar(), SessionID: p.sessionID}, nil
}

// Continue starts the run that follows a Pause.
func (p *Parser) Continue() {
	p.usage = runningUsage{earlierRuns: p.usage.earlierRuns.Plus(p.usage.soFar())}
	p.text = textTracker{}
	p.entries, p.lastReply, p.dialogue, p.compacted = nil, "", nil, false
	for index := range p.batch.calls {
		p.batch.calls[index].Answered = true
	}
}
