package gemini

import (
	"regexp"

	"github.com/turnpike/turnpike/backends"
)

// block is one part of a prompt.
type block struct {
	Type     string `json:"type"`
	Text     string `json:"text,omitempty"`
	MimeType string `json:"mimeType,omitempty"`
	Data     []byte `json:"data,omitempty"`
}

// notPlainText matches a message that Gemini would run as a command, or leave out when it loads the session.
var notPlainText = regexp.MustCompile(`^[\s\v\p{Z}\x{feff}]*(?:[/$?]|<session_context>|<hook_context>|$)`)

// wordJoiner is invisible, and unlike a space it is not trimmed away.
const wordJoiner = "\u2060"

// blocksOf returns a prompt as blocks that reach the model as they are.
func blocksOf(prompt backends.Prompt) (blocks []block) {
	if notPlainText.MatchString(prompt.Text) {
		blocks = append(blocks, block{Type: "text", Text: wordJoiner})
	}
	if prompt.Text != "" {
		blocks = append(blocks, block{Type: "text", Text: prompt.Text})
	}
	for _, image := range prompt.Images {
		blocks = append(blocks, block{Type: "image", MimeType: image.MimeType, Data: image.Data})
	}
	return blocks
}
