package output

import "github.com/turnpike/turnpike/backends"

// utterance is new text for the stream.
type utterance struct {
	text string
	// opens says that the text starts a message, and replaces that it takes the place of the open one.
	opens, replaces bool
	// doubtful says that the text came as a message of its own, but reads like the next piece of the one before.
	doubtful bool
	// joinsDoubtful says that the CLI's result has shown the doubtful texts before it to be pieces.
	joinsDoubtful bool
}

func (u utterance) send(stream *backends.Stream) {
	switch {
	case u.replaces:
		stream.Revise(u.text)
		return
	case u.opens:
		stream.Message()
	}
	stream.Delta(u.text)
}

// outbox holds text that cannot be streamed yet, since the stream can take back only its open message.
// The text that it holds has counted against the output limits, as part of its lines.
type outbox struct{ held []utterance }

func (o *outbox) hold(next utterance) { o.held = append(o.held, next) }

// joinDoubtful makes the latest doubtful texts part of the message before them.
func (o *outbox) joinDoubtful() {
	for i := len(o.held) - 1; i >= 0 && o.held[i].doubtful; i-- {
		o.held[i].opens = false
	}
}

func (o *outbox) flush(stream *backends.Stream) {
	if len(o.held) == 0 {
		return
	}
	size := 0
	for _, next := range o.held {
		size += len(next.text)
	}
	stream.Line(-size) // Sending the text counts it again.
	for _, next := range o.held {
		next.send(stream)
	}
	o.held = nil
}

func (o *outbox) texts() []string {
	texts := make([]string, len(o.held))
	for i, next := range o.held {
		texts[i] = next.text
	}
	return texts
}
