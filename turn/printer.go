package turn

import "strings"

// MessageBreak stands between two messages in a turn's text.
const MessageBreak = "\n\n"

// Printer turns a turn's events, from the first, into text for an output that cannot take text back.
// What it returns adds up to Turn.Text. The zero value is ready to use.
type Printer struct {
	text []byte
	// open says that the current message has text.
	open bool
	// last and beforeLast are where the two latest messages begin in text.
	last, beforeLast int
}

// Print returns what to write for an event. Messages are parted by a blank line, and a lost tail is filled from the
// done event. If voided is true, all text already written no longer counts: say so before writing any more.
func (p *Printer) Print(event Event) (text string, voided bool) {
	switch event.Type {
	case EventAttempt:
		voided = len(p.text) > 0
		*p = Printer{}
	case EventMessage:
		p.open = false
	case EventDiscard:
		if p.open {
			p.text = p.text[:max(p.last-len(MessageBreak), 0)]
			p.open, p.last = false, p.beforeLast
			return p.Text(), true
		}
	case EventDelta:
		text = p.add(event.Text)
	case EventDone:
		if event.Turn != nil && event.Turn.State == Succeeded {
			tail, continues := strings.CutPrefix(event.Turn.Text, p.Text())
			return tail, !continues
		}
	case EventStatus, EventThinking, EventTool:
	}
	return text, voided
}

// Text returns the messages that still count, as the deltas so far gave them.
func (p *Printer) Text() string { return string(p.text) }

// LastMessageAt returns the byte offset in Text at which the latest message begins.
func (p *Printer) LastMessageAt() int { return p.last }

func (p *Printer) add(text string) string {
	if text == "" {
		return ""
	}
	if !p.open && len(p.text) > 0 {
		p.beforeLast, p.last = p.last, len(p.text)+len(MessageBreak)
		text = MessageBreak + text
	}
	p.open = true
	p.text = append(p.text, text...)
	return text
}
