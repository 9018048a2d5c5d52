package chat

import (
	"strings"

	"github.com/turnpike/turnpike/turn"
)

const paragraph = "\n\n"

// System is the role of a message that instructs the model, and is no part of the conversation.
const System turn.Role = "system"

// Message is a chat message in the one form that all wire formats share.
type Message struct {
	// Role is turn.User, turn.Assistant or System.
	Role turn.Role
	Text string
	// Images holds data URLs, which are decoded only if they have to be sent.
	Images []string
}

func (m Message) isEmpty() bool { return len(m.Images) == 0 && strings.TrimSpace(m.Text) == "" }

func (m Message) isReset() bool {
	command, _ := turn.ParseCommand(m.Text)
	return command == turn.CommandReset && m.Role == turn.User && len(m.Images) == 0
}

// Dialogue is a request's messages since the last reset, sorted by what becomes of them.
type Dialogue struct {
	system string
	// past ends with the assistant's last message. fresh holds the user's messages after it, and is never empty.
	past, fresh []Message
	// told is how many of the fresh messages the conversation already has, from turns that gave no answer.
	told int
}

// NewDialogue sorts a request's messages. It refuses them unless the user has the last word.
func NewDialogue(messages []Message) (Dialogue, error) {
	var system []string
	spoken := make([]Message, 0, len(messages))
	for _, next := range messages {
		switch {
		case next.isEmpty():
			// Frontends keep an empty message where an answer failed.
		case next.Role == System:
			system = append(system, next.Text)
		case next.isReset():
			spoken = append(spoken[:0], next)
		default:
			spoken = append(spoken, next)
		}
	}
	// A reset with messages after it has been dealt with. It is no part of the chat, and nor is its confirmation.
	if len(spoken) > 1 && spoken[0].isReset() {
		spoken = spoken[1:]
		if spoken[0].Role == turn.Assistant {
			spoken = spoken[1:]
		}
	}
	firstFresh := len(spoken)
	for firstFresh > 0 && spoken[firstFresh-1].Role != turn.Assistant {
		firstFresh--
	}
	if firstFresh == len(spoken) {
		return Dialogue{}, turn.Refuse(turn.CodeInvalid,
			"messages must end with a user message that is not empty; a CLI cannot continue an assistant message")
	}
	return Dialogue{system: strings.Join(system, paragraph), past: spoken[:firstFresh], fresh: spoken[firstFresh:]}, nil
}
