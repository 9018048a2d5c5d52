package chat

import (
	"context"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

// previousTurn is a stored turn with its request.
type previousTurn struct {
	turn    turn.Turn
	request turn.Request
}

// behindPrevious returns messages behind the system messages and the answer of the request's Previous. That is all
// that it takes to go on in that turn's conversation. If more turns out to be needed, recall reads it.
func (r *run) behindPrevious(ctx context.Context, messages []Message) ([]Message, error) {
	answered, err := r.stored.answer(ctx, r.request.Previous)
	if err != nil {
		return nil, err
	}
	asked, err := r.service.Dispatcher.Request(r.stored.counting(ctx), r.request.Account, answered.ID)
	if err != nil {
		return nil, err
	}
	r.previous = &previousTurn{turn: answered, request: asked}
	if r.request.KeepsTools {
		r.base.Tools = asked.Tools
	}

	_, system := SplitSystem(asked, *RecordOf(answered).Stored)
	system, messages = withoutRepeatedSystem(system, messages), withoutRepeatedAnswer(answered, messages)
	opening := []Message{{Role: System, Text: system}, answerOf(answered)}
	if opening[1].isEmpty() {
		opening[1].Text = "(no answer)" // An empty message would be dropped, and the past with it.
	}
	if (Message{Role: turn.User, Text: asked.Message}).isReset() && answered.Model == "" {
		opening = slices.Insert(opening, 1, Message{Role: turn.User, Text: asked.Message})
	}
	return append(opening, messages...), nil
}

// withoutRepeatedSystem returns the system text that a request inherits, less what its own messages say again. Some
// SDKs send theirs with every request, so the text would otherwise grow with each, and a CLI would restart for it.
func withoutRepeatedSystem(inherited string, messages []Message) string {
	own := systemText(messages)
	if own == inherited {
		return ""
	}
	if own == "" {
		return inherited
	}
	return strings.TrimSuffix(inherited, paragraph+own)
}

// withoutRepeatedAnswer drops the parts of an answer that some SDKs send again ahead of what is new.
func withoutRepeatedAnswer(answered turn.Turn, messages []Message) []Message {
	calls := turn.CallIDs(answered.ToolCalls)
	isNewCall := func(call turn.ToolCall) bool { return !slices.Contains(calls, call.ID) }
	firstNew := slices.IndexFunc(messages, func(next Message) bool {
		repeats := next.Role == turn.Assistant && len(next.Images) == 0 &&
			(next.Text == "" || next.Text == answered.Text) && !slices.ContainsFunc(next.Calls, isNewCall)
		return !repeats && next.Role != System && !next.isEmpty()
	})
	if firstNew < 0 {
		return messages
	}
	kept := slices.DeleteFunc(slices.Clone(messages[:firstNew]), func(next Message) bool { return next.Role != System })
	return append(kept, messages[firstNew:]...)
}

// SplitSystem returns the two parts of a stored request's system text: its Instructions, and its system messages.
func SplitSystem(asked turn.Request, stored Stored) (instructions, messages string) {
	at := max(0, min(stored.InstructionBytes, len(asked.System)))
	return asked.System[:at], strings.TrimPrefix(asked.System[at:], paragraph)
}

// chatDigest returns the digest of the messages before the turn's answer, unless those were in another scope.
func (p *previousTurn) chatDigest(scope digest) (_ digest, known bool) {
	if p == nil {
		return digest{}, false
	}
	record := RecordOf(p.turn)
	return record.Chat, record.Scope == scope
}

// hintFor returns the hint that leads to the turn, or the zero hint if its conversation is of no use to a request.
func (p *previousTurn) hintFor(dialogue Dialogue, base turn.Request) hint {
	if p == nil || p.request.Stateless || p.request.Agent != base.Agent || len(dialogue.past) != 1 {
		return hint{}
	}
	if last := dialogue.past[0]; last.Text != p.turn.Text || len(last.Calls) != len(p.turn.ToolCalls) {
		return hint{} // The request has added to the answer.
	}
	return hint{
		Turn: p.turn.ID, Answer: p.turn.ID, Conversation: p.turn.Conversation,
		Session: keptSession(p.turn), Model: p.request.Model, At: p.turn.CreatedAt,
		Portable: p.turn.Session != nil && p.turn.Session.Portable,
	}
}
