package output

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
)

var (
	// successWords are the statuses and stop reasons with which CLIs, unlike the vendors' APIs, report a whole answer.
	successWords = vocabularyOf(`success succeeded successful ok done complete completed finish finished end ended
		answered normal eot endofturn`)
	// pendingWords are the statuses of something that has not ended yet.
	pendingWords = vocabularyOf("inprogress running pending started streaming generating executing")

	// stopFields are the plain names of the fields with a stop reason, in order of trust: beside its finish_reason,
	// vLLM has a stop_reason that holds the stop sequence.
	stopFields = vocabularyOf("finishreason stopreason donereason completionreason terminalreason stoptype")
	// toolDataWords mark a field with a tool's input or output, or with data that the model made up.
	toolDataWords = slices.Concat(toolWords, vocabularyOf("tools input arguments args parameters structured denials"))
	// llamaStopTypes translates llama.cpp's stop_type.
	llamaStopTypes = map[string]string{"limit": "length", "word": "stop", "none": ""}
)

// isSuccess reports whether a status or a stop reason is known to mean a whole answer.
func isSuccess(reason string) bool { return reason != "" && checkReason(reason) == nil }

// checkReason returns an error unless a status or a stop reason is empty, or known to mean a whole answer.
func checkReason(reason string) error {
	httpStatus, _ := strconv.Atoi(reason)
	if reason == "" || httpStatus == 200 || httpStatus == 201 || successWords.has(plainName(reason)) {
		return nil
	}
	return backends.CheckEnding(reason)
}

// isCutShort reports whether a status or a stop reason is known to mean half an answer.
func isCutShort(reason string) bool {
	return reason != "" && (cutWords.hasAny(wordsOf(reason)) || backends.EndsAtLength(reason))
}

// stopReason returns the reason that the record gives for the end of a message or of the turn.
func (r record) stopReason() string {
	if r.kind == "message_start" || r.kind == "message_update" {
		// pi fills in "stop" before it knows, so only the event of a failure counts.
		if r.first("assistantMessageEvent.type") == "error" {
			return cmp.Or(r.first("assistantMessageEvent.reason"), "error")
		}
		return ""
	}
	reason := r.nestedStopReason(0)
	if !r.isAboutTurn() {
		return reason
	}
	plainReason := r.first("part.reason", "reason")
	if reason == "" && endWords.hasAny(r.words) {
		reason = plainReason
	}
	for _, sign := range []string{plainReason, r.kind, r.first("subtype"), r.status()} {
		// A reason that is prose may hold any word.
		if isCutShort(sign) && !strings.Contains(sign, " ") {
			reason = worseReason(reason, sign)
		}
	}
	return reason
}

// worseReason returns the first of two reasons, unless only the second speaks against the answer.
// A pause for a tool does not, since a record may list the steps that led to its answer.
func worseReason(first, second string) string {
	if first == "" || isSuccess(first) && checkReason(second) != nil && !backends.EndsAtTool(second) {
		return second
	}
	return first
}

// nestedStopReason searches an object and those within it, since every SDK nests the vendor's reason in its own way.
func (r record) nestedStopReason(depth int) string {
	const deepest = 5
	own, ownRank, nested := r.first("incomplete_details.reason"), len(stopFields), ""
	if r.isTrue("stopped_limit") {
		return "length"
	}
	for key, value := range r.json.ForEach {
		if value.Type != gjson.JSON && value.Type != gjson.String {
			continue
		}
		words := wordsOf(key.Str)
		rank := slices.Index(stopFields, strings.Join(words, ""))
		isToolData := toolDataWords.hasAny(words) || key.Str == "output" && !r.isAboutTurn()
		switch {
		case rank >= 0:
			if reason := reasonIn(key.Str, value); reason != "" && rank < ownRank {
				own, ownRank = reason, rank
			}
		case value.Type == gjson.JSON && depth < deepest && !isToolData:
			nested = worseReason(nested, stopReasonWithin(key.Str, value, depth+1))
		}
	}
	return worseReason(own, nested)
}

// reasonIn reads the value of one of the stopFields.
func reasonIn(field string, value gjson.Result) string {
	if value.IsObject() { // Vercel's AI SDK gives its own name for the reason beside the vendor's.
		return newRecord(value).first("unified", "type", "reason", "raw")
	}
	if reason, ok := llamaStopTypes[value.Str]; ok && field == "stop_type" {
		return reason
	}
	return value.Str
}

// stopReasonWithin searches the object or the list in a field. In a list of messages or steps, the last reason counts.
func stopReasonWithin(field string, value gjson.Result, depth int) string {
	elements := value.Array()
	if field == "choices" || field == "candidates" { // These are alternatives, of which the first is the answer.
		elements = elements[:min(len(elements), 1)]
	}
	for _, element := range slices.Backward(elements) {
		if !element.IsObject() {
			continue
		}
		if inner := newRecord(element); !inner.isFromOthers() {
			if reason := inner.nestedStopReason(depth); reason != "" {
				return reason
			}
		}
	}
	return ""
}

// status returns the status of the record, or of the object in it that holds the answer.
func (r record) status() string {
	nested := r.first("response.status", "result.status", "message.status")
	return worseReason(r.first("status"), cmp.Or(nested, r.answerItem().first("status")))
}

// reportsSuccess reports whether a closing record says in so many words that the turn succeeded.
func (r record) reportsSuccess() bool {
	flagged := r.isTrue("success") || r.isFalse("is_error") || r.has("exitCode") && r.get("exitCode").Int() == 0
	// Codex and Gemini print another record for a failure.
	knownRecord := r.kind == "turn.completed" || r.isGeminiResult()
	return flagged || knownRecord || isSuccess(r.first("status", "subtype")) || isSuccess(r.stopReason())
}

// isGeminiResult reports whether the record is the only one of Gemini's json output.
func (r record) isGeminiResult() bool {
	return r.kind == "" && r.has("response") && r.has("stats.models")
}
