package turn

import "strings"

// Printer turns a turn's events, from the first, into text for an output that cannot take text back.
// The zero value is ready to use.
type Printer struct {
	message strings.Builder // what went out of the current message
	printed bool            // whether text that still counts went out
}

// Print returns what to write for an event. Messages are parted by a blank line, and a lost tail is filled from the
// done event. If voided is true, text already written no longer counts: say so before writing any more.
func (p *Printer) Print(event Event) (text string, voided bool) {
	switch event.Type {
	case EventAttempt:
		voided = p.printed
		*p = Printer{}
	case EventMessage:
		p.message.Reset()
	case EventDiscard:
		if voided = p.message.Len() > 0; voided {
			*p = Printer{}
		}
	case EventDelta:
		text = p.add(event.Text)
	case EventDone:
		if event.Turn == nil || event.Turn.State != Succeeded {
			break
		}
		tail, continues := strings.CutPrefix(event.Turn.Text, p.message.String())
		if voided = !continues && strings.TrimSpace(p.message.String()) != strings.TrimSpace(event.Turn.Text); voided {
			*p = Printer{}
		}
		if continues || voided {
			text = p.add(tail)
		}
	case EventStatus, EventThinking, EventTool:
	}
	return text, voided
}

func (p *Printer) add(text string) string {
	if text == "" {
		return ""
	}
	opensLaterMessage := p.printed && p.message.Len() == 0
	p.message.WriteString(text)
	p.printed = true
	if opensLaterMessage {
		return "\n\n" + text
	}
	return text
}
