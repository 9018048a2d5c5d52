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

// textTracker decides how the API's messages make up the Stream's. Text comes as deltas, and then again as an assistant
// line, which confirms it; either may be missing. All offsets are into the Stream's open message.
type textTracker struct {
	// These describe the API's latest message.
	id, stopReason           string
	calledTool, toolAnswered bool
	streamed                 []streamedBlock

	lines     []confirmedLine
	confirmed int
	// cutBy is why the text so far stops short, and is empty once the model has gone on.
	cutBy   string
	refused bool
}

type streamedBlock struct{ index, start int }

type confirmedLine struct {
	uuid  string
	start int
}

// begin starts a message of the API's.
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

// whole takes an assistant line, and says whatever of its text the deltas have not.
func (t *textTracker) whole(line *outputLine, stream *backends.Stream) {
	if text := line.text(); text != "" {
		t.lines = append(t.lines, confirmedLine{uuid: line.UUID, start: t.confirmed})
		t.confirm(text, stream)
		t.cutBy = ""
	}
	if slices.ContainsFunc(line.Message.Content, func(block contentBlock) bool { return block.Type == "tool_use" }) {
		t.calledTool, t.cutBy = true, ""
	}
	t.stop(line.Message.StopReason)
}

func (t *textTracker) confirm(text string, stream *backends.Stream) {
	open := stream.MessageText()
	t.confirmed = min(t.confirmed, len(open))
	switch rest, repeats := spacing.CutPrefix(open[t.confirmed:], text); {
	case t.confirmed == len(open):
		stream.Delta(text)
		t.confirmed += len(text)
	case repeats:
		t.confirmed = len(open) - len(rest)
	case spacing.Remove(text) == spacing.Remove(stream.Text()):
		t.confirmed = len(open) // The line sums up the whole turn.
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

// cut notes that the message stops short. After a tool call that is no loss, since the model answers the result anew.
func (t *textTracker) cut(reason string) {
	if !t.calledTool {
		t.cutBy = cmp.Or(t.cutBy, reason)
	}
}

// abandon voids the blocks that a dropped stream left unfinished.
func (t *textTracker) abandon(fromBlock int, stream *backends.Stream) {
	first := slices.IndexFunc(t.streamed, func(block streamedBlock) bool { return block.index >= fromBlock })
	if first >= 0 {
		t.keep(t.streamed[first].start, stream)
	}
	t.cut(droppedStream)
}

// dropUnconfirmed voids the deltas of a request that is to be made again.
func (t *textTracker) dropUnconfirmed(stream *backends.Stream) { t.keep(t.confirmed, stream) }

// retract voids the lines that Claude takes back in order to ask the model again.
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
	if open := stream.MessageText(); length < len(open) {
		stream.Revise(open[:length])
	}
	t.confirmed = min(t.confirmed, length)
	t.streamed = slices.DeleteFunc(t.streamed, func(block streamedBlock) bool { return block.start >= length })
	t.lines = slices.DeleteFunc(t.lines, func(line confirmedLine) bool { return line.start >= length })
}
