package turn

import "strings"

// MessageBreak stands between two messages in a turn's text.
const MessageBreak = "\n\n"

// Printer turns a turn's events into text for an output that cannot take text back, such as a terminal. Give it every
// event from the first. The pieces that it returns since it last reported a void add up to Turn.Text. The zero value is
// ready to use.
type Printer struct {
	text rope
	// inMessage says that the current message has text.
	inMessage bool
	// last and beforeLast are where the two latest messages begin in text.
	last, beforeLast int
}

// Print returns the text to write for an event. It puts a blank line between messages, and takes from the done event
// whatever lost events left out. If voided is true, all text written so far no longer counts: tell the reader so before
// writing the new text.
func (p *Printer) Print(event Event) (text string, voided bool) {
	switch event.Type {
	case EventAttempt:
		voided = p.text.size > 0
		*p = Printer{}
	case EventMessage:
		p.inMessage = false
	case EventDiscard:
		if p.inMessage {
			kept := strings.Clone(p.Text()[:max(p.last-len(MessageBreak), 0)])
			p.text = rope{}
			p.text.add(kept)
			p.inMessage = false
			p.last = p.beforeLast
			return kept, true
		}
	case EventDelta:
		text = p.add(event.Text)
	case EventDone:
		if event.Turn != nil && event.Turn.State == Succeeded {
			if !p.text.isPrefixOf(event.Turn.Text) {
				return event.Turn.Text, true
			}
			return event.Turn.Text[p.text.size:], false
		}
	case EventStatus, EventThinking, EventTool, EventApproval:
	}
	return text, voided
}

// Text returns the messages that still count, as the deltas so far gave them.
func (p *Printer) Text() string { return p.text.String() }

// LastMessageAt returns the byte offset in Text at which the latest message begins.
func (p *Printer) LastMessageAt() int { return p.last }

func (p *Printer) add(text string) string {
	if text == "" {
		return ""
	}
	if !p.inMessage && p.text.size > 0 {
		p.beforeLast, p.last = p.last, p.text.size+len(MessageBreak)
		text = MessageBreak + text
	}
	p.inMessage = true
	p.text.add(text)
	return text
}
