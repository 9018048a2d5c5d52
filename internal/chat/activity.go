package chat

import (
	"regexp"
	"strings"
	"unicode"

	"github.com/turnpike/turnpike/turn"
)

// tagStart finds what a frontend might take for HTML, such as the </details> that closes its box of reasoning.
var tagStart = regexp.MustCompile(`<([A-Za-z/!?])`)

// describeTool returns a tool event as Markdown, which starts and ends at a line's start.
//
// What a tool reads is anyone's text, and frontends render reasoning. So all of it goes in an indented code block.
// Unlike a fenced one, that cannot be closed from within, nor turned inside out by a fence that the model left open.
func describeTool(call turn.Tool, withInput bool) string {
	var text strings.Builder
	switch call.Status {
	case turn.ToolStarted, turn.ToolCompleted, turn.ToolFailed, turn.ToolDenied:
		text.WriteString("Tool call " + string(call.Status) + ":\n\n")
	default:
		text.WriteString("Tool call:\n\n")
	}
	if !withInput {
		call.Input = ""
	}
	for _, part := range []string{call.Name, call.Input, call.Output} {
		for line := range strings.Lines(inert(part)) {
			text.WriteString("    " + strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	return text.String() + "\n"
}

// inert breaks up tags with an invisible word joiner, and replaces what could steer a terminal or reorder a line.
func inert(text string) string {
	text = strings.Map(func(char rune) rune {
		switch {
		case char == '\r' || char == '\u2028' || char == '\u2029':
			return '\n'
		case char != '\n' && char != '\t' && unicode.In(char, unicode.Cc, unicode.Bidi_Control):
			return unicode.ReplacementChar
		default:
			return char
		}
	}, strings.ReplaceAll(text, "\r\n", "\n"))
	return tagStart.ReplaceAllString(text, "<\u2060$1")
}
