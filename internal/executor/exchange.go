package executor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
)

// lostMessage stands for a message that the log has lost.
const lostMessage = "(this message was lost)"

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
