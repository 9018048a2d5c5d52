package output

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/internal/clip"
)

// speechOf returns what a record says to the user: at the places that the config names, or else wherever CLIs put it.
func (p *jsonParser) speechOf(r record) speech {
	if len(p.textFields) == 0 {
		return r.speech()
	}
	said := speech{form: wholeSpeech, messageID: r.first(messageIDPaths...)}
	if r.cannotAnswer() {
		return said
	}
	for _, path := range p.textFields {
		if said.text = textIn(r.get(path), 0); said.text == "" {
			continue
		}
		if r.isPiece() || pieceWords.hasAny(wordsOf(path)) {
			said.form = pieceSpeech
		}
		break
	}
	return said
}

// cannotAnswer is the part of isAside that is certain enough to hold against the config's textFields.
func (r record) cannotAnswer() bool {
	return r.isFromOthers() || r.isLog() || r.isReasoning() || reasoningWords.hasAny(r.words) || r.named("system")
}

// labelWords mark a field whose text is a name of something, or the question, and so is no answer.
var labelWords = slices.Concat(reasoningWords, vocabularyOf(
	"id uuid type kind event role status state model version time timestamp at cwd path prompt system"))

// textPlace is a text in a record that may be the answer.
type textPlace struct {
	record, path string
	length       int
}

// consider makes the place that of a record's longest text, if that is longer than any so far.
func (t *textPlace) consider(r record) {
	if !r.cannotAnswer() {
		t.search(r.json.Raw, nil, r.json)
	}
}

func (t *textPlace) search(record string, path []string, value gjson.Result) {
	const deepest = 6
	switch {
	case value.Type == gjson.String && len(value.Str) > t.length:
		*t = textPlace{record: record, path: strings.Join(path, "."), length: len(value.Str)}
	case value.Type == gjson.JSON && len(path) < deepest:
		for key, member := range value.ForEach {
			if member.Type == gjson.JSON || !labelWords.hasAny(wordsOf(key.Str)) {
				t.search(record, append(slices.Clip(path), key.String()), member)
			}
		}
	}
}

// advice tells the operator which setting may find the answer.
func (t textPlace) advice() string {
	const shownBytes = 400
	if t.length == 0 {
		return "check the backend's output and textFields settings"
	}
	return fmt.Sprintf("if that is in its record %s, give the backend textFields: [%.100q]",
		clip.Middle(strings.Join(strings.Fields(t.record), " "), shownBytes), t.path)
}
