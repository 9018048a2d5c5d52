package output

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// jsonParser reads JSON records, one a line or all at the end.
type jsonParser struct {
	// whole says that the output is read at its end, and streamed only once it is known to be an answer.
	whole bool
	// declared says that the config names the output, so that prose beside a record is no sign of a text CLI.
	declared bool
	// gemini says that the output is Gemini's stream-json, which reports each tool call before it runs.
	gemini   bool
	idFields []string
	// carry is the session's usage before this turn.
	carry turn.Usage

	// kept is all of stdout in whole mode, and otherwise the lines since the last record.
	kept keptOutput

	sawRecord bool
	result    backends.Result
	speaker   speaker
	ending    ending
	tools     toolReporter
	// unsent is the answer in whole mode.
	unsent []utterance
	// askedNoModel is Gemini's only sign of a prompt that it found too large to send.
	askedNoModel bool
	// beforeTurn says that Codex has opened its thread, and not yet given the model anything.
	beforeTurn bool
}

func (o *jsonParser) Feed(raw []byte, stream *backends.Stream) bool {
	line := shownLine(raw)
	if !o.whole && isRecord(line) {
		if o.sawRecord || o.gemini || !o.kept.around.quotes() {
			o.kept = keptOutput{}
			r := newRecord(gjson.ParseBytes(bytes.TrimSpace(line)))
			said := r.speech()
			if !r.isTokenDelta(said) {
				stream.Line(len(raw) - len(said.text)) // Delta counts the text, if it is new.
			}
			o.read(r, said, stream)
			return o.ending.closed
		}
		o.whole = true
	}
	stream.Line(len(raw))
	return slices.ContainsFunc(o.kept.add(raw, line), func(value gjson.Result) bool {
		// Whether pi's agent_end closes the turn depends on the records before it.
		r := newRecord(value)
		closes := r.kind != "agent_end" && !r.isAside() && new(ending).closes(r)
		return o.whole && closes && (!o.kept.around.hasProse || o.isProtocol(r))
	})
}

// isProtocol reports whether a record amid prose is the CLI's, and not an example in the model's text.
func (o *jsonParser) isProtocol(r record) bool {
	return o.declared || r.sessionID(o.idFields) != "" || r.get("usage").IsObject() || r.get("stats").IsObject()
}

func (o *jsonParser) read(r record, said speech, stream *backends.Stream) {
	o.sawRecord = true
	o.beforeTurn = r.kind == "thread.started" || o.beforeTurn && r.first("item.type") == "error"
	if id := r.sessionID(o.idFields); id != "" {
		o.result.SessionID = id
	}
	if thinking := r.thinking(); thinking != "" {
		stream.Thinking(thinking)
	}
	if _, failed := r.problem(); !failed {
		o.say(r, said, stream)
	} else if !r.isAside() {
		o.speaker.noteError(r)
	}
	calls := r.toolCalls()
	for _, call := range calls {
		o.tools.report(call, stream)
	}
	if len(calls) > 0 || r.has("message.tool_calls.0") || r.has("choices.0.message.tool_calls.0") {
		o.ending.atTool = true
		o.speaker.endMessage()
	}
	switch {
	case r.kind == "step_start" || r.kind == "step_finish" || r.kind == "turn_start" || r.kind == "turn_end":
		o.tools.endAll(turn.ToolCompleted, stream)
	case r.first("item.phase") == "commentary":
		o.speaker.endMessage()
	}
	o.ending.read(r)
	o.speaker.continued = backends.EndsAtLength(o.ending.stop)
	if r.kind == "message_start" || r.first("event.type") == "message_start" {
		o.speaker.startMessage()
	}
	o.readUsage(r)
}

func (o *jsonParser) say(r record, said speech, stream *backends.Stream) {
	next := o.speaker.hear(r, said)
	if next.text == "" {
		return
	}
	o.ending.spoke()
	if next.opens {
		o.tools.endAll(turn.ToolCompleted, stream) // The model has gone on, so it has their results.
	}
	if o.whole {
		o.unsent = append(o.unsent, next)
	} else {
		next.send(stream)
	}
}

func (o *jsonParser) readUsage(r record) {
	usage := usageInObject(r.get("usage"))
	if stats := r.get("stats"); usage == (turn.Usage{}) && stats.IsObject() {
		models := stats.Get("models")
		o.askedNoModel = models.IsObject() && len(models.Map()) == 0
		usage = usageInStats(stats)
	}
	if usage == (turn.Usage{}) {
		return
	}
	if r.kind == "turn.completed" { // Codex counts over the whole thread.
		o.result.Carry = usage
		usage = usageSince(o.carry, usage)
	}
	o.result.Usage = usage
}

// readWhole reads output that was kept to its end: as records, or as a plain answer.
func (o *jsonParser) readWhole(stream *backends.Stream) (cut bool) {
	o.whole = true
	output := bytes.TrimSpace(bytes.TrimPrefix(o.kept.text, []byte(byteOrderMark)))
	if !json.Valid(output) {
		output = []byte(strings.TrimSpace(shownText(o.kept.text)))
	}
	doc := readDocument(output)
	records := make([]record, len(doc.records))
	for i, value := range doc.records {
		records[i] = newRecord(value)
	}
	isJSON := len(records) > 0 || doc.cut
	if doc.quotes || !isJSON || doc.hasProse && !o.declared && !slices.ContainsFunc(records, o.isProtocol) {
		o.say(record{}, speech{text: string(output)}, stream)
		return false
	}

	// Of the records that nothing marks as messages, only the last can be the answer: the others may be a log.
	speeches, last := make([]speech, len(records)), -1
	for i, r := range records {
		speeches[i] = r.speech()
		if said := speeches[i]; said.text != "" && (last < 0 || !said.remark || speeches[last].remark) {
			last = i
		}
	}
	for i, r := range records {
		if said := &speeches[i]; said.bare && said.form != pieceSpeech && i != last && !r.has("done") {
			said.text = ""
		}
		if o.read(r, speeches[i], stream); o.ending.closed {
			return false
		}
	}
	return doc.cut
}

func (o *jsonParser) Answer(stream *backends.Stream, endedWell bool) (backends.Result, error) {
	o.ending.awaitsClose = o.ending.awaitsClose || o.gemini
	cut := false
	if !o.sawRecord {
		cut = o.readWhole(stream)
	} else if !o.ending.closed {
		cut = readDocument(o.kept.text).cut
	}
	if o.ending.closed && (o.gemini || o.askedNoModel) {
		stream.AllToolsReported()
	}

	err := o.ending.check()
	switch {
	case err != nil:
	case o.askedNoModel && !o.speaker.hasText():
		err = backends.Reported(turn.ClassContextOverflow,
			"the CLI sent the model no request, as it does when the prompt is too large")
	case !o.speaker.hasText():
		err = &NoAnswerError{Problem: "its output holds no answer; check the backend's output setting"}
	case cut:
		err = &NoAnswerError{Problem: "its output ended in the middle of a record", Cut: true}
	case !endedWell && !o.ending.closed:
		err = &NoAnswerError{Problem: "it did not finish"}
	}
	if missing, isMissing := errors.AsType[*NoAnswerError](err); isMissing {
		missing.BeforeTurn = o.beforeTurn || o.gemini && !o.sawRecord
		if o.whole {
			missing.Printed = o.speaker.latest.String()
		}
	}
	if err != nil {
		return backends.Result{}, err
	}
	size := 0
	for _, next := range o.unsent {
		size += len(next.text)
	}
	if size > 0 {
		stream.Line(-size) // The text was counted once already, in its lines.
	}
	for _, next := range o.unsent {
		next.send(stream)
	}
	o.result.Text = o.speaker.summary
	return o.result, nil
}
