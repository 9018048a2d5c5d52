package chat

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/turnpike/turnpike/turn"
)

const paragraph = "\n\n"

// System is the role of a message that instructs the model, and is no part of the conversation.
const System turn.Role = "system"

// DataURLForm describes, for an error message, the one kind of image URL that a Message may hold.
const DataURLForm = "data:image/png;base64,... URL"

// Message is a chat message in the one form that all wire formats share.
type Message struct {
	// Role is turn.User, turn.Assistant or System.
	Role turn.Role
	Text string
	// Images holds data URLs, which are decoded only if they have to be sent.
	Images []string
	Files  []File
	// Calls are those with which an assistant's message ended. Results, in a user's message, answers such calls.
	Calls   []turn.ToolCall
	Results []turn.ToolResult
	// Reference, if set, stands for the Text or for one call of an assistant's message.
	Reference *Reference
}

// File is a document in a message.
type File struct {
	Name string
	// MimeType is that of Data, unless that is a data URL, which has its own.
	MimeType string
	// Data is a data URL or bare base64. If Plain is set, it is the file's own bytes.
	Data  string
	Plain bool
}

// Reference names a part of a stored turn's answer.
type Reference struct {
	Turn turn.ID
	// Call counts the turn's calls from 1. It is 0 for the turn's text.
	Call int
}

// As returns the message with a role, as the APIs name them. Like the error of AsResult and of NewCall, its error
// completes a sentence that starts with the message's place in the request.
func (m Message) As(role string) (Message, error) {
	switch m.Role = turn.Role(role); role {
	case "system", "developer":
		m.Role = System
	case "user", "assistant":
	default:
		return m, fmt.Errorf("has the role %.40q; use system, developer, user or assistant", role)
	}
	switch {
	case m.Role == System && len(m.Images) > 0, m.Role != turn.User && len(m.Files) > 0:
		return m, fmt.Errorf("has the role %s and an image or a file; put that in a user message", role)
	case m.Role != turn.Assistant && len(m.Calls) > 0:
		return m, fmt.Errorf("has the role %s and a tool call, which only the assistant makes", role)
	case m.Role != turn.User && len(m.Results) > 0:
		return m, fmt.Errorf("has the role %s and a tool result, which belongs in a user message", role)
	default:
		return m, nil
	}
}

// AsResult returns the user's message that has this one as the result of a call. A result is only text, so its images
// and files follow it.
func (m Message) AsResult(callID string, isError bool) (Message, error) {
	if callID == "" {
		return m, errors.New("is a tool result without the id of its call")
	}
	if len(m.Images)+len(m.Files) > 0 {
		m.Text += "\n(the images and files of this result are attached to the message that follows)"
	}
	m.Results, m.Text = []turn.ToolResult{{ID: callID, Content: m.Text, IsError: isError}}, ""
	return m.As("user")
}

// hasContent reports whether the message holds anything besides calls and results.
func (m Message) hasContent() bool {
	return len(m.Images)+len(m.Files) > 0 || strings.TrimSpace(m.Text) != ""
}

func (m Message) isEmpty() bool { return !m.hasContent() && len(m.Calls)+len(m.Results) == 0 }

func (m Message) isReset() bool {
	if m.Role != turn.User || len(m.Images)+len(m.Files)+len(m.Results) > 0 {
		return false
	}
	command, _ := turn.ParseCommand(m.Text)
	return command == turn.CommandReset
}

// textBytes returns the size of all that the message holds as text.
func (m Message) textBytes() int {
	return turn.Message{Content: m.Text, ToolCalls: m.Calls, ToolResults: m.Results}.Size()
}

// answerOf returns a successful turn's answer as a message.
func answerOf(ended turn.Turn) Message {
	return Message{Role: turn.Assistant, Text: ended.Text, Calls: ended.ToolCalls}
}

// join makes one message of several that have the same role. A stream splits an answer wherever reasoning interrupts
// it, and leaves the white space in, so a blank line is added only between texts that have none.
func join(parts []Message) Message {
	if len(parts) == 1 {
		return parts[0]
	}
	whole := Message{Role: parts[0].Role}
	var text strings.Builder
	for _, part := range parts {
		last, _ := utf8.DecodeLastRuneInString(text.String())
		first, _ := utf8.DecodeRuneInString(part.Text)
		if text.Len() > 0 && part.Text != "" && !unicode.IsSpace(last) && !unicode.IsSpace(first) {
			text.WriteString(paragraph)
		}
		text.WriteString(part.Text)
		whole.Images = append(whole.Images, part.Images...)
		whole.Files = append(whole.Files, part.Files...)
		whole.Calls = append(whole.Calls, part.Calls...)
	}
	whole.Text = text.String()
	return whole
}

// decodeFiles appends the message's files to those of a request or a history.
func (m Message) decodeFiles(files []turn.File) ([]turn.File, error) {
	files = slices.Grow(files, len(m.Files))
	for _, file := range m.Files {
		decoded := turn.File{Name: file.Name, MimeType: file.MimeType}
		if file.Plain {
			decoded.Data = []byte(file.Data)
		} else {
			mimeType, data, valid := decodeBase64(file.Data)
			if !valid {
				return nil, turn.Refuse(turn.CodeInvalid,
					"the file %.80q is not base64; send it as a data:application/pdf;base64,... URL", file.Name)
			}
			decoded.MimeType, decoded.Data = cmp.Or(mimeType, file.MimeType), data
		}
		if decoded.Name == "" {
			decoded.Name = "document"
		}
		files = append(files, decoded)
	}
	return files, nil
}

func decodeImage(url string) (turn.Image, error) {
	mimeType, data, valid := decodeBase64(url)
	if !valid {
		return turn.Image{}, turn.Refuse(turn.CodeInvalid,
			"the image starting %.40q is not base64; send a %s", url, DataURLForm)
	}
	return turn.Image{MimeType: mimeType, Data: data}, nil
}

// decodeBase64 reads a data URL, or bare base64.
func decodeBase64(encoded string) (mimeType string, data []byte, valid bool) {
	if rest, isURL := strings.CutPrefix(encoded, "data:"); isURL {
		var head string
		if head, encoded, _ = strings.Cut(rest, ","); !strings.HasSuffix(head, ";base64") {
			return "", nil, false
		}
		mimeType, _, _ = strings.Cut(head, ";")
	}
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "=\r\n"))
	return mimeType, data, err == nil
}
