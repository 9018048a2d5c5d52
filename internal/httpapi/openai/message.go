package openai

import (
	"errors"
	"fmt"
	"strings"

	"github.com/turnpike/turnpike/internal/chat"
	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/turn"
)

type message struct {
	Role       string     `json:"role"`
	Name       string     `json:"name"`
	Content    content    `json:"content"`
	Refusal    string     `json:"refusal"`
	ToolCalls  []toolCall `json:"tool_calls"`
	ToolCallID string     `json:"tool_call_id"`
	// FunctionCall is the form of a call that tool_calls replaced.
	FunctionCall *calledFunction `json:"function_call"`

	Reasoning httpio.Unneeded `json:"reasoning_content"`
	Parsed    httpio.Unneeded `json:"parsed"`
}

// toolCall is a call in a request, in a whole answer, or in a chunk, where it has an Index.
type toolCall struct {
	Index    *int           `json:"index,omitempty"`
	ID       string         `json:"id"`
	Type     string         `json:"type"`
	Function calledFunction `json:"function"`
}

type calledFunction struct {
	Name      string          `json:"name"`
	Arguments string          `json:"arguments"`
	Parsed    httpio.Unneeded `json:"parsed_arguments,omitzero"`
}

// content is a message's parts. A plain string is one text part.
type content []contentPart

type contentPart struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	Refusal  string `json:"refusal"`
	ImageURL struct {
		URL    string `json:"url"`
		Detail string `json:"detail"`
	} `json:"image_url"`
	File File `json:"file"`
}

// File is a document in either of OpenAI's APIs.
type File struct {
	Filename string `json:"filename"`
	FileData string `json:"file_data"`
	FileID   string `json:"file_id"`
	FileURL  string `json:"file_url"`
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *content) UnmarshalJSON(data []byte) error {
	return httpio.DecodeList(data, c, "a message's content", func(text string) contentPart {
		return contentPart{Type: "text", Text: text}
	})
}

// The errors from here on complete a sentence that starts with the message's place in the request.

// AddTo attaches the file to a message.
func (f File) AddTo(to *chat.Message) error {
	if f.FileID != "" || f.FileURL != "" || f.FileData == "" {
		return errors.New(
			"has a file without file_data; Turnpike keeps no uploads and fetches nothing, so file_id and file_url fail")
	}
	to.Files = append(to.Files, chat.File{Name: f.Filename, Data: f.FileData})
	return nil
}

// AddImage attaches an image to a message.
func AddImage(to *chat.Message, url string) error {
	if !strings.HasPrefix(url, "data:") {
		return fmt.Errorf(
			"has a remote image_url, and Turnpike fetches nothing; send the image as a %s", chat.DataURLForm)
	}
	to.Images = append(to.Images, url)
	return nil
}

// toChat returns the message in the form that all wire formats share.
func (m message) toChat(ignored *httpio.Ignored) (chat.Message, error) {
	flat, err := m.Content.toChat(ignored)
	if err != nil {
		return flat, err
	}
	for _, given := range m.ToolCalls {
		call, err := chat.NewCall(given.ID, given.Function.Name, given.Function.Arguments)
		if err != nil {
			return flat, err
		}
		flat.Calls = append(flat.Calls, call)
	}
	flat.Text += m.Refusal
	// The older form of calls and results has no ids to pair them by, so they become text.
	if called := m.FunctionCall; called != nil {
		flat.Text += fmt.Sprintf("\n(tool call: %s %s)", called.Name, called.Arguments)
	}
	switch m.Role {
	case "function":
		flat.Text = "(tool result: " + flat.Text + ")"
		return flat.As("user")
	case "tool":
		return flat.AsResult(m.ToolCallID, false)
	default:
		ignored.Add("messages.name", m.Name != "")
		return flat.As(m.Role)
	}
}

func (c content) toChat(ignored *httpio.Ignored) (flat chat.Message, err error) {
	texts := make([]string, 0, 1)
	for _, part := range c {
		switch part.Type {
		case "text":
			texts = append(texts, part.Text)
		case "refusal":
			texts = append(texts, part.Refusal)
		case "image_url":
			detail := part.ImageURL.Detail
			ignored.Add("messages.content.image_url.detail", detail != "" && detail != "auto")
			err = AddImage(&flat, part.ImageURL.URL)
		case "file":
			err = part.File.AddTo(&flat)
		default:
			err = fmt.Errorf("has a part of type %.40q; only text, image_url and file can reach a model", part.Type)
		}
		if err != nil {
			return flat, err
		}
	}
	flat.Text = strings.Join(texts, "\n")
	return flat, nil
}

func newToolCalls(calls []turn.ToolCall) (written []toolCall) {
	for _, call := range calls {
		function := calledFunction{Name: call.Name, Arguments: string(call.Arguments)}
		written = append(written, toolCall{ID: call.ID, Type: "function", Function: function})
	}
	return written
}
