package output

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/tidwall/gjson"
)

// document is output that was read at its end: the JSON records, and what the lines around them are like.
type document struct {
	records []record
	// inArray says that the output is one JSON array.
	inArray bool
	// quoted says that JSON stands in a code fence, or after a line that introduces it.
	quoted bool
	// proseBefore and proseAfter say that a line before or after the last record reads like a model's text.
	proseBefore, proseAfter bool
	// cut says that the output ends inside a record.
	cut bool
}

// looksLikeRecord reports whether a line begins as a record does.
func looksLikeRecord(line []byte) bool {
	rest, opens := bytes.CutPrefix(line, []byte("{"))
	rest = bytes.TrimSpace(rest)
	return opens && (len(rest) == 0 || rest[0] == '"')
}

// recordsIn returns the object that some valid JSON is, or the objects in its array.
func recordsIn(valid []byte) (records []record) {
	for _, value := range gjson.ParseBytes(valid).Array() {
		if value.IsObject() {
			records = append(records, newRecord(value))
		}
	}
	return records
}

// readDocument finds one object, the objects of an array, or else each object that starts a line.
func readDocument(output []byte) (doc document) {
	if json.Valid(output) {
		return document{records: recordsIn(output), inArray: bytes.HasPrefix(output, []byte("["))}
	}
	var around surroundings
	for rest := output; len(rest) > 0; {
		line, _, _ := bytes.Cut(rest, []byte("\n"))
		if looksLikeRecord(line) {
			rest = rest[doc.readRecord(rest, &around):]
		} else {
			around.read(line)
		}
		_, rest, _ = bytes.Cut(rest, []byte("\n"))
	}
	doc.proseAfter = around.hasProse
	return doc
}

// readRecord reads the record at the start of some output, and returns how many bytes it is done with.
func (d *document) readRecord(output []byte, around *surroundings) (used int) {
	var object json.RawMessage
	err := json.NewDecoder(bytes.NewReader(output)).Decode(&object)
	d.quoted = d.quoted || around.quotes()
	d.cut = err != nil
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		// Reading goes on at the line of the fault, so that nothing is scanned more than twice.
		return max(bytes.LastIndexByte(output[:syntax.Offset-1], '\n'), 0)
	}
	if err != nil {
		return len(output)
	}
	d.records = append(d.records, parseRecord(object))
	d.proseBefore = d.proseBefore || around.hasProse
	*around = surroundings{fenced: around.fenced}
	return len(object)
}
