package output

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// record is one JSON object of a CLI's output, or an object within one.
type record struct {
	json gjson.Result
	// fields holds the top level, so that a long record is scanned once.
	fields map[string]gjson.Result
	// kind is the record's type, and words are the words of that.
	kind  string
	words []string
}

func newRecord(object gjson.Result) record {
	r := record{json: object, fields: object.Map()}
	r.kind = r.first("type", "event")
	r.words = wordsOf(r.kind)
	return r
}

func parseRecord(line []byte) record { return newRecord(gjson.ParseBytes(bytes.TrimSpace(line))) }

// isRecord reports whether a line is one JSON object. It uses encoding/json, which unlike gjson bounds the nesting.
func isRecord(line []byte) bool {
	return bytes.HasPrefix(bytes.TrimSpace(line), []byte("{")) && json.Valid(line)
}

// get returns the value at a path such as "part.state.status".
func (r record) get(path string) gjson.Result {
	field, rest, nested := strings.Cut(path, ".")
	value := r.fields[field]
	switch {
	case !nested:
		return value
	case value.Type == gjson.JSON:
		return value.Get(rest)
	}
	// gjson would search a string for JSON, and that string may be the model's text.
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

// has reports whether any of the paths has a value other than null.
func (r record) has(paths ...string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return r.get(path).Type != gjson.Null })
}

// isTrue reports whether any of the paths has the value true.
func (r record) isTrue(paths ...string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return r.get(path).Type == gjson.True })
}

func (r record) isFalse(path string) bool { return r.get(path).Type == gjson.False }

// named reports whether the record's type holds any of the words.
func (r record) named(words ...string) bool { return vocabulary(words).hasAny(r.words) }

// hasAnswerType reports whether the record's type, if it has one, is that of the assistant's text.
func (r record) hasAnswerType() bool { return answerWords.hasAll(r.words) }

// isAboutTurn reports whether the record's type, if it has one, concerns the turn, and not a hook or a server, say.
func (r record) isAboutTurn() bool { return turnWords.hasAll(r.words) }

func (r record) role() string {
	return r.first("role", "message.role", "author.role", "message.author.role")
}

// isFromOthers reports whether the record speaks for the user, a tool or a sub-agent.
func (r record) isFromOthers() bool {
	role := r.role()
	otherRole := !assistantRoles.has(role) && role != "system"
	fromSubAgent := r.first("parent_tool_use_id", "data.parentToolCallId") != ""
	return otherRole || fromSubAgent || r.named("user") || toolWords.hasAny(r.words)
}

// isLog reports whether the record is a remark of the CLI about itself.
func (r record) isLog() bool {
	hasLevel := r.has("level") && !r.has("result", "response")
	return hasLevel || r.role() == "system" || r.named("log", "debug")
}

// labelFields are where CLIs say, besides the type, what kind of text a record holds or whose it is.
var labelFields = []string{
	"subtype", "channel", "source", "kind", "phase", "author", "sender", "from", "speaker", "content_type",
	"message.channel", "message.source",
}

// isLabelled reports whether any of the record's labels holds one of the words.
func (r record) isLabelled(words vocabulary) bool {
	return slices.ContainsFunc(labelFields, func(path string) bool { return words.hasAny(wordsOf(r.first(path))) })
}

// isReasoning reports whether a label or a flag marks the record's text as the model's reasoning.
func (r record) isReasoning() bool {
	return r.isLabelled(reasoningWords) || r.isTrue("thought", "thinking", "is_thinking", "isThinking", "is_reasoning")
}

// isAside reports whether the record's text is anything but what the assistant says to the user.
func (r record) isAside() bool {
	return r.isFromOthers() || r.isLog() || r.isLabelled(asideWords) || r.isReasoning() || r.isTrue("synthetic")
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
