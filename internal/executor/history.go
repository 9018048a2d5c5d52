package executor

import (
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
)

// history reads a conversation's earlier turns from the log, as dialogue.
type history struct {
	store        *jetstream.Store
	past         *jetstream.Past
	cache        *historyCache
	log          *zerolog.Logger
	conversation turn.ConversationID
	witness      witness
}

// cached returns what the cache has of the conversation, unless that was read from another log.
func (h history) cached(ctx context.Context, state lanes.ConversationState) cachedConversation {
	cached := h.cache.get(h.conversation, originOf(state))
	if cached.id == "" {
		return cached
	}
	if entry, err := h.store.At(ctx, cached.witness.seq); err != nil || witnessOf(entry) != cached.witness {
		return cachedConversation{}
	}
	return cached
}

// since returns the exchanges that came after a session's latest turn. If they exceed budget characters, it stops
// short of the oldest.
func (h history) since(
	ctx context.Context, state lanes.ConversationState, session lanes.Binding, budget int,
) (transcript.Past, error) {
	count := state.Turns - session.Turns
	if count <= 0 {
		return transcript.Past{}, nil
	}
	newestFirst, err := h.newestExchanges(ctx, state, h.cached(ctx, state), count, budget)
	return transcript.Past{Messages: dialogueOf(newestFirst), Omitted: len(newestFirst) < count}, err
}

// whole is like since for a session that knows nothing. It begins with the history that seeded the conversation, which
// is ownSeed if the running turn's request has one.
func (h history) whole(
	ctx context.Context, state lanes.ConversationState, ownSeed []turn.Message, budget int,
) (transcript.Past, error) {
	cached := h.cached(ctx, state)
	newestFirst, err := h.newestExchanges(ctx, state, cached, state.Turns, budget)
	if err != nil {
		return transcript.Past{}, err
	}
	past := transcript.Past{Messages: dialogueOf(newestFirst), Omitted: len(newestFirst) < state.Turns}
	var storedSeed []turn.Message
	switch {
	case past.Omitted:
	case len(ownSeed) > 0:
		past.Messages = slices.Concat(withFilesInline(ownSeed), past.Messages)
	case state.Seed != 0:
		if storedSeed, err = h.seed(ctx, state, cached); err != nil && ctx.Err() != nil {
			return transcript.Past{}, context.Cause(ctx)
		}
		past.Messages, past.Omitted = slices.Concat(storedSeed, past.Messages), err != nil
	}
	h.cache.put(h.conversation, originOf(state), h.witness, storedSeed, newestFirst)
	return past, nil
}

// seed returns the history that an earlier turn began the conversation with.
func (h history) seed(
	ctx context.Context, state lanes.ConversationState, cached cachedConversation,
) ([]turn.Message, error) {
	if cached.seed != nil {
		return cached.seed, nil
	}
	seed, err := retry.Value(ctx, func() ([]turn.Message, error) { return h.past.Seed(ctx, state.Seed) })
	return withFilesInline(seed), err
}

func withFilesInline(messages []turn.Message) (inlined []turn.Message) {
	for _, message := range messages {
		inlined = append(inlined, transcript.InlineFiles(message))
	}
	return inlined
}

func dialogueOf(newestFirst []exchange) (messages []turn.Message) {
	for _, exchange := range slices.Backward(newestFirst) {
		messages = append(messages, exchange.messages...)
	}
	return messages
}

// newestExchanges returns the latest exchanges, until it has count of them or they take over budget characters.
func (h history) newestExchanges(
	ctx context.Context, state lanes.ConversationState, cached cachedConversation, count, budget int,
) (newestFirst []exchange, _ error) {
	chars, fileBytes := 0, 0
	for next := range h.backward(ctx, state, cached, count) {
		if fileBytes += next.fileBytes; fileBytes > maxPastFileBytes && next.fileBytes > 0 {
			next = next.withoutFileData()
		}
		newestFirst = append(newestFirst, next)
		if chars += next.chars; chars > budget {
			break
		}
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return newestFirst, nil
}

// backward yields the latest count exchanges, newest first. What it yields after ctx has ended is void.
func (h history) backward(
	ctx context.Context, state lanes.ConversationState, cached cachedConversation, count int,
) iter.Seq[exchange] {
	return func(yield func(exchange) bool) {
		// A lost entry breaks the chain, and only then is the whole conversation read to find what lies before it.
		successes := sync.OnceValue(func() map[int]turn.ID { return h.findSuccesses(ctx, state.Since) })
		id, yielded := state.Last, 0
		give := func(next exchange) bool {
			id = next.previous
			yielded++
			return yield(next)
		}
		for yielded < count && ctx.Err() == nil {
			if id == "" {
				id = successes()[state.Turns-yielded]
			}
			known, isCached := cached.exchanges[id]
			if isCached || id == "" {
				if !isCached {
					known = h.exchangeOf(ctx, id, lanes.Entry{})
				}
				if !give(known) {
					return
				}
				continue
			}
			unread := count - yielded
			stop := func(id turn.ID) bool {
				_, isCached := cached.exchanges[id]
				unread--
				return isCached || unread < 0
			}
			for entry, err := range h.past.Successes(ctx, id, stop) {
				if err != nil {
					entry = lanes.Entry{}
				}
				if !give(h.exchangeOf(ctx, id, entry)) {
					return
				}
			}
		}
	}
}

// findSuccesses returns the successes after a sequence that the log still has, by their number counted from 1.
func (h history) findSuccesses(ctx context.Context, seq uint64) map[int]turn.ID {
	h.log.Warn().Msg("the log has lost part of the conversation, so the prelude goes without that")
	successes := map[int]turn.ID{}
	for {
		entry, err := retry.Value(ctx, func() (lanes.Entry, error) { return h.store.Next(ctx, h.conversation, seq) })
		if err != nil {
			return successes
		}
		if entry.Conversation != nil && entry.Conversation.Last == entry.Turn.ID {
			successes[entry.Conversation.Turns] = entry.Turn.ID
		}
		seq = entry.Seq
	}
}
