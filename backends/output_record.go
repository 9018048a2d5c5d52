package backends

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// jsonRecords yields output that is one object, the objects of an array, or else each object that starts a line.
// It checks them with encoding/json, which unlike gjson bounds their nesting.
func jsonRecords(output []byte) iter.Seq[gjson.Result] {
	return func(yield func(gjson.Result) bool) {
		if json.Valid(output) {
			for _, record := range gjson.ParseBytes(output).Array() {
				if record.IsObject() && !yield(record) {
					return
				}
			}
			return
		}
		for rest := output; len(rest) > 0; {
			used := 0
			if rest[0] == '{' {
				var record json.RawMessage
				err := json.NewDecoder(bytes.NewReader(rest)).Decode(&record)
				if syntax, broken := errors.AsType[*json.SyntaxError](err); broken {
					// Go on at the line of the fault, so that nothing is scanned more than twice.
					used = max(bytes.LastIndexByte(rest[:syntax.Offset], '\n'), 0)
				} else if used = len(record); err != nil || !yield(gjson.ParseBytes(record)) {
					return
				}
			}
			_, rest, _ = bytes.Cut(rest[used:], []byte("\n"))
		}
	}
}

// errorInRecord returns the failure that a record reports, with its HTTP status if it gives one.
func errorInRecord(record gjson.Result) (status int, message string) {
	detail, kind, state := record.Get("error"), record.Get("type").Str, record.Get("status").Str
	hasDetail := detail.Str != "" || detail.Type == gjson.True || detail.IsObject() && len(detail.Map()) > 0
	if !hasDetail && kind != "error" && kind != "turn.failed" && state != "error" && state != "failed" &&
		!record.Get("is_error").Bool() && record.Get("success").Type != gjson.False {
		return 0, ""
	}
	for _, code := range []gjson.Result{detail.Get("code"), detail.Get("status"), record.Get("api_error_status")} {
		if code.Int() >= 400 && code.Int() < 600 {
			status = int(code.Int())
		}
	}
	return status, cmp.Or(detail.Str, detail.Get("message").Str, textInValue(record, 0), record.Get("errors.0").Str, detail.Raw, record.Raw)
}

// asideWords mark, in a record's type, text that is not the assistant's answer.
var asideWords = []string{
	"user", "system", "tool", "think", "thought", "reason", "log", "debug", "info", "warn", "notice", "retry", "status", "progress",
	"init", "start", "stderr",
}

func isAside(kind string) bool {
	return slices.ContainsFunc(asideWords, func(word string) bool { return strings.Contains(kind, word) })
}

// answerInRecord returns the assistant's text in a record, and whether it continues the text before.
func answerInRecord(kind string, record gjson.Result) (text string, isDelta bool) {
	if item := record.Get("item"); item.IsObject() {
		itemKind := cmp.Or(item.Get("type").Str, "message")
		if kind == "item.started" || kind == "item.updated" || !strings.Contains(itemKind, "message") || isAside(itemKind) {
			return "", false
		}
		return item.Get("text").Str, false
	}
	if record.Get("level").Exists() { // A log line.
		return "", false
	}
	delta := record.Get("delta")
	if !isAside(kind) {
		text = cmp.Or(textInValue(record, 0), textInValue(delta, 0))
	}
	return text, delta.Exists() && delta.Type != gjson.False || strings.Contains(kind, "delta") || strings.Contains(kind, "chunk")
}

// textFields are in order of trust: beside a result, a message is often only "ok".
var textFields = []string{"result", "response", "text", "content", "message"}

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
	if isAside(value.Get("role").Str) || depth > 0 && isAside(value.Get("type").Str) {
		return ""
	}
	for _, field := range textFields {
		if text := textInValue(value.Get(field), depth+1); text != "" {
			return text
		}
	}
	return ""
}
