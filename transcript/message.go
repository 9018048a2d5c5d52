package transcript

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

// Text returns a message with its calls, results and PDFs told in words, for a model that cannot take them natively.
func Text(message turn.Message) string {
	if len(message.ToolCalls)+len(message.ToolResults)+len(message.Files) == 0 {
		return message.Content
	}
	var parts []string
	for _, result := range message.ToolResults {
		attributes := fmt.Sprintf("id=%q", result.ID)
		if result.IsError {
			attributes += ` error="true"`
		}
		parts = append(parts, block("tool_result", attributes, result.Content))
	}
	for _, file := range message.Files {
		parts = append(parts, fmt.Sprintf("(the PDF %q was sent with this message)", file.Name))
	}
	if message.Content != "" {
		parts = append(parts, message.Content)
	}
	for _, call := range message.ToolCalls {
		attributes := fmt.Sprintf("id=%q name=%q", call.ID, call.Name)
		parts = append(parts, block("tool_call", attributes, string(call.Arguments)))
	}
	return strings.Join(parts, "\n")
}

// InlineFiles returns a message with its text files ahead of its content, so that only PDFs are left as files.
func InlineFiles(message turn.Message) turn.Message {
	var pdfs []turn.File
	var parts []string
	for _, file := range message.Files {
		if file.IsPDF() {
			pdfs = append(pdfs, file)
			continue
		}
		text := strings.ReplaceAll(string(bytes.TrimPrefix(file.Data, []byte("\uFEFF"))), "\r\n", "\n")
		parts = append(parts, block("attached_file", fmt.Sprintf("name=%q", file.Name), text))
	}
	if len(parts) > 0 {
		message.Content = strings.TrimSpace(strings.Join(append(parts, message.Content), "\n\n"))
	}
	message.Files = pdfs
	return message
}

var blockTag = regexp.MustCompile(`(?i)<([\s/]*(?:tool_result|tool_call|attached_file)\b)`)

// block puts text between tags that it cannot close or imitate.
func block(tag, attributes, text string) string {
	return "<" + tag + " " + escapeTags(attributes) + ">\n" + escapeTags(text) + "\n</" + tag + ">"
}

func escapeTags(text string) string { return blockTag.ReplaceAllString(text, "‹$1") }

// Paired returns messages in which each call has its result in the next message, and no result lacks its call, as the
// vendors' APIs demand. A call that the caller left unanswered gets an error, and a result whose call is not there
// becomes text. The messages end with one of the user's.
func Paired(messages []turn.Message) []turn.Message {
	paired := make([]turn.Message, 0, len(messages))
	var open []turn.ToolCall
	for _, message := range messages {
		if message.Role == turn.Assistant && len(open) > 0 {
			paired = append(paired, Answer(open, turn.Message{Role: turn.User}))
		} else {
			message = Answer(open, message)
		}
		paired, open = append(paired, message), message.ToolCalls
	}
	return paired
}

// Answer returns a message with one result for each of the calls, in their order. Its other results become text.
func Answer(calls []turn.ToolCall, message turn.Message) turn.Message {
	others := slices.Clone(message.ToolResults)
	message.ToolResults = nil
	for _, call := range calls {
		result := turn.ToolResult{ID: call.ID, Content: "No result was given for this call.", IsError: true}
		if at := slices.IndexFunc(others, func(given turn.ToolResult) bool { return given.ID == call.ID }); at >= 0 {
			result = others[at]
			others = slices.Delete(others, at, at+1)
		}
		message.ToolResults = append(message.ToolResults, result)
	}
	message.Content = Text(turn.Message{ToolResults: others, Content: message.Content})
	return message
}
