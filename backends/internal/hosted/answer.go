package hosted

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// Answer is what a response held besides its text, before it is judged.
type Answer struct {
	Usage turn.Usage
	// Ending is the vendor's reason for ending the message, and StopText the stop text that it says it met.
	Ending, StopText string
	Calls            []*Draft
}

// End records a reason for ending, unless it is empty. Once a reason has shown that the answer is not whole, no later
// one makes up for it.
func (a *Answer) End(reason string) {
	if reason != "" && !a.EndedBadly() {
		a.Ending = reason
	}
}

// EndedBadly reports whether a reason has come that means neither a whole text nor whole calls.
func (a *Answer) EndedBadly() bool {
	return a.Ending != "" && !backends.EndsAtTool(a.Ending) && backends.CheckEnding(a.Ending) != nil
}

// Draft is a call of a function as far as it has arrived.
type Draft struct {
	ID, Name  string
	arguments []byte
	stream    *backends.Stream
	// counted is how much of the arguments the stream has been told of.
	counted int
}

// StartCall adds a call to the answer.
func (a *Answer) StartCall(stream *backends.Stream, id, name string) *Draft {
	stream.Line(len(id) + len(name))
	draft := &Draft{ID: id, Name: name, stream: stream}
	a.Calls = append(a.Calls, draft)
	return draft
}

// Write adds a piece of the arguments. They count against the output limits in large steps, since the limit on lines
// would otherwise stop a long call that arrives a token at a time.
func (d *Draft) Write(piece string) {
	const step = 16 << 10
	d.arguments = append(d.arguments, piece...)
	if uncounted := len(d.arguments) - d.counted; uncounted >= step {
		d.stream.Line(uncounted)
		d.counted += uncounted
	}
}

// IsEmpty reports whether no arguments have arrived.
func (d *Draft) IsEmpty() bool { return len(bytes.TrimSpace(d.arguments)) == 0 }

// IsWhole reports whether the arguments so far are a JSON object.
func (d *Draft) IsWhole() bool {
	arguments := bytes.TrimSpace(d.arguments)
	return bytes.HasPrefix(arguments, []byte("{")) && bytes.HasSuffix(arguments, []byte("}")) && json.Valid(arguments)
}

// resultOf returns an error unless the answer is whole, or ends where the caller asked.
func resultOf(answer Answer, setup backends.Setup) (backends.Result, error) {
	result := backends.Result{Usage: answer.Usage}
	hasCalls, atLength := len(answer.Calls) > 0, backends.EndsAtLength(answer.Ending)
	switch {
	case hasCalls && len(setup.Functions) == 0:
		return backends.Result{}, backends.Reported(turn.ClassFormat, "the model made a call, but has no functions")
	case atLength && setup.MaxTokens > 0:
		// Any calls are dropped. Even if each so far is whole, the rest of the batch may be missing.
		result.Stop = turn.StopLength
		return result, nil
	case atLength && hasCalls:
		return backends.Result{}, backends.Reported(turn.ClassFormat,
			"the model's function calls were cut off at the limit on the answer's length; raise maxTokens")
	case hasCalls && backends.EndsAtTool(answer.Ending):
	default:
		// Some servers end a message with calls as they end any other.
		if err := checkEnding(answer.Ending); err != nil {
			return backends.Result{}, err
		}
	}
	if !hasCalls && slices.Contains(setup.Stop, answer.StopText) {
		result.Stop, result.StopText = turn.StopSequence, answer.StopText
	}
	taken := map[string]bool{}
	for _, draft := range answer.Calls {
		call := draft.finish()
		if call.ID == "" || taken[call.ID] {
			call.ID = "call_" + rand.Text()
		}
		taken[call.ID] = true
		result.Calls = append(result.Calls, call)
	}
	return result, nil
}

// finish returns the call as the model made it. The worker judges its name and its arguments, and may ask again.
func (d *Draft) finish() turn.ToolCall {
	if d.IsEmpty() {
		d.Write("{}") // This is how a call of a function without parameters arrives.
	}
	return turn.ToolCall{ID: d.ID, Name: d.Name, Arguments: bytes.TrimSpace(d.arguments)}
}
