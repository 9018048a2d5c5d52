package output

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/generic/output/terminal"
)

// keptOutput is output that will be read at its end. It spots records as they arrive, since one may close the turn.
type keptOutput struct {
	text   []byte
	around surroundings
	// inRecord says that the latest line is part of a record that has not ended, which begins at text[recordAt].
	inRecord bool
	recordAt int
	// quoted says that JSON has stood in the model's text, which makes all of the output text.
	quoted bool
	// spoken says that a record has held text, and succeeded that the closing record reported a success.
	spoken, succeeded bool
}

// add takes a line, both as it was printed and as a terminal would show it. It returns the records that end with it.
func (k *keptOutput) add(raw, shown []byte) []record {
	line := bytes.TrimRight(shown, " \r\n")
	begins := looksLikeRecord(line) || bytes.HasPrefix(line, []byte("[{")) || string(line) == "["
	if begins {
		k.inRecord = true
		k.recordAt = len(k.text)
		k.quoted = k.quoted || k.around.quotes()
	}
	if !k.inRecord {
		k.around.read(line)
		k.text = append(k.text, raw...) // Its terminal codes may change the lines before it.
		return nil
	}
	k.text = append(k.text, shown...)
	// A record has one line, or ends with a line that is not indented.
	ends := string(line) == "}" || string(line) == "]" || begins && bytes.ContainsAny(line[len(line)-1:], "}]")
	k.inRecord = !ends
	if !ends || k.quoted || !json.Valid(k.text[k.recordAt:]) {
		return nil
	}
	return recordsIn(k.text[k.recordAt:])
}

// spotClosingRecord reports whether any of the latest kept records closes the turn.
func (p *jsonParser) spotClosingRecord(records []record) bool {
	for _, r := range records {
		p.kept.spoken = p.kept.spoken || p.speechOf(r).text != ""
		// Whether pi's agent_end closes the turn depends on the records before it, which have not been read.
		mayClose := r.kind != "agent_end" && !r.isFromOthers() && !r.isLog()
		soFar := ending{spoken: p.kept.spoken}
		alone := document{records: []record{r}, proseBefore: p.kept.around.hasProse}
		if mayClose && soFar.isClosedBy(r) && p.isProtocol(alone) {
			p.kept.succeeded = r.reportsSuccess()
			return true
		}
	}
	return false
}

// readKept reads output that was kept to its end: as records, or as a plain answer.
// It reports whether the output ends in the middle of a record.
func (p *jsonParser) readKept(stream *backends.Stream, exitedWell bool) (cut bool) {
	p.atEnd = true
	output := bytes.TrimSpace(bytes.TrimPrefix(p.kept.text, []byte(byteOrderMark)))
	if !json.Valid(output) {
		output = []byte(strings.TrimSpace(terminal.Render(p.kept.text)))
	}
	doc := readDocument(output)
	// A CLI that failed has no answer to print, so its JSON is its own.
	isFailureReport := !exitedWell && len(doc.records) > 0 && !doc.quoted && !doc.proseBefore && !doc.proseAfter
	if !isFailureReport && !p.isProtocol(doc) {
		p.say(record{}, speech{text: string(output)}, stream)
		// A CLI that is known to print JSON prints the model's text in no other way, so this was a banner.
		p.worked = !p.declared && hasProse(output)
		return false
	}

	speeches := p.speechesOf(doc.records)
	for i, r := range doc.records {
		p.read(r, speeches[i], stream)
		if p.ending.closed {
			return false
		}
	}
	return doc.cut
}

// speechesOf returns what each record says. Of the records that nothing marks as messages, only the last can be the
// answer, since the others may be a log.
func (p *jsonParser) speechesOf(records []record) []speech {
	speeches := make([]speech, len(records))
	last := 0
	for i, r := range records {
		speeches[i] = p.speechOf(r)
		if speeches[i].weight() >= speeches[last].weight() {
			last = i
		}
	}
	for i, said := range speeches {
		if said.bare && said.form != pieceSpeech && i != last && !records[i].has("done") {
			speeches[i].text = ""
		}
	}
	return speeches
}
