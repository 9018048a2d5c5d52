package httpapi

import (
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

func (m message) resets() bool {
	command, _ := turn.ParseCommand(m.text)
	return command == turn.CommandReset && m.role == turn.User && len(m.images) == 0
}

// dialogue is a request's messages since the last reset, sorted by what becomes of them.
type dialogue struct {
	system string
	// past ends with the assistant's last message, and fresh holds what follows it.
	past, fresh []message
	// told is how many of the fresh messages the conversation already has, from turns that gave no answer.
	told int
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
		case next.resets():
			spoken, answered = append(spoken[:0], next), 0
		default:
			if spoken = append(spoken, next); next.role == turn.Assistant {
				answered = len(spoken)
			}
		}
	}
	// A reset that has been dealt with is no part of the chat that follows it, and nor is its confirmation.
	if len(spoken) > 1 && spoken[0].resets() {
		spent := 1
		if spoken[1].role == turn.Assistant {
			spent++
		}
		spoken, answered = spoken[spent:], max(answered-spent, 0)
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
