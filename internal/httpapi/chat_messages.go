package httpapi

import (
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

const paragraph = "\n\n"

// message is a chat message in the one form that all its spellings share.
type message struct {
	role turn.Role
	text string
	// images holds data URLs, which are decoded only if they have to be sent.
	images []string
}

// dialogue is a request's messages, sorted by what becomes of them.
type dialogue struct {
	system string
	// past ends with the assistant's last message, and fresh holds what follows it.
	past, fresh []message
}

func newDialogue(messages []chatMessage) (dialogue, error) {
	var system []string
	spoken, answered := make([]message, 0, len(messages)), 0
	for index, given := range messages {
		next, err := given.flatten()
		if err != nil {
			return dialogue{}, turn.Refuse(turn.CodeInvalid, "messages[%d] %v", index, err)
		}
		switch {
		case len(next.images) == 0 && strings.TrimSpace(next.text) == "":
			// Frontends keep an empty message where an answer failed.
		case next.role == "":
			system = append(system, next.text)
		default:
			if spoken = append(spoken, next); next.role == turn.Assistant {
				answered = len(spoken)
			}
		}
	}
	if answered == len(spoken) {
		return dialogue{}, turn.Refuse(turn.CodeInvalid,
			"messages must end with a user message that is not empty; a CLI cannot continue an assistant message")
	}
	return dialogue{system: strings.Join(system, paragraph), past: spoken[:answered], fresh: spoken[answered:]}, nil
}

// flatten leaves the role empty for a system message. Tool calls and results, which another model made, become text.
func (m chatMessage) flatten() (flat message, err error) {
	texts := make([]string, 0, 1)
	for _, part := range m.Content {
		switch part.Type {
		case "text":
			texts = append(texts, part.Text)
		case "refusal":
			texts = append(texts, part.Refusal)
		case "image_url":
			if !strings.HasPrefix(part.ImageURL.URL, "data:") {
				return flat, fmt.Errorf("has a remote image_url, and Turnpike fetches nothing; send the image as a %s", dataURLForm)
			}
			flat.images = append(flat.images, part.ImageURL.URL)
		default:
			return flat, fmt.Errorf("has a part of type %.40q; only text and image_url can reach a CLI", part.Type)
		}
	}
	for _, call := range m.ToolCalls {
		texts = append(texts, fmt.Sprintf("(tool call: %s %s)", call.Function.Name, call.Function.Arguments))
	}
	flat.text = strings.Join(texts, "\n")

	switch m.Role {
	case "system", "developer":
		if len(flat.images) > 0 {
			return flat, fmt.Errorf("is a %s message with an image; put the image in a user message", m.Role)
		}
	case "user", "assistant":
		flat.role = turn.Role(m.Role)
	case "tool", "function":
		flat.role, flat.text = turn.User, "(tool result: "+flat.text+")"
	default:
		return flat, fmt.Errorf("has the role %.40q; use system, developer, user, assistant or tool", m.Role)
	}
	return flat, nil
}

// extend gives request only what is new.
func (d dialogue) extend(request turn.Request) (turn.Request, error) {
	texts := make([]string, 0, len(d.fresh))
	for _, next := range d.fresh {
		texts = append(texts, next.text)
		if err := attach(&request, next.images); err != nil {
			return request, err
		}
	}
	request.System, request.Message = d.system, strings.Join(texts, paragraph)
	return request, nil
}

// seed gives request every message. History is text, so its images go ahead of the new ones, and it points at them.
func (d dialogue) seed(request turn.Request) (turn.Request, error) {
	for _, earlier := range d.past {
		text := earlier.text
		for index := range earlier.images {
			text += fmt.Sprintf("\n(image %d of those attached to the newest message was shown here)", len(request.Images)+index+1)
		}
		request.History = append(request.History, turn.Message{Role: earlier.role, Content: text})
		if err := attach(&request, earlier.images); err != nil {
			return request, err
		}
	}
	return d.extend(request)
}

const dataURLForm = "data:image/png;base64,... URL"

func attach(request *turn.Request, dataURLs []string) error {
	for _, url := range dataURLs {
		head, encoded, _ := strings.Cut(strings.TrimPrefix(url, "data:"), ",")
		data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "=\r\n"))
		if err != nil || !strings.HasSuffix(head, ";base64") {
			return turn.Refuse(turn.CodeInvalid, "the image_url starting %.40q is not base64; send a %s", url, dataURLForm)
		}
		mimeType, _, _ := strings.Cut(head, ";")
		request.Images = append(request.Images, turn.Image{MimeType: mimeType, Data: data})
	}
	return nil
}
