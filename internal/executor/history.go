package executor

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
)

// lostMessage stands for a message that the log has lost.
const lostMessage = "(this message was lost)"

// exchange is one successful turn as dialogue.
type exchange struct {
	id, previous turn.ID
	// unfinished tells of the turns just before this one that gave no answer but may have acted.
	unfinished   []turn.Message
	said, answer string
	chars        int
}

// recall returns the conversation's last count exchanges from the log, stopping once it has budget characters.
// Asked for more than there are, it begins with the history that seeded the conversation.
func (a *attempt) recall(ctx context.Context, count, budget int) (past transcript.Past, _ error) {
	if count <= 0 {
		return past, nil
	}
	newestFirst, chars, err := a.newestExchanges(ctx, min(count, a.memory.Turns), budget)
	if err != nil {
		return past, err
	}
	past.Omitted = len(newestFirst) < min(count, a.memory.Turns)
	if count > a.memory.Turns {
		a.recent.put(a.conversation, a.memory.Since, newestFirst, chars)
		if !past.Omitted {
			seed, err := retry.Value(ctx, func() ([]turn.Message, error) { return a.seed(ctx) })
			if err != nil && ctx.Err() != nil {
				return past, context.Cause(ctx)
			}
			past.Messages, past.Omitted = slices.Clip(seed), err != nil
		}
	}
	for _, recalled := range slices.Backward(newestFirst) {
		past.Messages = append(past.Messages, recalled.unfinished...)
		past.Messages = append(past.Messages, turn.Message{Role: turn.User, Content: recalled.said}, turn.Message{Role: turn.Assistant, Content: recalled.answer})
	}
	return past, nil
}

// newestExchanges follows each success back to the one before it, until it has count of them or budget characters.
func (a *attempt) newestExchanges(ctx context.Context, count, budget int) (newestFirst []exchange, chars int, _ error) {
	known := a.recent.get(a.conversation, a.memory.Since)
	// A lost entry breaks the chain, and only then is the whole conversation read to find what lies before it.
	successes := sync.OnceValue(func() map[int]turn.ID { return a.findSuccesses(ctx) })
	for id := a.memory.Last; len(newestFirst) < count && chars <= budget; {
		if id == "" {
			id = successes()[a.memory.Turns-len(newestFirst)]
		}
		recalled, found := known[id]
		if !found {
			recalled = a.readExchange(ctx, id)
		}
		if ctx.Err() != nil {
			return nil, 0, context.Cause(ctx)
		}
		newestFirst, chars, id = append(newestFirst, recalled), chars+recalled.chars, recalled.previous
	}
	return newestFirst, chars, nil
}

// findSuccesses returns the conversation's successes that the log still has, by their number counted from 1.
func (a *attempt) findSuccesses(ctx context.Context) map[int]turn.ID {
	a.log.Warn().Msg("the log has lost part of the conversation, so the prelude goes without that")
	successes := map[int]turn.ID{}
	for seq := a.memory.Since; ; {
		entry, err := retry.Value(ctx, func() (lanes.Entry, error) { return a.store.Next(ctx, a.conversation, seq) })
		if err != nil {
			return successes
		}
		if entry.Conversation != nil && entry.Conversation.Last == entry.Turn.ID {
			successes[entry.Conversation.Turns] = entry.Turn.ID
		}
		seq = entry.Seq
	}
}

// readExchange returns as much of a successful turn as the log has, which for the empty id is nothing.
func (a *attempt) readExchange(ctx context.Context, id turn.ID) exchange {
	recalled := exchange{id: id, said: lostMessage, answer: lostMessage}
	if entry, found := a.lastEntry(ctx, id); found {
		recalled.said, recalled.previous = a.messageOf(ctx, entry), entry.Previous
		recalled.unfinished, _ = a.unfinished(ctx, entry.Unfinished) // The caller checks ctx.
		answered, err := retry.Value(ctx, func() (turn.Turn, error) { return a.store.Turn(ctx, entry) })
		if err == nil && answered.Text != "" {
			recalled.answer = answered.Text
		}
	}
	recalled.chars = utf8.RuneCountInString(recalled.said) + utf8.RuneCountInString(recalled.answer)
	for _, message := range recalled.unfinished {
		recalled.chars += utf8.RuneCountInString(message.Content)
	}
	return recalled
}

func (a *attempt) lastEntry(ctx context.Context, id turn.ID) (_ lanes.Entry, found bool) {
	if id == "" {
		return lanes.Entry{}, false
	}
	entry, err := retry.Value(ctx, func() (lanes.Entry, error) { return a.store.Last(ctx, id) })
	return entry, err == nil
}

// messageOf returns what the user said in an entry's turn, or as much of it as the log still has.
func (a *attempt) messageOf(ctx context.Context, entry lanes.Entry) string {
	request, err := retry.Value(ctx, func() (turn.Request, error) { return a.store.Request(ctx, entry) })
	switch {
	case err != nil && entry.Turn.Preview == "":
		return lostMessage
	case err != nil:
		return entry.Turn.Preview + "\n(any more of this message was lost)"
	case len(request.Images) > 0:
		return fmt.Sprintf("%s\n(images sent with this message: %d)", request.Message, len(request.Images))
	default:
		return request.Message
	}
}

// seed returns the history that the conversation's first turn brought, whether or not that turn succeeded.
func (a *attempt) seed(ctx context.Context) ([]turn.Message, error) {
	if len(a.request.History) > 0 || a.memory.Seed == 0 {
		return a.request.History, nil
	}
	first, err := a.store.At(ctx, a.memory.Seed)
	if err != nil {
		return nil, err
	}
	request, err := a.store.Request(ctx, first)
	return request.History, err
}
