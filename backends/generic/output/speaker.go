package output

import (
	"strings"
	"unicode"

	"github.com/turnpike/turnpike/backends"
)

// speaker sorts the text of records into messages, and leaves out what only repeats the text before.
// It writes nothing itself, so that output which is read whole can be judged before any of it is streamed.
type speaker struct {
	// open says that the next block or piece may belong to the latest message, whose id is messageID.
	open      bool
	messageID string
	// latest is the latest block, and inPieces says that it has not yet come whole.
	latest   strings.Builder
	inPieces bool
	// shape is the keys of the latest bare record, and spoken says that any text has been more than a remark.
	shape  string
	spoken bool
	// continued says that the message met an output limit, and retried that the CLI has given it up.
	continued, retried bool
	// interrupted says that an error has followed the message.
	interrupted bool
	// summary is the text of the closing record.
	summary string
}

// utterance is text for the stream.
type utterance struct {
	text string
	// opens says that the text starts a message, and replaces that it takes the place of the open one.
	opens, replaces bool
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

// hear returns what is new in a record's text, which may be nothing.
func (s *speaker) hear(r record, said speech) utterance {
	if said.text == "" || said.remark && s.spoken {
		return utterance{}
	}
	s.spoken = s.spoken || !said.remark
	shape := ""
	if said.bare {
		shape = r.json.Get("@keys").Raw
	}
	latest := s.latest.String()
	sameMessage := said.joins || s.continued || said.messageID != "" && said.messageID == s.messageID
	// After an error, a message that starts as the open one did is another try at it.
	retried := s.retried || s.interrupted && !s.inPieces && strings.HasPrefix(said.text, latest)
	otherMessage := said.messageID != "" && s.messageID != "" && said.messageID != s.messageID
	switch {
	case retried && s.open && said.form != summarySpeech:
		return s.begin(said, shape, utterance{text: said.text, replaces: true})
	case said.form == summarySpeech && latest != "":
		return s.summarise(said)
	case said.form == pieceSpeech && s.open && s.inPieces && (s.continued || !otherMessage):
		s.latest.WriteString(said.text)
		s.continued = false
		return utterance{text: said.text}
	case said.form == wholeSpeech && s.inPieces && !otherMessage:
		if rest, whole := s.complete(r, said.text); whole {
			s.inPieces, s.messageID = false, said.messageID
			return rest
		}
	case said.bare && said.text == latest && shape != s.shape: // A last record that adds the usage, say.
		return utterance{}
	}
	return s.begin(said, shape, utterance{text: said.text, opens: !s.open || !sameMessage})
}

func (s *speaker) begin(said speech, shape string, next utterance) utterance {
	s.latest.Reset()
	s.latest.WriteString(said.text)
	s.open, s.messageID, s.inPieces, s.shape = true, said.messageID, said.form == pieceSpeech, shape
	s.continued, s.retried, s.interrupted, s.summary = false, false, false, ""
	return next
}

// complete returns what a text adds to the pieces before it, if it is the whole that they were pieces of.
func (s *speaker) complete(r record, text string) (rest utterance, whole bool) {
	pieces := s.latest.String()
	if more, continues := strings.CutPrefix(text, pieces); continues {
		s.latest.WriteString(more)
		return utterance{text: more}, true
	}
	switch {
	case r.get("done").Bool(): // Ollama's last record may hold the last piece.
		s.latest.WriteString(text)
		return utterance{text: text}, true
	case overlaps(pieces, text):
		return utterance{}, true
	case s.open && (r.kind == "message_end" || r.kind == "assistant.message"):
		s.latest.Reset()
		s.latest.WriteString(text)
		return utterance{text: text, replaces: true}, true
	}
	return utterance{}, false
}

// summarise leaves a result that repeats text to the stream, which knows all the messages that it may repeat.
func (s *speaker) summarise(said speech) utterance {
	latest := s.latest.String()
	if overlaps(latest, said.text) || strings.Contains(said.text, strings.TrimSpace(latest)) {
		s.summary = said.text
		return utterance{}
	}
	return s.begin(said, "", utterance{text: said.text, opens: true, replaces: s.retried && s.open})
}

// noteError takes an error record, which voids the open message if the CLI then asks the model again.
func (s *speaker) noteError(r record) {
	notice := strings.ToLower(r.first("message", "error", "error.message"))
	// An error with a role is the end of the message that was coming in pieces. Codex prints a cut message as if whole.
	cutPieces := s.inPieces && (r.role() != "" || strings.Contains(notice, "retry"))
	s.interrupted, s.retried = true, s.retried || cutPieces || strings.Contains(notice, "reconnect")
}

// startMessage notes a record that announces a message.
func (s *speaker) startMessage() { s.open, s.inPieces = s.open && (s.continued || s.retried), false }

// endMessage notes that the model has done something else than speak.
func (s *speaker) endMessage() { s.open, s.retried = false, false }

func (s *speaker) hasText() bool { return s.latest.Len() > 0 }

// overlaps reports whether one text is the end of the other, white space aside.
func overlaps(a, b string) bool {
	dropSpace := func(r rune) rune {
		if unicode.IsSpace(r) {
			return -1
		}
		return r
	}
	a, b = strings.Map(dropSpace, a), strings.Map(dropSpace, b)
	return a != "" && b != "" && (strings.HasSuffix(a, b) || strings.HasSuffix(b, a))
}
