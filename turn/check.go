package turn

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	maxFallbacks = 16
	// maxDepth leaves room for the records and replies that hold a caller's JSON, within what JSON readers take.
	// Some common ones stop at 128 levels.
	maxDepth = 100
	// maxStoredMetadata leaves the other half of a NATS message for the rest of a turn's entry.
	maxStoredMetadata = 512 << 10
)

// CheckText refuses a request with text that is not valid UTF-8, which encoding it as JSON would silently alter.
func (r Request) CheckText() error {
	texts := []string{
		r.System, r.Conversation, r.Key, r.Channel, r.User, string(r.Metadata), string(r.Schema), r.ToolChoice.Name,
	}
	texts = append(texts, r.Stop...)
	for _, tool := range r.Tools {
		texts = append(texts, tool.Name, tool.Description, string(tool.Parameters))
	}
	texts = r.UserMessage().appendTexts(texts)
	for _, message := range r.History {
		texts = message.appendTexts(texts)
	}
	for _, text := range texts {
		if !utf8.ValidString(text) {
			return Refuse(CodeInvalid, "the text starting %.40q is not valid UTF-8; convert it and send it again", text)
		}
	}
	return nil
}

func (m Message) appendTexts(texts []string) []string {
	texts = append(texts, m.Content)
	for _, call := range m.ToolCalls {
		texts = append(texts, call.ID, call.Name, string(call.Arguments))
	}
	for _, result := range m.ToolResults {
		texts = append(texts, result.ID, result.Content)
	}
	for _, file := range m.Files {
		texts = append(texts, file.Name, file.MimeType)
	}
	return texts
}

// Check refuses a request that is malformed or past a limit, naming the cause. It does not compile schemas.
func (l Limits) Check(r Request) error {
	if err := l.checkSizes(r); err != nil {
		return err
	}
	longestRun, longestWait := int(l.Run/time.Second), int(l.Wait/time.Second)
	switch {
	case strings.TrimSpace(r.Message) == "" && r.OnlyText():
		return Refuse(CodeInvalid, "the message is empty")
	case len(r.Fallbacks) > maxFallbacks:
		return Refuse(CodeInvalid, "the request has %d fallbacks, and the limit is %d", len(r.Fallbacks), maxFallbacks)
	case r.TimeoutSeconds < 0 || r.TimeoutSeconds > longestRun:
		return Refuse(CodeInvalid, "timeoutSeconds must be between 1 and %d (TURNPIKE_MAX_RUN)", longestRun)
	case r.RetrySeconds != nil && (*r.RetrySeconds < 0 || *r.RetrySeconds > longestWait):
		return Refuse(CodeInvalid, "retrySeconds must be between 0 and %d (TURNPIKE_MAX_WAIT)", longestWait)
	case r.Priority != "" && r.Priority != PriorityNormal && r.Priority != PriorityBatch:
		return Refuse(CodeInvalid, "priority %.40q is not %q or %q", r.Priority, PriorityNormal, PriorityBatch)
	case r.After != "" && len(r.History) > 0:
		return Refuse(CodeInvalid, "history seeds a new conversation, so it cannot go with after")
	}
	for index, image := range r.Images {
		if err := image.check(index); err != nil {
			return err
		}
	}
	if _, err := ParseThink(string(r.Think)); err != nil {
		return err
	}
	if r.After != "" {
		if err := r.After.Check(); err != nil {
			return err
		}
	}
	return cmp.Or(r.CheckText(), checkMetadata(r.Metadata), r.checkFork(), r.checkAnswer(), r.checkTools(),
		l.checkFiles(r.Files), l.checkDialogue(r))
}

func (r Request) checkFork() error {
	switch {
	case r.Fork == "":
		return nil
	case len(r.History) > 0 || r.After != "":
		return Refuse(CodeInvalid, "fork gives a new conversation its past, so it cannot go with history or after")
	case r.Stateless:
		return Refuse(CodeInvalid, "a stateless turn has no conversation, so it cannot go with fork; send history")
	default:
		return r.Fork.Check()
	}
}

// checkAnswer checks the fields that shape the answer.
func (r Request) checkAnswer() error {
	if index := slices.Index(r.Stop, ""); index >= 0 {
		return Refuse(CodeInvalid, "stop[%d] is empty, and would end every answer before it began", index)
	}
	if r.MaxTokens < 0 || r.MaxTokens > math.MaxInt32 {
		return Refuse(CodeInvalid, "maxTokens must be between 1 and %d", math.MaxInt32)
	}
	if isGiven(r.Schema) {
		if err := checkObject("schema", r.Schema); err != nil {
			return err
		}
	}
	return r.Sampling.check()
}

// checkObject refuses a value that is not a JSON object, or that is too deep to be stored and read back.
func checkObject(what string, value json.RawMessage) error {
	if depth := nesting(value); depth > maxDepth {
		return Refuse(CodeInvalid, "%s is nested %d deep, and the limit is %d", what, depth, maxDepth)
	}
	if !json.Valid(value) || bytes.TrimSpace(value)[0] != '{' {
		return Refuse(CodeInvalid, "%s must be a JSON object", what)
	}
	return nil
}

// isGiven reports whether an optional JSON value is there. As for every other field, null means that it is not.
func isGiven(value json.RawMessage) bool {
	return len(value) > 0 && string(bytes.TrimSpace(value)) != "null"
}

// checkMetadata refuses metadata that could not be stored and read back, whatever the limits allow.
func checkMetadata(metadata json.RawMessage) error {
	if len(metadata) == 0 {
		return nil
	}
	if depth := nesting(metadata); depth > maxDepth {
		return Refuse(CodeInvalid,
			"metadata is nested %d deep, and the limit is %d; flatten it, or send it as a string",
			depth, maxDepth)
	}
	stored, err := json.Marshal(metadata)
	if err != nil {
		return Refuse(CodeInvalid, "metadata is not valid JSON")
	}
	if len(stored) > maxStoredMetadata {
		return Refuse(CodeTooLarge, "metadata takes %d bytes with <, > and & escaped, and a turn can hold %d",
			len(stored), maxStoredMetadata)
	}
	return nil
}

// nesting returns how many arrays and objects of a JSON text lie within each other at most.
func nesting(text []byte) (deepest int) {
	depth, inString := 0, false
	for index := 0; index < len(text); index++ {
		switch char := text[index]; {
		case char == '"':
			inString = !inString
		case char == '\\':
			index++
		case inString:
		case char == '[' || char == '{':
			depth++
			deepest = max(deepest, depth)
		case char == ']' || char == '}':
			depth--
		}
	}
	return deepest
}

// ContentType returns the image's type as its bytes show it. MimeType usually comes from a file's extension, and is
// often wrong.
func (i Image) ContentType() string { return http.DetectContentType(i.Data) }

// check refuses data that is not an image. It has to be caught here, because the CLIs drop a broken image and answer
// without it.
func (i Image) check(index int) error {
	switch found := i.ContentType(); found {
	case "image/png", "image/jpeg", "image/gif", "image/webp":
		return nil
	default:
		return Refuse(CodeInvalid, "image %d holds %s; send a PNG, JPEG, GIF or WebP", index+1, found)
	}
}
