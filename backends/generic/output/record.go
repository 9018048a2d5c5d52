package output

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
)

// record is one JSON object of a CLI's output.
type record struct {
	json gjson.Result
	// fields holds the top level, so that a long record is scanned once.
	fields map[string]gjson.Result
	// kind is its type, and words are the words of that.
	kind  string
	words []string
}

func newRecord(json gjson.Result) record {
	r := record{json: json, fields: json.Map()}
	r.kind = r.first("type", "event")
	r.words = wordsOf(r.kind)
	return r
}

// wordsOf splits "tool.execution_start" or "toolResult" into its words, in lower case.
func wordsOf(name string) []string {
	var spaced strings.Builder
	previous := ' '
	for _, r := range name {
		if unicode.IsUpper(r) && unicode.IsLower(previous) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		previous = r
	}
	return strings.FieldsFunc(spaced.String(), func(r rune) bool { return !unicode.IsLetter(r) })
}

// get takes a path such as "part.state.status".
func (r record) get(path string) gjson.Result {
	field, rest, nested := strings.Cut(path, ".")
	if value := r.fields[field]; !nested {
		return value
	} else if value.Type == gjson.JSON { // gjson would search a string for JSON, and that may be the model's text.
		return value.Get(rest)
	}
	return gjson.Result{}
}

// first returns the first string that is not empty at any of the paths.
func (r record) first(paths ...string) string {
	for _, path := range paths {
		if text := r.get(path).Str; text != "" {
			return text
		}
	}
	return ""
}

func (r record) has(path string) bool { return r.get(path).Type != gjson.Null }

// named reports whether the record's type holds any of the words.
func (r record) named(words ...string) bool {
	return slices.ContainsFunc(r.words, func(word string) bool { return slices.Contains(words, word) })
}

var (
	// answerWords are all that the type of a record or a block with the assistant's text may be made of.
	answerWords = strings.Fields(`assistant agent model ai bot chat message msg text content block output answer reply
		response delta chunk token partial stream final result success done end finish complete completed completion`)
	summaryWords   = strings.Fields("final result done end finish complete completed")
	assistantRoles = []string{"", "assistant", "model", "agent", "ai", "bot"}
	// textFields are in order of trust: beside a result, a message is often only "ok".
	textFields = []string{"result", "response", "text", "content", "message", "finalText", "parts"}
	// textPaths are where particular CLIs and APIs keep the text.
	textPaths = []string{"part", "data.content", "choices.0.message", "candidates.0.content"}
	// deltaPaths are the same for a piece of a message.
	deltaPaths = []string{"delta", "data.deltaContent", "choices.0.delta"}
)

func namesAnswer(words []string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !slices.Contains(answerWords, word) })
}

func isAssistant(role string) bool { return slices.Contains(assistantRoles, strings.ToLower(role)) }

func (r record) role() string { return r.first("role", "message.role") }

// isAside reports whether the record is a log line, or speaks for the user, a tool or a sub-agent.
func (r record) isAside() bool {
	return !isAssistant(r.role()) || r.has("level") || r.first("parent_tool_use_id", "data.parentToolCallId") != "" ||
		r.named("user", "tool", "log", "debug")
}

// speechForm is how a record's text stands to the text before it.
type speechForm int

const (
	// wholeSpeech is a message or a block of one, which may have come in pieces before.
	wholeSpeech speechForm = iota
	pieceSpeech
	// summarySpeech is a result, which mostly repeats the last message or all of them.
	summarySpeech
)

// speech is what the assistant says to the user in one record.
type speech struct {
	text string
	form speechForm
	// messageID is shared by the blocks of one message.
	messageID string
	// joins says that the text belongs to the open message, because a record of its own starts each new one.
	joins bool
	// bare says that neither a type nor a role marks the text as the assistant's.
	bare bool
	// remark says that the text is a mere "message" field, where CLIs also put "ok" and "bye".
	remark bool
}

func (r record) speech() speech {
	said := speech{messageID: r.first("message.id", "part.messageID", "data.messageId")}
	switch {
	case r.isAside():
	case r.get("item").IsObject():
		kind := wordsOf(r.first("item.type", "item.item_type"))
		if (r.kind == "" || r.kind == "item.completed") && namesAnswer(kind) && isAssistant(r.first("item.role")) {
			said.text = r.first("item.text")
		}
	case r.kind == "message_update" && r.first("assistantMessageEvent.type") == "text_delta":
		said.text, said.form = r.first("assistantMessageEvent.delta"), pieceSpeech
	case r.kind == "stream_event":
		said.text, said.form = textInValue(r.get("event.delta"), 0), pieceSpeech
		said.joins = true
	case namesAnswer(r.words):
		r.findText(&said)
	}
	return said
}

func (r record) findText(said *speech) {
	for _, path := range slices.Concat(textFields, textPaths, deltaPaths) {
		if said.text = textInValue(r.get(path), 0); said.text == "" {
			continue
		}
		marked := r.role() != "" || r.named("assistant", "agent", "message", "text")
		said.bare = r.kind == "" && !marked
		said.remark = path == "message" && r.get(path).Type == gjson.String && !marked
		if slices.Contains(deltaPaths, path) || r.isPiece() {
			said.form = pieceSpeech
		} else if path == "result" || path == "finalText" || !marked && r.named(summaryWords...) {
			said.form = summarySpeech
		}
		return
	}
}

func (r record) isPiece() bool {
	// cursor-agent stamps its pieces. The copy of them that it prints before a tool call also names the model's call.
	stamped := r.kind == "assistant" && r.has("timestamp_ms") && !r.has("model_call_id")
	return stamped || r.named("delta", "chunk", "token", "partial") ||
		r.get("delta").Type == gjson.True || r.get("done").Type == gjson.False
}

// isTokenDelta reports whether the record counts against the output limits by its text alone.
func (r record) isTokenDelta(said speech) bool {
	return said.form == pieceSpeech && said.text != "" || r.kind == "message_update" ||
		r.first("event.type") == "content_block_delta" || r.kind == "thinking" && r.first("subtype") == "delta"
}

func textInValue(value gjson.Result, depth int) string {
	const deepest = 6
	if value.Type != gjson.JSON || depth > deepest {
		return value.Str
	}
	if value.IsArray() {
		var joined strings.Builder
		for _, part := range value.Array() {
			joined.WriteString(textInValue(part, depth+1))
		}
		return joined.String()
	}
	block := newRecord(value)
	if !isAssistant(block.first("role")) || !namesAnswer(block.words) || block.get("thought").Bool() ||
		block.get("synthetic").Bool() {
		return ""
	}
	for _, field := range textFields {
		if text := textInValue(block.get(field), depth+1); text != "" {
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
	case r.kind == "thinking" || r.kind == "reasoning":
		return r.first("text", "part.text")
	case r.first("assistantMessageEvent.type") == "thinking_delta":
		return r.first("assistantMessageEvent.delta")
	}
	return ""
}

// sessionID returns the id at the first of the paths that has one.
func (r record) sessionID(paths []string) string {
	for _, path := range paths {
		id := r.get(path)
		if strings.Contains(path, `\`) { // The path escapes a dot in a field's name.
			id = r.json.Get(path)
		}
		if id.Str != "" || id.Type == gjson.Number {
			return cmp.Or(id.Str, id.Raw)
		}
	}
	return ""
}
