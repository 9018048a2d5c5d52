package worker

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
)

// exchange is one successful turn as dialogue.
type exchange struct {
	id, previous turn.ID
	said, answer string
	chars        int
}

// recall returns the conversation's last count exchanges from the log, stopping once it has budget characters.
// Asked for more than there are, it begins with the history that seeded the conversation.
func (a *attempt) recall(ctx context.Context, count, budget int) (past transcript.Past, _ error) {
	if count <= 0 {
		return past, nil
	}
	known := a.recent.get(a.conversation, a.memory.Since)
	var newestFirst []exchange
	chars, id := 0, a.memory.Last
	for id != "" && len(newestFirst) < min(count, a.memory.Turns) && chars <= budget {
		recalled, found := known[id]
		if !found {
			var err error
			if recalled, err = lanes.Persist(ctx, func() (exchange, error) { return a.readExchange(ctx, id) }); ctx.Err() != nil {
				return past, context.Cause(ctx)
			} else if err != nil {
				a.log.Warn().Err(err).Msg("the log has a gap, so the prelude starts after it")
				break
			}
		}
		newestFirst, chars, id = append(newestFirst, recalled), chars+recalled.chars, recalled.previous
	}
	past.Omitted = len(newestFirst) < min(count, a.memory.Turns)
	if count > a.memory.Turns {
		a.recent.put(a.conversation, a.memory.Since, newestFirst, chars)
		if !past.Omitted {
			seed, err := lanes.Persist(ctx, func() ([]turn.Message, error) { return a.seed(ctx) })
			if err != nil && ctx.Err() != nil {
				return past, context.Cause(ctx)
			}
			past.Messages, past.Omitted = slices.Clip(seed), err != nil
		}
	}
	for _, recalled := range slices.Backward(newestFirst) {
		past.Messages = append(past.Messages, turn.Message{Role: turn.User, Content: recalled.said}, turn.Message{Role: turn.Assistant, Content: recalled.answer})
	}
	return past, nil
}

func (a *attempt) readExchange(ctx context.Context, id turn.ID) (exchange, error) {
	entry, err := a.store.Last(ctx, id)
	if err != nil {
		return exchange{}, err
	}
	request, err := a.store.Request(ctx, entry)
	if err != nil {
		return exchange{}, err
	}
	answered, err := a.store.Turn(ctx, entry)
	said := request.Message
	if len(request.Images) > 0 {
		said += fmt.Sprintf("\n(images sent with this message: %d)", len(request.Images))
	}
	return exchange{id: id, previous: entry.Previous, said: said, answer: answered.Text, chars: utf8.RuneCountInString(said) + utf8.RuneCountInString(answered.Text)}, err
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

// recentChars bounds the dialogue that a worker keeps in memory.
const recentChars = 16 << 20

// recentPasts spares a backend that is told the whole conversation each time from reading it all from the log again.
type recentPasts struct {
	mutex sync.Mutex
	// pasts has the least recently used first.
	pasts []recentPast
	chars int
}

type recentPast struct {
	conversation turn.ConversationID
	since        uint64
	exchanges    map[turn.ID]exchange
	chars        int
}

// get returns a map that must not be changed.
func (r *recentPasts) get(conversation turn.ConversationID, since uint64) map[turn.ID]exchange {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, past := range r.pasts {
		if past.conversation == conversation && past.since == since {
			return past.exchanges
		}
	}
	return nil
}

func (r *recentPasts) put(conversation turn.ConversationID, since uint64, exchanges []exchange, chars int) {
	// A short past is quick to read, and leaving those out keeps the list short.
	const shortest, leastCharge = 4, recentChars / 256
	if len(exchanges) < shortest {
		return
	}
	past := recentPast{conversation: conversation, since: since, exchanges: make(map[turn.ID]exchange, len(exchanges)), chars: max(chars, leastCharge)}
	for _, recalled := range exchanges {
		past.exchanges[recalled.id] = recalled
	}
	r.drop(conversation)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.pasts, r.chars = append(r.pasts, past), r.chars+past.chars
	for r.chars > recentChars {
		r.chars -= r.pasts[0].chars
		r.pasts = slices.Delete(r.pasts, 0, 1)
	}
}

func (r *recentPasts) drop(conversation turn.ConversationID) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if index := slices.IndexFunc(r.pasts, func(past recentPast) bool { return past.conversation == conversation }); index >= 0 {
		r.chars -= r.pasts[index].chars
		r.pasts = slices.Delete(r.pasts, index, index+1)
	}
}
