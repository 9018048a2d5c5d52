package turn

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	maxFallbacks = 16
	// maxMetadataDepth leaves room for the records and replies that hold the metadata, within what JSON readers take.
	// Some common ones stop at 128 levels.
	maxMetadataDepth = 100
	// maxStoredMetadata leaves the other half of a NATS message for the rest of a turn's entry.
	maxStoredMetadata = 512 << 10
)

// CheckText refuses a request with text that is not valid UTF-8, which encoding it as JSON would silently alter.
func (r Request) CheckText() error {
	texts := []string{r.Message, r.System, r.Conversation, r.Key, r.Channel, r.User, string(r.Metadata)}
	for _, message := range r.History {
		texts = append(texts, message.Content)
	}
	for _, text := range texts {
		if !utf8.ValidString(text) {
			return Refuse(CodeInvalid, "the text starting %.40q is not valid UTF-8; convert it and send it again", text)
		}
	}
	return nil
}

// Check refuses a request that is malformed or past a limit, naming the cause.
func (l Limits) Check(r Request) error {
	historyBytes, imageBytes := 0, 0
	for index, message := range r.History {
		if message.Role != User && message.Role != Assistant {
			return Refuse(CodeInvalid, "history[%d] has the role %.40q; use %q or %q",
				index, message.Role, User, Assistant)
		}
		historyBytes += len(message.Role) + len(message.Content)
	}
	for _, image := range r.Images {
		imageBytes += len(image.Data)
	}
	for _, size := range []struct {
		what, setting string
		actual, limit int
	}{
		{"bytes of message", "MAX_MESSAGE_BYTES", len(r.Message), l.MessageBytes},
		{"bytes of system prompt", "MAX_SYSTEM_BYTES", len(r.System), l.SystemBytes},
		{"bytes of history", "MAX_HISTORY_BYTES", historyBytes, l.HistoryBytes},
		{"images", "MAX_IMAGES", len(r.Images), l.Images},
		{"bytes of images", "MAX_IMAGE_BYTES", imageBytes, l.ImageBytes},
		{"bytes of metadata", "MAX_METADATA_BYTES", len(r.Metadata), l.MetadataBytes},
		{"bytes of conversation id", "MAX_ID_BYTES", len(r.Conversation), l.IDBytes},
		{"bytes of key", "MAX_ID_BYTES", len(r.Key), l.IDBytes},
		{"bytes of user", "MAX_ID_BYTES", len(r.User), l.IDBytes},
		{"bytes of channel", "MAX_ID_BYTES", len(r.Channel), l.IDBytes},
	} {
		if size.actual > size.limit {
			return Refuse(CodeTooLarge, "the request has %d %s, and the limit is %d (TURNPIKE_%s)",
				size.actual, size.what, size.limit, size.setting)
		}
	}
	longestRun, longestWait := int(l.Run/time.Second), int(l.Wait/time.Second)
	switch {
	case strings.TrimSpace(r.Message) == "" && len(r.Images) == 0:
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
	if err := checkMetadata(r.Metadata); err != nil {
		return err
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
	return r.CheckText()
}

// checkMetadata refuses metadata that could not be stored and read back, whatever the limits allow.
func checkMetadata(metadata json.RawMessage) error {
	if len(metadata) == 0 {
		return nil
	}
	if depth := nesting(metadata); depth > maxMetadataDepth {
		return Refuse(CodeInvalid,
			"metadata is nested %d deep, and the limit is %d; flatten it, or send it as a string",
			depth, maxMetadataDepth)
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
