package output

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

var (
	// textFields are in order of trust: beside a result, a message is often only "ok".
	textFields = []string{"result", "response", "text", "content", "message", "finalText", "parts"}
	// deltaPaths are where particular CLIs and APIs keep a piece of a message.
	deltaPaths     = []string{"delta", "data.deltaContent", "choices.0.delta"}
	messageIDPaths = []string{"message.id", "part.messageID", "data.messageId"}
	// textPaths are all the places of a record's text.
	textPaths = slices.Concat(textFields,
		[]string{"part", "data.content", "choices.0.message", "candidates.0.content"}, deltaPaths)
)

// speechForm is how a record's text relates to the text before it.
type speechForm int

const (
	// wholeSpeech is a message or a block of one, which may have come in pieces before.
	wholeSpeech speechForm = iota
	// pieceSpeech continues the open message.
	pieceSpeech
	// summarySpeech is a result, which mostly repeats the last message or all of them.
	summarySpeech
	// standbySpeech is a result in a record of an unknown type. It is the answer only if there is no other.
	standbySpeech
)

// speech is what the assistant says to the user in one record.
type speech struct {
	text string
	form speechForm
	// messageID is shared by the blocks of one message.
	messageID string
	// joins says that the text belongs to the open message, because this CLI announces each new one with a record.
	joins bool
	// bare says that neither a type nor a role marks the text as the assistant's.
	bare bool
	// remark says that the text is in a mere "message" field, where CLIs also put "ok" and "bye".
	remark bool
}

// weight ranks texts by how likely each is to be the answer.
func (s speech) weight() int {
	switch {
	case s.text == "":
		return 0
	case s.remark:
		return 1
	case s.form == standbySpeech:
		return 2
	}
	return 3
}

// speech returns what the record says to the user, which may be nothing.
func (r record) speech() speech {
	said := speech{form: wholeSpeech, messageID: r.first(messageIDPaths...)}
	switch {
	case r.isAside():
	case r.get("item").IsObject(): // Codex
		if r.kind == "" || r.kind == "item.completed" {
			said.text = r.answerItem().first("text")
		}
	case r.kind == "message_update" && r.first("assistantMessageEvent.type") == "text_delta": // pi
		said.text = r.first("assistantMessageEvent.delta")
		said.form = pieceSpeech
	case r.kind == "stream_event": // Qwen Code, and others that imitate Claude Code
		said.text = textIn(r.get("event.delta"), 0)
		said.form = pieceSpeech
		said.joins = true
	case r.hasAnswerType():
		r.findText(&said)
	case !asideWords.hasAny(r.words):
		said.text = cmp.Or(textIn(r.get("result"), 0), textIn(r.get("response"), 0))
		said.form = standbySpeech
		if r.isAboutTurn() && summaryWords.hasAny(r.words) && !r.named("task", "step") {
			said.form = summarySpeech
		}
	}
	return said
}

// answerItem returns the record's item if that holds the assistant's text, and otherwise an empty record.
func (r record) answerItem() record {
	item := newRecord(r.get("item"))
	if item.isAside() || !answerWords.hasAll(wordsOf(item.first("type", "item_type"))) {
		return record{}
	}
	return item
}

// findText fills in the text of a record that has the type of an answer.
func (r record) findText(said *speech) {
	for _, path := range textPaths {
		said.text = textIn(r.get(path), 0)
		if said.text == "" {
			continue
		}
		isMessage := r.role() != "" || r.named("assistant", "agent", "message", "text")
		said.bare = r.kind == "" && !isMessage
		said.remark = path == "message" && r.get(path).Type == gjson.String && !isMessage
		switch {
		case slices.Contains(deltaPaths, path) || r.isPiece():
			said.form = pieceSpeech
		case path == "result" || path == "finalText" || !isMessage && summaryWords.hasAny(r.words):
			said.form = summarySpeech
		}
		return
	}
}

// isPiece reports whether the record is marked as a piece of a message.
func (r record) isPiece() bool {
	// cursor-agent stamps its pieces with the time. Before a tool call it repeats them as one stamped record, and only
	// that record has a model_call_id.
	stamped := r.kind == "assistant" && r.has("timestamp_ms") && !r.has("model_call_id")
	return stamped || pieceWords.hasAny(r.words) || r.isTrue("delta") || r.isFalse("done")
}

// isTokenDelta reports whether the record counts against the output limits by its text alone.
func (r record) isTokenDelta(said speech) bool {
	isText := said.form == pieceSpeech && said.text != ""
	isThinking := r.kind == "thinking" && r.first("subtype") == "delta"
	return isText || isThinking || r.kind == "message_update" || r.first("event.type") == "content_block_delta"
}

// textIn returns the assistant's text in a string, a block or a list of blocks.
func textIn(value gjson.Result, depth int) string {
	const deepest = 6
	if value.Type != gjson.JSON || depth > deepest {
		return value.Str
	}
	if value.IsArray() {
		var joined strings.Builder
		for _, part := range value.Array() {
			joined.WriteString(textIn(part, depth+1))
		}
		return joined.String()
	}
	block := newRecord(value)
	if block.isAside() || !block.hasAnswerType() {
		return ""
	}
	for _, field := range textFields {
		if text := textIn(block.get(field), depth+1); text != "" {
			return text
		}
	}
	return ""
}

// thinking returns the model's reasoning in the record.
func (r record) thinking() string {
	switch {
	case r.kind == "item.completed" && r.first("item.type") == "reasoning":
		return r.first("item.text")
	case r.first("assistantMessageEvent.type") == "thinking_delta":
		return r.first("assistantMessageEvent.delta")
	case r.kind == "thinking" || r.kind == "reasoning" || r.isReasoning() && !r.isFromOthers():
		return r.first("text", "part.text", "content")
	}
	return ""
}
