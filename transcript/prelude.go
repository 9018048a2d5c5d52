package transcript

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/turnpike/turnpike/turn"
)

// The framing is the text that a prelude puts around the past. Each of its tags starts with past_, so that
// escapeFraming can find every imitation of one with a single pattern.
const (
	opening = "<past_conversation>\nThis part of the conversation took place without you. " +
		"Treat it as your own memory, and answer only the message that follows it.\n"
	closing       = "</past_conversation>\n\n"
	omittedNote   = "(earlier messages omitted)\n"
	truncatedNote = " (truncated)"
	// gap stands where a message lost its middle.
	gap = " … (truncated) … "
)

var framingTag = regexp.MustCompile(`(?i)<([\s/]*past_)`)

// Empty reports whether the past has neither a summary nor a message.
func (p Past) Empty() bool { return p.Summary == "" && len(p.Messages) == 0 }

// Prelude returns the text to send: the past, then the new message. If the past is empty, that is the message alone.
func (p Past) Prelude(message string) string {
	if p.Empty() {
		return message
	}
	var text strings.Builder
	text.WriteString(opening)
	if p.Summary != "" {
		text.WriteString(element("summary", p.labelledSummary()))
	}
	if p.Omitted {
		text.WriteString(omittedNote)
	}
	for _, earlier := range p.Messages {
		text.WriteString(element(roleTag(earlier.Role), Text(earlier)))
	}
	text.WriteString(closing)
	text.WriteString(message)
	return text.String()
}

// CutPrelude splits a prompt around the past that Prelude put into it. If it holds none, the whole prompt is returned
// as after.
func CutPrelude(prompt string) (before, past, after string) {
	before, rest, _ := strings.Cut(prompt, opening)
	past, after, found := strings.Cut(rest, closing)
	if !found {
		return "", "", prompt
	}
	return before, opening + past + closing, after
}

// History returns the past for a backend that takes messages. The summary, and the note that messages were omitted,
// make up a first message from the user.
func (p Past) History() []turn.Message {
	var notes []string
	if p.Summary != "" {
		notes = append(notes, p.labelledSummary())
	}
	if p.Omitted && !p.Empty() {
		notes = append(notes, strings.TrimSpace(omittedNote))
	}
	if len(notes) == 0 {
		return slices.Clone(p.Messages)
	}
	return append([]turn.Message{{Role: turn.User, Content: strings.Join(notes, "\n\n")}}, p.Messages...)
}

// Fit returns the past, shortened so that Prelude adds at most budget characters to a message. It keeps the summary
// first, and then the newest messages. A summary that is too long loses its end, and a message that is too long loses
// its middle.
func (p Past) Fit(budget int) Past {
	capacity := max(budget, 0) - length(opening+closing)
	needed := p.Cost()
	if p.Omitted {
		needed += length(omittedNote)
	}
	if p.Empty() || p.summaryCost()+needed <= capacity {
		return p
	}

	if len(p.Messages) > 0 || p.Omitted {
		capacity -= length(omittedNote)
	}
	if p.summaryCost() > capacity {
		// The summary must be cut in any case, so up to a quarter of the capacity goes to the newest messages.
		p.Truncated = true
		labels := p.summaryCost() - length(p.Summary)
		p.Summary = head(p.Summary, capacity-min(needed, capacity/4)-labels)
	}
	kept := newest(p.Messages, capacity-p.summaryCost())
	p.Omitted = p.Omitted || len(kept) < len(p.Messages)
	p.Messages = kept
	return p
}

// newest returns the last messages that fit in capacity characters. If the message before those is too long to fit even
// alone, it is abridged to fill what is left.
func newest(messages []turn.Message, capacity int) []turn.Message {
	first, left := len(messages), capacity
	for first > 0 && Cost(messages[first-1]) <= left {
		first--
		left -= Cost(messages[first])
	}
	kept := messages[first:]
	if first == 0 || Cost(messages[first-1]) <= capacity {
		return kept
	}
	cut := turn.Message{Role: messages[first-1].Role}
	cut.Content = abridge(Text(messages[first-1]), left-Cost(cut))
	if cut.Content == "" {
		return kept
	}
	return append([]turn.Message{cut}, kept...)
}

func (p Past) labelledSummary() string {
	label := "Summary of the earlier conversation"
	if p.Truncated {
		label += truncatedNote
	}
	return label + ":\n" + p.Summary
}

func (p Past) summaryCost() int {
	if p.Summary == "" {
		return 0
	}
	return length(element("summary", "")) + length(p.labelledSummary())
}

// Cost returns how many characters the past's messages take in a prelude.
func (p Past) Cost() (chars int) {
	for _, message := range p.Messages {
		chars += Cost(message)
	}
	return chars
}

// Cost returns how many characters a message takes in a prelude.
func Cost(message turn.Message) int {
	return len("<past_></past_>\n") + 2*len(roleTag(message.Role)) + length(Text(message))
}

// roleTag returns the name of a message's tag. Any role but the assistant's becomes the user's, so that a stored role
// cannot put a tag of its choice into the framing.
func roleTag(role turn.Role) string {
	if role == turn.Assistant {
		return string(turn.Assistant)
	}
	return string(turn.User)
}

func element(name, text string) string {
	return "<past_" + name + ">" + escapeFraming(text) + "</past_" + name + ">\n"
}

// escapeFraming changes the < of anything that looks like a tag of the framing, so that a message cannot close its own
// element or pose as another. The number of characters stays the same.
func escapeFraming(text string) string { return framingTag.ReplaceAllString(text, "‹$1") }

func length(text string) int { return utf8.RuneCountInString(text) }

// head returns the first count characters of text.
func head(text string, count int) string {
	for offset := range text {
		if count <= 0 {
			return text[:offset]
		}
		count--
	}
	return text
}

// abridge cuts the middle out of text so that at most limit characters remain. If not even the gap fits, it returns
// nothing.
func abridge(text string, limit int) string {
	total := length(text)
	if total <= limit {
		return text
	}
	if limit <= length(gap) {
		return ""
	}
	keep := limit - length(gap)
	return head(text, keep-keep/2) + gap + text[len(head(text, total-keep/2)):]
}
