package codex

import (
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
)

// messages passes a turn's messages to the stream, each once. When Codex retries a model call that was cut, the
// messages which that call had finished stay in the history, and the model may go on from them or say them again.
type messages struct {
	stream *backends.Stream
	id     string
	// open says that a message has started and not completed.
	open      bool
	completed int
	// unsettled holds the finished messages of a model call that has not ended yet.
	unsettled []string
	// repeatable holds those of a call that was cut, and held the start of a message while it may be one of them.
	repeatable []string
	held       string
}

func (m *messages) start(id string) {
	if !m.open || id != m.id {
		m.stream.Message()
		m.id, m.open, m.held = id, true, ""
	}
}

func (m *messages) add(id, text string) {
	m.start(id)
	if len(m.repeatable) > 0 && m.stream.MessageText() == "" {
		m.held += text
		if slices.ContainsFunc(m.repeatable, func(said string) bool { return strings.HasPrefix(said, m.held) }) {
			m.stream.Alive()
			return
		}
		text, m.held = m.held, ""
	}
	m.stream.Delta(text)
}

// complete takes a message's whole text, since a provider may send few deltas or none.
func (m *messages) complete(text string) {
	if slices.Contains(m.repeatable, text) {
		m.stream.Discard()
	} else {
		m.stream.Revise(text)
		m.unsettled = append(m.unsettled, text)
	}
	m.stream.Message()
	m.open, m.held = false, ""
	m.completed++
}

// retry voids the open message.
func (m *messages) retry() {
	m.stream.Discard()
	m.repeatable, m.unsettled = append(m.repeatable, m.unsettled...), nil
	m.open, m.held = false, ""
}

// settle notes that a model call has ended well.
func (m *messages) settle() { m.unsettled, m.repeatable = nil, nil }
