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
	// ofOpenCall holds the finished messages of the model call that has not ended yet.
	ofOpenCall []string
	// repeatable holds the finished messages of calls that were cut off, which the model may say again.
	repeatable []string
	// held is the start of the open message. It is kept from the stream while the message may still be a repeat.
	held string
}

func (m *messages) start(id string) {
	if !m.open || id != m.id {
		m.stream.Message()
		m.id = id
		m.open = true
		m.held = ""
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
		m.ofOpenCall = append(m.ofOpenCall, text)
	}
	m.stream.Message()
	m.open = false
	m.held = ""
	m.completed++
}

// retry voids the open message.
func (m *messages) retry() {
	m.stream.Discard()
	m.repeatable = append(m.repeatable, m.ofOpenCall...)
	m.ofOpenCall = nil
	m.open = false
	m.held = ""
}

// endCall notes that a model call has ended well.
func (m *messages) endCall() { m.ofOpenCall, m.repeatable = nil, nil }
