package openai

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/turnpike/turnpike/internal/chat"
	"github.com/turnpike/turnpike/turn"
)

type message struct {
	Role      string  `json:"role"`
	Content   content `json:"content"`
	ToolCalls []struct {
		Function struct {
			Name      string `json:"name"`
			Arguments string `json:"arguments"`
		} `json:"function"`
	} `json:"tool_calls"`
}

// content is a message's parts. A plain string is one text part.
type content []contentPart

type contentPart struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	Refusal  string `json:"refusal"`
	ImageURL struct {
		URL string `json:"url"`
	} `json:"image_url"`
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *content) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '[', 'n':
		return json.Unmarshal(data, (*[]contentPart)(c))
	case '"':
		*c = content{{Type: "text"}}
		// Most text has no escapes, and a chat is sent whole with every request, so this spares a second decoding.
		if bytes.IndexByte(data, '\\') < 0 {
			(*c)[0].Text = string(data[1 : len(data)-1])
			return nil
		}
		return json.Unmarshal(data, &(*c)[0].Text)
	default:
		return errors.New("a message's content must be a string or an array of parts")
	}
}

// toChat returns the message in the form that all wire formats share. Tool calls and results become text, since they
// were another model's. An error completes a sentence that starts with the message's place in the request.
func (m message) toChat() (flat chat.Message, err error) {
	texts := make([]string, 0, 1)
	for _, part := range m.Content {
		switch part.Type {
		case "text":
			texts = append(texts, part.Text)
		case "refusal":
			texts = append(texts, part.Refusal)
		case "image_url":
			if !strings.HasPrefix(part.ImageURL.URL, "data:") {
				return flat, fmt.Errorf(
					"has a remote image_url, and Turnpike fetches nothing; send the image as a %s", chat.DataURLForm)
			}
			flat.Images = append(flat.Images, part.ImageURL.URL)
		default:
			return flat, fmt.Errorf("has a part of type %.40q; only text and image_url can reach a CLI", part.Type)
		}
	}
	for _, call := range m.ToolCalls {
		texts = append(texts, fmt.Sprintf("(tool call: %s %s)", call.Function.Name, call.Function.Arguments))
	}
	flat.Text = strings.Join(texts, "\n")

	switch m.Role {
	case "system", "developer":
		flat.Role = chat.System
		if len(flat.Images) > 0 {
			return flat, fmt.Errorf("is a %s message with an image; put the image in a user message", m.Role)
		}
	case "user", "assistant":
		flat.Role = turn.Role(m.Role)
	case "tool", "function":
		flat.Role = turn.User
		flat.Text = "(tool result: " + flat.Text + ")"
	default:
		return flat, fmt.Errorf("has the role %.40q; use system, developer, user, assistant or tool", m.Role)
	}
	return flat, nil
}
