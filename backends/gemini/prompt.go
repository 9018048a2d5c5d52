package gemini

import (
	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/acp"
	"github.com/turnpike/turnpike/internal/lazyregexp"
)

// notPlainText matches a message that Gemini would run as a command, or leave out when it loads the session.
var notPlainText = lazyregexp.New(`^[\s\v\p{Z}\x{feff}]*(?:[/$?]|<session_context>|<hook_context>|$)`)

// blocksOf returns a prompt as blocks that reach the model as they are.
func blocksOf(prompt backends.Prompt) (blocks []acp.Block) {
	if notPlainText().MatchString(prompt.Text) {
		blocks = append(blocks, acp.TextBlock(acp.WordJoiner))
	}
	if prompt.Text != "" {
		blocks = append(blocks, acp.TextBlock(prompt.Text))
	}
	for _, image := range prompt.Images {
		blocks = append(blocks, acp.ImageBlock(image.MimeType, image.Data))
	}
	// Gemini passes on the bytes of an image block whatever their type, and would add headings to a resource.
	for _, file := range prompt.Files {
		blocks = append(blocks, acp.ImageBlock("application/pdf", file.Data))
	}
	return blocks
}
