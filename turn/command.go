package turn

import (
	"strings"
	"unicode"
)

// Command is a slash command at the start of a message.
type Command string

// The commands. Any other text that starts with a slash is only text.
const (
	CommandReset   Command = "/reset"
	CommandThink   Command = "/think"
	CommandCompact Command = "/compact"
)

// ParseCommand returns a message's command, if it has one, and the text after it. A reset counts only if it is the
// whole message, so that "/new idea: ..." does not reset a conversation by accident.
func ParseCommand(message string) (command Command, rest string) {
	word, rest := FirstWord(message)
	command = Command(strings.ToLower(word))
	switch {
	case (command == CommandReset || command == "/new") && rest == "":
		return CommandReset, ""
	case command == CommandThink || command == CommandCompact:
		return command, rest
	default:
		return "", message
	}
}

// FirstWord splits text at the white space after its first word.
func FirstWord(text string) (word, rest string) {
	text = strings.TrimLeftFunc(text, unicode.IsSpace)
	end := strings.IndexFunc(text, unicode.IsSpace)
	if end < 0 {
		return text, ""
	}
	return text[:end], strings.TrimLeftFunc(text[end:], unicode.IsSpace)
}
