package anthropic

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/turnpike/turnpike/internal/chat"
	"github.com/turnpike/turnpike/internal/httpapi/httpio"
)

type message struct {
	Role    string  `json:"role"`
	Content content `json:"content"`
}

// content is a message's blocks. A plain string is one text block.
type content []block

// block is any block of a message. Those within a tool result have a type of their own, so that they cannot nest.
type block struct {
	media
	ID        string          `json:"id"`
	Name      string          `json:"name"`
	Input     json.RawMessage `json:"input"`
	ToolUseID string          `json:"tool_use_id"`
	Content   mediaList       `json:"content"`
	IsError   bool            `json:"is_error"`

	Thinking  httpio.Unneeded `json:"thinking"`
	Signature httpio.Unneeded `json:"signature"`
	Data      httpio.Unneeded `json:"data"`
	Caller    httpio.Unneeded `json:"caller"`
	Parsed    httpio.Unneeded `json:"parsed_output"`
}

// media is a text, an image or a document.
type media struct {
	Type   string `json:"type"`
	Text   string `json:"text"`
	Title  string `json:"title"`
	Source struct {
		Type      string   `json:"type"`
		MediaType string   `json:"media_type"`
		Data      string   `json:"data"`
		Content   textList `json:"content"`
	} `json:"source"`
	// Context is what the caller says about a document.
	Context string `json:"context"`
}

type (
	mediaList []media
	textList  []textBlock
)

type textBlock struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

func textMedia(text string) media { return media{Type: "text", Text: text} }

// UnmarshalJSON implements json.Unmarshaler.
func (c *content) UnmarshalJSON(data []byte) error {
	return httpio.DecodeList(data, c, "content", func(text string) block { return block{media: textMedia(text)} })
}

// UnmarshalJSON implements json.Unmarshaler.
func (m *mediaList) UnmarshalJSON(data []byte) error {
	// A hosted tool's result is one object. It is kept, to be refused by its type like any block that is unknown.
	if data[0] == '{' {
		*m = make(mediaList, 1)
		return json.Unmarshal(data, &(*m)[0])
	}
	return httpio.DecodeList(data, m, "a tool result's content", textMedia)
}

// UnmarshalJSON implements json.Unmarshaler.
func (t *textList) UnmarshalJSON(data []byte) error {
	return httpio.DecodeList(data, t, "a document's content", func(text string) textBlock {
		return textBlock{Type: "text", Text: text}
	})
}

// appendTo adds the message in the form that all wire formats share. An error completes a sentence that starts with
// the message's place in the request.
func (m message) appendTo(messages []chat.Message) (_ []chat.Message, err error) {
	var said mediaList
	for _, next := range m.Content {
		var part chat.Message
		switch {
		case next.Type == "thinking" || next.Type == "redacted_thinking":
			continue // The session has the model's own record of it.
		case next.Type == "tool_result":
			part, err = next.toResult()
		case next.Type == "tool_use":
			call, callErr := chat.NewCall(next.ID, next.Name, string(next.Input))
			part.Calls, err = append(part.Calls, call), callErr
		case m.Role == "assistant":
			// Thinking splits a streamed answer's text, and package chat knows how to join it.
			part, err = mediaList{next.media}.toChat()
		default:
			said = append(said, next.media)
			continue
		}
		if err == nil {
			part, err = part.As(m.Role)
		}
		if err != nil {
			return nil, err
		}
		messages = append(messages, part)
	}
	rest, err := said.toChat()
	if err == nil {
		rest, err = rest.As(m.Role)
	}
	return append(messages, rest), err
}

func (b block) toResult() (chat.Message, error) {
	flat, err := b.Content.toChat()
	if err != nil {
		return flat, err
	}
	return flat.AsResult(b.ToolUseID, b.IsError)
}

func (m mediaList) toChat() (flat chat.Message, _ error) {
	texts := make([]string, 0, 1)
	for _, next := range m {
		switch source := next.Source; {
		case next.Type == "text":
			texts = append(texts, next.Text)
		case next.Type == "image" && source.Type == "base64":
			flat.Images = append(flat.Images, "data:"+source.MediaType+";base64,"+source.Data)
		case next.Type == "document" && (source.Type == "base64" || source.Type == "text" || source.Type == "content"):
			file, err := next.toFile()
			if err != nil {
				return flat, err
			}
			flat.Files = append(flat.Files, file)
			if next.Context != "" {
				texts = append(texts, "(about an attached document: "+next.Context+")")
			}
		case next.Type == "image" || next.Type == "document":
			return flat, fmt.Errorf("has a source of type %.40q, and Turnpike keeps no uploads and fetches nothing; "+
				"send the %s as base64", source.Type, next.Type)
		default:
			return flat, fmt.Errorf(
				"has a block of type %.40q; only text, image, document, tool_use and tool_result can reach a model",
				next.Type)
		}
	}
	flat.Text = strings.Join(texts, "\n")
	return flat, nil
}

func (m media) toFile() (chat.File, error) {
	texts := make([]string, len(m.Source.Content))
	for index, next := range m.Source.Content {
		if next.Type != "text" {
			return chat.File{}, fmt.Errorf("has a document with a block of type %.40q; send only text", next.Type)
		}
		texts[index] = next.Text
	}
	data := m.Source.Data + strings.Join(texts, "\n")
	if m.Source.Type == "base64" {
		return chat.File{Name: m.Title, MimeType: m.Source.MediaType, Data: data}, nil
	}
	return chat.File{Name: m.Title, MimeType: "text/plain", Data: data, Plain: true}, nil
}
