package claude

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/claude/streamjson"
	"github.com/turnpike/turnpike/turn"
)

// userLine is a message on stdin.
type userLine struct {
	streamjson.Entry
	// Composed makes Claude treat slash commands and @files as plain text.
	Composed bool `json:"client_composed"`
}

func userEntry[Content string | []object](id string, content Content) streamjson.Entry {
	message, _ := json.Marshal(object{"role": "user", "content": content}) // It holds only texts and bytes.
	return streamjson.Entry{Type: "user", UUID: id, Message: message}
}

// contentBlocks returns all of a prompt but its results.
func contentBlocks(prompt backends.Prompt) (content []object) {
	source := func(mimeType string, data []byte) object {
		return object{"type": "base64", "media_type": mimeType, "data": data}
	}
	for _, file := range prompt.Files {
		content = append(content,
			object{"type": "document", "title": file.Name, "source": source("application/pdf", file.Data)})
	}
	for _, image := range prompt.Images {
		content = append(content, object{"type": "image", "source": source(image.MimeType, image.Data)})
	}
	if prompt.Text != "" {
		content = append(content, object{"type": "text", "text": prompt.Text})
	}
	return content
}

// resultText returns what the model is told of a result. The API refuses an error that has no text.
func resultText(result turn.ToolResult) string {
	if result.IsError && strings.TrimSpace(result.Content) == "" {
		return "The call failed."
	}
	return result.Content
}

func (r *run) sendCompact(ctx context.Context, instructions string) error {
	command := strings.TrimSpace("/compact " + instructions)
	return r.conn.pipe.Send(ctx, userLine{Entry: userEntry(r.output.PromptID, command)})
}
