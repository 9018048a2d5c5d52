package output

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/turnpike/turnpike/backends/internal/spacing"
)

// speaker sorts the text of records into messages, and leaves out what only repeats the text before.
// It writes nothing itself, so that output which is read at its end can be judged before any of it is streamed.
type speaker struct {
	// open says that the next block or piece may belong to the latest message, whose id is messageID.
	open      bool
	messageID string
	// latest is the latest block of text, and inPieces says that it has so far come only in pieces.
	latest   strings.Builder
	inPieces bool
	// latestType is the type of the record that latest came in. If that record was bare, latestKeys holds its keys.
	latestType, latestKeys string
	// chain is the latest texts put together, while it is in doubt whether they are messages or pieces of one.
	chain strings.Builder
	// spoken says that some text has been more than a remark.
	spoken bool

	// continued says that the open message met an output limit, so that the next one goes on with it.
	continued bool
	// interrupted says that an error has followed the open message, and retried that the CLI has given the message up.
	interrupted, retried bool

	// summary is the text of a result that repeats earlier text. The stream adds whatever is new in it.
	summary string
	// standby is the answer if nothing else is said.
	standby string
}

// hear returns what is new in a record's text, which may be nothing.
func (s *speaker) hear(r record, said speech) utterance {
	if said.text == "" || said.remark && s.spoken {
		return utterance{}
	}
	if said.form == standbySpeech {
		s.standby = said.text
		return utterance{}
	}
	s.spoken = s.spoken || !said.remark
	latest := s.latest.String()
	// After an error, a message that starts as the open one did is another try at it.
	retried := s.retried || s.interrupted && !s.inPieces && strings.HasPrefix(said.text, latest)
	otherMessage := said.messageID != "" && s.messageID != "" && said.messageID != s.messageID
	switch {
	case retried && s.open && said.form != summarySpeech:
		return s.begin(r, said, utterance{text: said.text, replaces: true})
	case latest == "":
	case said.form == summarySpeech:
		return s.summarise(r, said)
	case said.form == pieceSpeech:
		if s.open && s.inPieces && (s.continued || !otherMessage) {
			return s.addPiece(said.text)
		}
	case s.mayBeUnmarkedPiece(r, said):
		return s.hearUnmarked(r, said)
	case s.inPieces && !otherMessage:
		if rest, ok := s.complete(r, said.text); ok {
			s.inPieces = false
			s.messageID, s.latestType = said.messageID, r.kind
			return rest
		}
	case s.isRecap(r, said):
		return s.summarise(r, said)
	}
	sameMessage := said.joins || s.continued || said.messageID != "" && said.messageID == s.messageID
	return s.begin(r, said, utterance{text: said.text, opens: !s.open || !sameMessage})
}

// begin makes a record's text the latest block, and returns next.
func (s *speaker) begin(r record, said speech, next utterance) utterance {
	*s = speaker{
		open:       true,
		messageID:  said.messageID,
		inPieces:   said.form == pieceSpeech,
		latestType: r.kind,
		latestKeys: bareKeys(r, said),
		spoken:     s.spoken,
		standby:    s.standby,
	}
	s.latest.WriteString(said.text)
	return next
}

func bareKeys(r record, said speech) string {
	if !said.bare {
		return ""
	}
	return r.json.Get("@keys").Raw
}

func (s *speaker) addPiece(text string) utterance {
	s.latest.WriteString(text)
	s.inPieces = true
	s.continued = false
	return utterance{text: text}
}

// mayBeUnmarkedPiece reports whether a record directly follows one just like it, with nothing to part the two.
// Some CLIs print the pieces of a message so, and others print whole messages.
func (s *speaker) mayBeUnmarkedPiece(r record, said speech) bool {
	alike := r.kind == s.latestType && bareKeys(r, said) == s.latestKeys && !r.isFlaggedFinal()
	parted := !s.open || s.continued || s.interrupted || said.joins || said.messageID != "" || s.messageID != ""
	// A CLI that marks the pieces of a type marks them all.
	marksPieces := s.inPieces && !r.hasBlockType()
	return alike && !parted && !marksPieces
}

// hearUnmarked tells a piece from a message by how its text follows the text before.
// What remains in doubt is decided by the CLI's result, if one comes.
func (s *speaker) hearUnmarked(r record, said speech) utterance {
	latest := s.latest.String()
	midSentence := isMidSentence(latest, said.text)
	inDoubt := s.chain.Len() > 0
	switch {
	case !inDoubt && r.hasBlockType() && (s.inPieces || midSentence):
		return s.addPiece(said.text)
	case inDoubt:
	case midSentence || r.hasBlockType() && !endsSentence(latest):
		s.chain.WriteString(latest)
	default:
		return s.begin(r, said, utterance{text: said.text, opens: true})
	}
	s.chain.WriteString(said.text)
	s.latest.Reset()
	s.latest.WriteString(said.text)
	s.summary = ""
	return utterance{text: said.text, opens: true, doubtful: true}
}

func (r record) hasBlockType() bool { return r.kind != "" && blockWords.hasAll(r.words) }

func (r record) isFlaggedFinal() bool { return r.isTrue("final", "is_final", "isFinal", "done") }

// isMidSentence reports whether two texts read as if one sentence was cut between them.
func isMidSentence(before, after string) bool {
	first, _ := utf8.DecodeRuneInString(after)
	return strings.HasSuffix(before, " ") || first == ' ' || !endsSentence(before) && !unicode.IsUpper(first)
}

func endsSentence(text string) bool {
	last, _ := utf8.DecodeLastRuneInString(text)
	return strings.ContainsRune(".!?:\n。！？：", last)
}

// complete returns what a text adds to the pieces before it, if it is the whole that they were pieces of.
func (s *speaker) complete(r record, text string) (rest utterance, ok bool) {
	pieces := s.latest.String()
	if more, ok := strings.CutPrefix(text, pieces); ok {
		return s.addPiece(more), true
	}
	switch {
	case r.isTrue("done"): // Ollama's last record may hold the last piece.
		return s.addPiece(text), true
	case overlaps(pieces, text):
		return utterance{}, true
	case s.open && (r.kind == "message_end" || r.kind == "assistant.message"):
		s.latest.Reset()
		s.latest.WriteString(text)
		return utterance{text: text, replaces: true}, true
	}
	return utterance{}, false
}

// isRecap reports whether a whole text is the CLI's repetition of the answer, and not the model's next message.
// A model may well say the same thing twice, but then both records look alike.
func (s *speaker) isRecap(r record, said speech) bool {
	differs := r.kind != s.latestType || bareKeys(r, said) != s.latestKeys
	if r.isFlaggedFinal() || differs && recapWords.hasAny(r.words) {
		return !s.continued
	}
	return differs && (spacing.Remove(said.text) == spacing.Remove(s.latest.String()) || s.repeatsChain(said.text))
}

func (s *speaker) repeatsChain(text string) bool {
	return s.chain.Len() > 0 && strings.HasSuffix(strings.TrimSpace(text), strings.TrimSpace(s.chain.String()))
}

// summarise takes a result. One that repeats text is left to the stream, which knows all the messages so far.
func (s *speaker) summarise(r record, said speech) utterance {
	latest := s.latest.String()
	switch {
	case s.repeatsChain(said.text):
		s.summary = said.text
		return utterance{joinsDoubtful: true}
	case overlaps(latest, said.text) || strings.Contains(said.text, strings.TrimSpace(latest)):
		s.summary = said.text
		return utterance{}
	case said.form == summarySpeech && successWords.has(said.text): // "result": "success" is a status.
		return utterance{}
	}
	return s.begin(r, said, utterance{text: said.text, opens: true, replaces: s.retried && s.open})
}

// noteError takes an error record, which voids the open message if the CLI then asks the model again.
func (s *speaker) noteError(r record) {
	notice := strings.ToLower(r.first("message", "error", "error.message"))
	// An error with a role is the end of the message that was coming in pieces.
	cutPieces := s.inPieces && (r.role() != "" || strings.Contains(notice, "retry"))
	// Codex prints a message that was cut off as if it were whole, and then says that it reconnects.
	s.retried = s.retried || cutPieces || strings.Contains(notice, "reconnect")
	s.interrupted = true
}

// startMessage notes a record that announces a message.
func (s *speaker) startMessage() {
	s.open = s.open && (s.continued || s.retried)
	s.inPieces = false
}

// endMessage notes that the model has done something other than speak.
func (s *speaker) endMessage() {
	s.open = false
	s.retried = false
	s.chain.Reset()
}

func (s *speaker) hasText() bool { return s.latest.Len() > 0 }

// overlaps reports whether one text is the end of the other, white space aside.
func overlaps(a, b string) bool {
	a, b = spacing.Remove(a), spacing.Remove(b)
	return a != "" && b != "" && (strings.HasSuffix(a, b) || strings.HasSuffix(b, a))
}
