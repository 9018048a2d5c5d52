package output

import (
	"errors"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// jsonParser reads JSON records: each as its line arrives, or all at the end.
type jsonParser struct {
	// atEnd says that the output is read at its end, and streamed only once it is known to be an answer.
	atEnd bool
	// declared says that the config names the output. Otherwise JSON may be part of a text CLI's answer.
	declared bool
	// gemini says that the output is Gemini's stream-json, which reports each tool call before it runs.
	gemini     bool
	idFields   []string
	textFields []string
	// carry is the session's usage before this turn.
	carry turn.Usage

	// kept is all of stdout if it is read at its end, and otherwise the lines since the last record.
	kept    keptOutput
	speaker speaker
	outbox  outbox
	ending  ending
	cuts    copilotCuts
	tools   toolReporter
	result  backends.Result

	// likeliest is the best guess at an answer that was not found.
	likeliest textPlace
	sawRecord bool
	// worked says that the output shows the model at work.
	worked bool
	// askedNoModel is Gemini's only sign of a prompt that it found too large to send.
	askedNoModel bool
	// beforeTurn says that Codex has opened its thread, and not yet given the model anything.
	beforeTurn bool
}

func (p *jsonParser) Feed(raw []byte, stream *backends.Stream) bool {
	line := shownLine(raw)
	if !p.atEnd && isRecord(line) {
		if p.sawRecord || p.gemini || !p.kept.around.quotes() {
			p.feedRecord(parseRecord(line), len(raw), stream)
			return p.ending.closed
		}
		p.atEnd = true // The first JSON stands in the model's text, so this is a text CLI after all.
	}
	stream.Line(len(raw))
	records := p.kept.add(raw, line)
	return p.atEnd && p.spotClosingRecord(records)
}

// feedRecord reads a record as it arrives, and counts its size against the output limits.
func (p *jsonParser) feedRecord(r record, size int, stream *backends.Stream) {
	p.kept = keptOutput{}
	said := p.speechOf(r)
	heldBefore := len(p.outbox.held)
	p.read(r, said, stream)
	switch {
	case len(p.outbox.held) > heldBefore:
		stream.Line(size)
	case !r.isTokenDelta(said):
		stream.Line(size - len(said.text)) // The text counts when it is streamed.
	}
}

func (p *jsonParser) read(r record, said speech, stream *backends.Stream) {
	p.sawRecord = true
	if p.cuts.repeatsLastPart(r.kind) {
		said.text = ""
	}
	p.beforeTurn = r.kind == "thread.started" || p.beforeTurn && r.first("item.type") == "error"
	// Codex does not report every command, so the start of its turn is already a sign of work.
	p.worked = p.worked || r.kind == "turn.started"
	if id := r.sessionID(p.idFields); id != "" {
		p.result.SessionID = id
	}
	if thinking := r.thinking(); thinking != "" {
		p.worked = true
		stream.Thinking(thinking)
	}
	if _, failed := r.problem(); !failed {
		p.say(r, said, stream)
	} else if r.concernsEnding() {
		p.speaker.noteError(r)
	}
	if !p.speaker.hasText() {
		p.likeliest.consider(r)
	}
	p.readTools(r, stream)
	p.ending.read(r, said)
	if !r.isFromOthers() && p.cuts.isCutAt(r.kind) {
		p.ending.stop = "length"
	}
	p.speaker.continued = backends.EndsAtLength(p.ending.stop)
	if r.kind == "message_start" || r.kind == "step_start" || r.first("event.type") == "message_start" {
		p.speaker.startMessage()
	}
	p.readUsage(r)
	stream.Usage(p.result.Usage)
}

// say streams what is new in a record's text, or holds it for later.
func (p *jsonParser) say(r record, said speech, stream *backends.Stream) {
	next := p.speaker.hear(r, said)
	if next.joinsDoubtful {
		p.outbox.joinDoubtful()
	}
	isStandby := said.form == standbySpeech && said.text != "" && !p.speaker.spoken
	if next.text != "" || isStandby {
		p.ending.noteText()
		p.worked = p.worked || !said.remark
	}
	if next.text == "" {
		return
	}
	if next.opens {
		p.tools.endAll(turn.ToolCompleted, stream) // The model has gone on, so it has their results.
	}
	if p.atEnd || next.doubtful {
		p.outbox.hold(next)
		return
	}
	p.outbox.flush(stream)
	next.send(stream)
}

func (p *jsonParser) readTools(r record, stream *backends.Stream) {
	calls := r.toolCalls()
	if len(calls) > 0 || r.has("tool_calls.0", "message.tool_calls.0", "choices.0.message.tool_calls.0") {
		p.worked = true
		p.ending.atTool = true
		p.speaker.endMessage()
		if !p.atEnd {
			p.outbox.flush(stream)
		}
	}
	for _, call := range calls {
		p.tools.report(call, stream)
	}
	switch {
	case r.kind == "step_start" || r.kind == "step_finish" || r.kind == "turn_start" || r.kind == "turn_end":
		p.tools.endAll(turn.ToolCompleted, stream)
	case r.first("item.phase") == "commentary":
		p.speaker.endMessage()
	}
}

func (p *jsonParser) readUsage(r record) {
	usage := usageInObject(r.get("usage"))
	if r.kind == "step_finish" { // opencode counts each step by itself.
		usage = withStep(p.result.Usage, r.get("part.tokens"))
	}
	if stats := r.get("stats"); usage == (turn.Usage{}) && stats.IsObject() {
		models := stats.Get("models")
		p.askedNoModel = models.IsObject() && len(models.Map()) == 0
		usage = usageInStats(stats)
	}
	if usage == (turn.Usage{}) {
		return
	}
	if r.kind == "turn.completed" { // Codex counts over the whole thread.
		p.result.Carry = usage
		usage = usageSince(p.carry, usage)
	}
	p.result.Usage = usage
	p.worked = p.worked || usage.Output > 0
}

func (p *jsonParser) Answer(stream *backends.Stream, exitedWell bool) (backends.Result, error) {
	p.ending.awaitsClose = p.ending.awaitsClose || p.gemini
	cutRecord := false
	if !p.sawRecord {
		cutRecord = p.readKept(stream, exitedWell)
	} else if !p.ending.closed {
		cutRecord = readDocument(p.kept.text).cut
	}
	if p.ending.closed && (p.gemini || p.askedNoModel) {
		stream.AllToolsReported()
	}
	if err := p.check(cutRecord, exitedWell); err != nil {
		return backends.Result{}, p.explain(err)
	}
	p.outbox.flush(stream)
	p.result.Text = p.speaker.summary
	if !p.speaker.spoken && p.speaker.standby != "" {
		utterance{text: p.speaker.standby, replaces: true}.send(stream)
	}
	return p.result, nil
}

// check returns an error unless the output holds a whole answer.
func (p *jsonParser) check(cutRecord, exitedWell bool) error {
	if err := p.ending.check(); err != nil {
		return err
	}
	answered := p.speaker.hasText() || p.speaker.standby != ""
	switch {
	case !answered && p.askedNoModel:
		return backends.Reported(turn.ClassContextOverflow,
			"the CLI sent the model no request, as it does when the prompt is too large")
	case !answered:
		return &NoAnswerError{Problem: "its output holds no answer; " + p.likeliest.advice()}
	case cutRecord:
		return &NoAnswerError{Problem: "its output ended in the middle of a record", Cut: true}
	case !exitedWell:
		return &NoAnswerError{Problem: unfinished}
	}
	return nil
}

// explain completes an error with what the rest of the output shows.
func (p *jsonParser) explain(err error) error {
	if missing, ok := errors.AsType[*NoAnswerError](err); ok {
		missing.BeforeTurn = p.beforeTurn || p.gemini && !p.sawRecord
		if p.atEnd || p.ending.closed {
			missing.Printed = p.speaker.latest.String()
		}
	}
	// The pool discounts quotes of the model's text, but it knows only the text that was streamed.
	if failure, ok := errors.AsType[*backends.Error](err); ok && p.speaker.spoken {
		return failure.WithoutQuotes(p.outbox.texts()...)
	}
	return err
}

func (p *jsonParser) ReportedSuccess() bool { return p.ending.succeeded || p.kept.succeeded }

func (p *jsonParser) ShowsWork(*backends.Stream) bool { return p.worked }
