package responses

import (
	"errors"
	"fmt"
	"strings"

	"github.com/turnpike/turnpike/internal/chat"
	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/internal/httpapi/openai"
	"github.com/turnpike/turnpike/turn"
)

// input is a request's items. A plain string is one message from the user.
type input []inputItem

type inputItem struct {
	Type      string  `json:"type"`
	ID        string  `json:"id"`
	Role      string  `json:"role"`
	Content   content `json:"content"`
	CallID    string  `json:"call_id"`
	Name      string  `json:"name"`
	Arguments string  `json:"arguments"`
	Output    content `json:"output"`

	Status    httpio.Unneeded `json:"status"`
	Phase     httpio.Unneeded `json:"phase"`
	Summary   httpio.Unneeded `json:"summary"`
	Encrypted httpio.Unneeded `json:"encrypted_content"`
	Parsed    httpio.Unneeded `json:"parsed_arguments"`
}

// content is a message's parts. A plain string is one text part.
type content []inputPart

type inputPart struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	Refusal  string `json:"refusal"`
	ImageURL string `json:"image_url"`
	Detail   string `json:"detail"`
	openai.File

	Parsed httpio.Unneeded `json:"parsed"`
}

func textPart(text string) inputPart { return inputPart{Type: "input_text", Text: text} }

// UnmarshalJSON implements json.Unmarshaler.
func (i *input) UnmarshalJSON(data []byte) error {
	return httpio.DecodeList(data, i, "input", func(text string) inputItem {
		return inputItem{Role: "user", Content: content{textPart(text)}}
	})
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *content) UnmarshalJSON(data []byte) error {
	return httpio.DecodeList(data, c, "an item's content or output", textPart)
}

// toChat returns the item in the form that all wire formats share. An error completes a sentence that starts with the
// item's place in the request.
func (i inputItem) toChat(ignored *httpio.Ignored) (chat.Message, error) {
	isReference := i.Type == "item_reference" || i.Type == "" && i.Role == "" && i.ID != ""
	switch {
	case i.Type == "reasoning" || isReference && strings.HasPrefix(i.ID, reasoningPrefix):
		return chat.Message{}, nil // The session has the model's own record of it.
	case isReference:
		return chat.Message{Role: turn.Assistant, Reference: referenceTo(i.ID)}, nil
	case i.Type == "function_call":
		call, err := chat.NewCall(i.CallID, i.Name, i.Arguments)
		return chat.Message{Role: turn.Assistant, Calls: []turn.ToolCall{call}}, err
	case i.Type == "function_call_output":
		flat, err := i.Output.toChat(ignored)
		if err != nil {
			return flat, err
		}
		return flat.AsResult(i.CallID, false)
	case i.Type == "message" || i.Type == "":
		flat, err := i.Content.toChat(ignored)
		if err != nil {
			return flat, err
		}
		return flat.As(i.Role)
	default:
		return chat.Message{}, fmt.Errorf("has the type %.40q, which Turnpike lacks; "+
			"use message, function_call, function_call_output, reasoning or item_reference", i.Type)
	}
}

func (c content) toChat(ignored *httpio.Ignored) (flat chat.Message, err error) {
	texts := make([]string, 0, 1)
	for _, part := range c {
		ignored.Add("input.content.detail", part.Detail != "" && part.Detail != "auto")
		switch {
		case part.Type == "input_text" || part.Type == "output_text" || part.Type == "text":
			texts = append(texts, part.Text)
		case part.Type == "refusal":
			texts = append(texts, part.Refusal)
		case part.Type == "input_image" && part.FileID != "":
			err = errors.New("has an image with a file_id, and Turnpike keeps no uploads; send it as an image_url")
		case part.Type == "input_image":
			err = openai.AddImage(&flat, part.ImageURL)
		case part.Type == "input_file":
			err = part.AddTo(&flat)
		default:
			err = fmt.Errorf(
				"has a part of type %.40q; only input_text, input_image and input_file can reach a model", part.Type)
		}
		if err != nil {
			return flat, err
		}
	}
	flat.Text = strings.Join(texts, "\n")
	return flat, nil
}
