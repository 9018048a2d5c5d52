package streamjson

import (
	"cmp"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/spacing"
)

// droppedStream stands for the stop reason of a message that never got one.
const droppedStream = "dropped stream"

// pauseReasons are the stop reasons after which the next message goes on where this one stopped.
var pauseReasons = []string{"max_tokens", "model_context_window_exceeded", "pause_turn"}

// textTracker gives the model's text to the Stream exactly once.
//
// Claude prints each block of text twice: as deltas, and then whole in an assistant line, which confirms it. Either may
// be missing. When one of the API's messages is cut short, Claude asks for the rest, and the two make one message of
// the Stream. All offsets are into the Stream's open message.
type textTracker struct {
	// These describe the API's latest message.
	id, stopReason           string
	calledTool, toolAnswered bool
	streamed                 []streamedBlock

	// lines are the assistant lines in the open message, and confirmed is the offset at which the last of them ends.
	lines     []confirmedLine
	confirmed int
	// cutBy is the stop reason that left the text unfinished. It is empty again once the model has continued.
	cutBy string
	// refused says that one of the turn's messages ended in a refusal.
	refused bool
}

type streamedBlock struct{ index, start int }

type confirmedLine struct {
	uuid  string
	start int
}

// begin starts one of the API's messages. That continues the Stream's open message if the last one was cut short.
func (t *textTracker) begin(id string, stream *backends.Stream) {
	if t.cutBy == "" {
		stream.Message()
		t.lines = nil
	}
	*t = textTracker{id: id, lines: t.lines, confirmed: len(stream.MessageText()), cutBy: t.cutBy, refused: t.refused}
}

// startsAnother reports whether an assistant line belongs to a message that no message_start has announced.
func (t *textTracker) startsAnother(id string) bool {
	// Some CLIs give a message one id in its deltas and another in its lines.
	if len(t.streamed) > 0 && t.streamed[len(t.streamed)-1].start >= t.confirmed {
		return false
	}
	return id != t.id || id == "" && t.toolAnswered
}

func (t *textTracker) delta(block int, text string, stream *backends.Stream) {
	if len(t.streamed) == 0 || t.streamed[len(t.streamed)-1].index != block {
		t.streamed = append(t.streamed, streamedBlock{index: block, start: len(stream.MessageText())})
	}
	t.cutBy = ""
	stream.Delta(text)
}

// whole takes an assistant line, and sends whatever of its text the deltas did not bring.
func (t *textTracker) whole(line *outputLine, stream *backends.Stream) {
	text := line.text()
	if text != "" {
		t.lines = append(t.lines, confirmedLine{uuid: line.UUID, start: t.confirmed})
		t.confirm(text, stream)
		t.cutBy = ""
	}
	if slices.ContainsFunc(line.Message.Content, func(block contentBlock) bool { return block.Type == "tool_use" }) {
		t.calledTool = true
		t.cutBy = ""
	}
	t.stop(line.Message.StopReason)
}

// confirm makes the text after the last confirmed line agree with a new line's.
func (t *textTracker) confirm(text string, stream *backends.Stream) {
	open := stream.MessageText()
	t.confirmed = min(t.confirmed, len(open))
	rest, repeats := spacing.CutPrefix(open[t.confirmed:], text)
	switch {
	case t.confirmed == len(open):
		stream.Delta(text)
		t.confirmed += len(text)
	case repeats:
		t.confirmed = len(open) - len(rest)
	case spacing.Remove(text) == spacing.Remove(stream.Text()):
		t.confirmed = len(open) // The line repeats all of the turn's text.
	default:
		stream.Revise(open[:t.confirmed] + text)
		t.confirmed += len(text)
	}
}

func (t *textTracker) stop(reason string) {
	t.stopReason = cmp.Or(reason, t.stopReason)
	t.refused = t.refused || reason == "refusal"
	if slices.Contains(pauseReasons, reason) {
		t.cut(reason)
	}
}

// cut records that the message was cut short. That does not matter after a tool call, since the model then answers the
// tool's result in a new message.
func (t *textTracker) cut(reason string) {
	if !t.calledTool {
		t.cutBy = cmp.Or(t.cutBy, reason)
	}
}

// abandon takes back the blocks that a dropped stream left unfinished.
func (t *textTracker) abandon(fromBlock int, stream *backends.Stream) {
	first := slices.IndexFunc(t.streamed, func(block streamedBlock) bool { return block.index >= fromBlock })
	if first >= 0 {
		t.keep(t.streamed[first].start, stream)
	}
	t.cut(droppedStream)
}

// dropUnconfirmed takes back the deltas of a request that is to be made again.
func (t *textTracker) dropUnconfirmed(stream *backends.Stream) { t.keep(t.confirmed, stream) }

// retract takes back the lines that Claude withdraws in order to ask the model again.
func (t *textTracker) retract(uuids []string, stream *backends.Stream) {
	if len(uuids) == 0 {
		return
	}
	first := slices.IndexFunc(t.lines, func(line confirmedLine) bool { return slices.Contains(uuids, line.uuid) })
	if first >= 0 {
		t.keep(t.lines[first].start, stream)
		t.cut(droppedStream)
	}
	t.refused = false
}

// keep cuts the open message down to its first bytes.
func (t *textTracker) keep(length int, stream *backends.Stream) {
	open := stream.MessageText()
	if length < len(open) {
		stream.Revise(open[:length])
	}
	t.confirmed = min(t.confirmed, length)
	t.streamed = slices.DeleteFunc(t.streamed, func(block streamedBlock) bool { return block.start >= length })
	t.lines = slices.DeleteFunc(t.lines, func(line confirmedLine) bool { return line.start >= length })
}
