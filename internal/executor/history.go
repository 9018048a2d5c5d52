package executor

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
)

// lostMessage stands for a message that the log has lost.
const lostMessage = "(this message was lost)"

// history reads a conversation's earlier turns from the log, as dialogue.
type history struct {
	store        *jetstream.Store
	past         *jetstream.Past
	cache        *historyCache
	log          *zerolog.Logger
	conversation turn.ConversationID
}

// exchange is one successful turn as dialogue.
type exchange struct {
	// id is the turn, and previous is the success before it.
	id, previous turn.ID
	// messages ends with the turn's message and its answer. Before those come any turns since previous that gave no
	// answer but may have acted.
	messages []turn.Message
	// chars is what the messages take of a prelude.
	chars int
	// fileBytes is the size of the PDFs in messages.
	fileBytes int
	// cutBy is the provider that answered, if the answer was cut short.
	cutBy     string
	hasImages bool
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
	newestFirst, err := h.newestExchanges(ctx, state, count, budget)
	return transcript.Past{Messages: dialogueOf(newestFirst), Omitted: len(newestFirst) < count}, err
}

// whole is like since for a session that knows nothing. It begins with the history that seeded the conversation, which
// is ownSeed if the running turn's request has one.
func (h history) whole(
	ctx context.Context, state lanes.ConversationState, ownSeed []turn.Message, budget int,
) (transcript.Past, error) {
	newestFirst, err := h.newestExchanges(ctx, state, state.Turns, budget)
	if err != nil {
		return transcript.Past{}, err
	}
	h.cache.put(h.conversation, state.Since, newestFirst)
	past := transcript.Past{Messages: dialogueOf(newestFirst), Omitted: len(newestFirst) < state.Turns}
	if past.Omitted {
		return past, nil
	}
	seed := ownSeed
	if len(seed) == 0 && state.Seed != 0 {
		seed, err = retry.Value(ctx, func() ([]turn.Message, error) { return h.past.Seed(ctx, state.Seed) })
		if err != nil && ctx.Err() != nil {
			return transcript.Past{}, context.Cause(ctx)
		}
		past.Omitted = err != nil
	}
	past.Messages = slices.Concat(seed, past.Messages)
	for index := range seed {
		past.Messages[index] = transcript.InlineFiles(seed[index])
	}
	return past, nil
}

func dialogueOf(newestFirst []exchange) (messages []turn.Message) {
	for _, exchange := range slices.Backward(newestFirst) {
		messages = append(messages, exchange.messages...)
	}
	return messages
}

// newestExchanges returns the latest exchanges, until it has count of them or they take over budget characters.
func (h history) newestExchanges(
	ctx context.Context, state lanes.ConversationState, count, budget int,
) (newestFirst []exchange, _ error) {
	chars, fileBytes := 0, 0
	for next := range h.backward(ctx, state, count) {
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
func (h history) backward(ctx context.Context, state lanes.ConversationState, count int) iter.Seq[exchange] {
	return func(yield func(exchange) bool) {
		cached := h.cache.get(h.conversation, state.Since)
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
			known, isCached := cached[id]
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
				_, isCached := cached[id]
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

// withoutFileData returns the exchange with only the names of its PDFs, for when no prompt has room for them.
func (e exchange) withoutFileData() exchange {
	e.messages = slices.Clone(e.messages)
	for index, message := range e.messages {
		e.messages[index].Files = nil
		for _, file := range message.Files {
			e.messages[index].Files = append(e.messages[index].Files, turn.File{Name: file.Name})
		}
	}
	e.fileBytes = 0
	return e
}

// exchangeOf returns as much of a successful turn as the log has. entry is its last, or the zero entry if that is lost.
func (h history) exchangeOf(ctx context.Context, id turn.ID, entry lanes.Entry) exchange {
	said, images := h.messageOf(ctx, entry)
	read := exchange{id: id, previous: entry.Previous, hasImages: len(images) > 0}
	if entry.Turn.StopReason.IsCut() {
		read.cutBy, _ = turn.SplitModel(entry.Turn.Model)
	}
	read.messages = append(h.unfinishedTurns(ctx, entry.Unfinished), said, h.answerOf(ctx, entry))
	for _, message := range read.messages {
		read.chars += transcript.Cost(message)
		for _, file := range message.Files {
			read.fileBytes += len(file.Data)
		}
	}
	return read
}

// lastEntry returns the zero entry for a turn that the log has lost.
func (h history) lastEntry(ctx context.Context, id turn.ID) lanes.Entry {
	if id == "" {
		return lanes.Entry{}
	}
	entry, err := retry.Value(ctx, func() (lanes.Entry, error) { return h.past.Last(ctx, id) })
	if err != nil {
		return lanes.Entry{}
	}
	return entry
}

// messageOf returns what the user said in an entry's turn, or as much of it as the log still has.
func (h history) messageOf(ctx context.Context, entry lanes.Entry) (turn.Message, []turn.Image) {
	lost := turn.Message{Role: turn.User, Content: lostMessage}
	if entry.Turn.ID == "" {
		return lost, nil
	}
	request, err := retry.Value(ctx, func() (turn.Request, error) { return h.store.Request(ctx, entry) })
	if err != nil {
		if entry.Turn.Preview != "" {
			lost.Content = entry.Turn.Preview + "\n(any more of this message was lost)"
		}
		return lost, nil
	}
	said := ownMessage(request)
	if len(request.Images) > 0 {
		said.Content += fmt.Sprintf("\n(images sent with this message: %d)", len(request.Images))
	}
	return said, request.Images
}

func (h history) imagesOf(ctx context.Context, id turn.ID) []turn.Image {
	_, images := h.messageOf(ctx, h.lastEntry(ctx, id))
	return images
}

// answerOf returns what the model said in a successful entry's turn.
func (h history) answerOf(ctx context.Context, entry lanes.Entry) turn.Message {
	answered, err := retry.Value(ctx, func() (turn.Turn, error) { return h.store.Turn(ctx, entry) })
	answer := turn.Message{Role: turn.Assistant, Content: answered.Text, ToolCalls: answered.ToolCalls}
	wasCut := answered.StopReason.IsCut()
	switch {
	case err != nil || entry.Turn.ID == "":
		answer.Content = lostMessage
	case wasCut && answered.MayHaveActed():
		// No session kept this turn, so nothing else tells the model what it did.
		answer.Content = describeCut(h.startedCalls(ctx, entry)) + answer.Content
	case wasCut && strings.TrimSpace(answer.Content) == "":
		answer.Content = "(this answer was ended before its first word)"
	}
	return answer
}
