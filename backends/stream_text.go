package backends

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/turnpike/turnpike/backends/internal/spacing"
	"github.com/turnpike/turnpike/turn"
)

// Message ends any open assistant message, so that the next text starts another. In the answer, a blank line
// separates messages. Do not call it between the blocks of one message, or where the model continues a message that
// was cut off at its output limit.
func (s *Stream) Message() { s.record(0, 0, s.endMessage) }

// Delta adds text to the open message, and starts one if there is none. The text counts against the output limits.
// It may be cut anywhere, even inside a character.
func (s *Stream) Delta(text string) {
	s.record(len(text), 0, func() { s.addText(text) })
}

// Discard takes back the open message, as when the CLI retries a request.
func (s *Stream) Discard() { s.record(0, 0, s.discardMessage) }

// MessageText returns the open message as the driver gave it, or "" if none is open.
func (s *Stream) MessageText() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.said.String()[s.messageAt:]
}

// Text returns all messages that were not discarded, as the driver gave them and with nothing between them.
func (s *Stream) Text() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.said.String()
}

// Revise makes the open message equal to text. If text continues the message, the rest is added. Otherwise the message
// is discarded, and text is sent in its place.
func (s *Stream) Revise(text string) {
	rest, continues := strings.CutPrefix(text, s.MessageText())
	if !continues {
		s.Discard()
	}
	s.Delta(rest)
}

// HasText reports whether Text holds anything but white space.
func (s *Stream) HasText() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.TrimSpace(s.said.String()) != ""
}

// addClosingText takes the text of a CLI's closing record, and adds what is new in it. Some CLIs repeat their last
// message there, some all of their messages, and some give text that they never streamed.
func (s *Stream) addClosingText(closing string) {
	s.mu.Lock()
	said, messageAt := s.said.String(), s.messageAt
	s.mu.Unlock()
	// The first comparison covers the usual case without copying the answer.
	if strings.HasSuffix(said, closing) || strings.HasSuffix(spacing.Remove(said), spacing.Remove(closing)) {
		return
	}
	for _, begun := range []string{said, said[messageAt:]} {
		rest, continues := spacing.CutPrefix(closing, begun)
		if continues && begun != "" {
			if messageAt == len(said) {
				rest = strings.TrimLeftFunc(rest, unicode.IsSpace) // That space only separated two messages.
			}
			s.Delta(rest)
			return
		}
	}
	s.Message()
	s.Delta(closing)
}

// Finish ends a successful run, and returns its whole answer and the offset of the last message in it.
// The closing text is the run's Result.Text.
func (s *Stream) Finish(closing string) (text string, lastMessageAt int) {
	s.addClosingText(closing)
	s.Message()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.answer.Text(), s.answer.LastMessageAt()
}

func (s *Stream) addText(text string) {
	if text == "" || s.isCut() {
		return
	}
	if !s.inMessage() {
		s.filter = s.newFilter()
		s.splitRune = ""
		s.send(turn.Event{Type: turn.EventMessage})
	}
	s.said.Grow(len(text)) // This doubles the room, where a write would add only a quarter and so copy more often.
	s.said.WriteString(text)
	text, s.splitRune = cutSplitRune(s.splitRune + text)
	s.sendDelta(text, false)
}

func (s *Stream) inMessage() bool { return s.said.Len() > s.messageAt }

// endMessage releases the text that the transforms held back.
func (s *Stream) endMessage() {
	if s.inMessage() {
		s.messageAt = s.said.Len()
		s.sendDelta(s.splitRune, true)
	}
}

func (s *Stream) discardMessage() {
	if s.inMessage() && !s.isCut() {
		kept := s.said.String()[:s.messageAt]
		s.said.Reset()
		s.said.WriteString(kept)
		s.cutoff.discardMessage()
		s.send(turn.Event{Type: turn.EventDiscard})
	}
}

// cutSplitRune cuts off the start of a character that the text ends in the middle of.
func cutSplitRune(text string) (whole, rest string) {
	for at := len(text) - 1; at >= 0 && at > len(text)-utf8.UTFMax; at-- {
		if !utf8.FullRuneInString(text[at:]) {
			return text[:at], text[at:]
		}
	}
	return text, ""
}

// validUTF8 replaces each bad byte, not each run of them, so that the result is the same wherever the text is cut.
func validUTF8(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return strings.Map(func(r rune) rune { return r }, text)
}
