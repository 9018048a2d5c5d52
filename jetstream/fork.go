package jetstream

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/turnpike/turnpike/internal/budget"
	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
)

// ErrForkTooLarge says that a conversation holds more than a fork may copy.
var ErrForkTooLarge = retry.Permanent("the conversation is too large to fork")

// forker copies what one state of a conversation refers to. It reads each turn and each chunk once.
type forker struct {
	store  *Store
	source lanes.Entry
	past   *Past
	// size is the bytes of the copies so far, and limit the most that they may have.
	size, limit   int
	turns, chunks archive
}

// Fork copies a conversation as it was after a successful turn, whose last entry is source. It returns the state that
// the fork starts with, and the copies that this refers to. If the conversation is being erased, or is damaged, the
// error is lanes.ErrAbsent or lanes.ErrMalformed.
func (s *Store) Fork(
	ctx context.Context, source lanes.Entry, limit int, now time.Time,
) (start lanes.ConversationState, _ lanes.Inheritance, _ error) {
	start = source.StateAfter()
	f := forker{store: s, source: source, past: s.Past(start), limit: limit, turns: archive{}, chunks: archive{}}
	start = start.Forked(now)
	if err := f.copyDialogue(ctx, start); err != nil {
		return start, lanes.Inheritance{}, err
	}
	for index, binding := range start.Bindings {
		if err := f.copySession(ctx, binding.Last); err != nil {
			return start, lanes.Inheritance{}, err
		}
		start.Bindings[index].Last = f.copyID(binding.Last)
	}
	start.Last, start.Unfinished = f.copyID(start.Last), f.copyIDs(start.Unfinished)
	return start, lanes.Inheritance{Turns: f.turns.encode(), Chunks: f.chunks.encode()}, nil
}

// copyID returns the id of a turn's copy. It depends on the source, so that no cache can take one fork's for another's.
func (f *forker) copyID(id turn.ID) turn.ID {
	if id == "" {
		return ""
	}
	return copiesOf(id.Account()).Turn(fmt.Sprint(id, " at ", f.source.Seq))
}

func (f *forker) copyIDs(ids []turn.ID) (copies []turn.ID) {
	for _, id := range ids {
		copies = append(copies, f.copyID(id))
	}
	return copies
}

// copyDialogue copies the successes, the turns between them that may have acted, and the seed.
func (f *forker) copyDialogue(ctx context.Context, state lanes.ConversationState) error {
	unfinished := slices.Clone(state.Unfinished)
	for entry, err := range f.past.Successes(ctx, state.Last, func(turn.ID) bool { return false }) {
		if err == nil {
			err = f.copyTurn(ctx, entry)
		}
		if err != nil {
			return err
		}
		unfinished = append(unfinished, entry.Unfinished...)
	}
	for _, id := range unfinished {
		entry, err := f.past.Last(ctx, id)
		if err == nil {
			err = f.copyTurn(ctx, entry)
		}
		if err != nil {
			return err
		}
	}
	if state.Seed == 0 {
		return nil
	}
	history, err := f.past.Seed(ctx, state.Seed)
	if err != nil {
		return err
	}
	holder := lanes.Entry{Turn: turn.Turn{ID: copiesOf(f.source.Turn.ID.Account()).Turn(string(seedKey))}}
	return f.keep(ctx, f.turns, seedKey, encodeCopy(holder, lanes.Payload{Request: &turn.Request{History: history}}))
}

// copyTurn copies what the dialogue needs of the turn that has this last entry.
func (f *forker) copyTurn(ctx context.Context, entry lanes.Entry) error {
	request, err := f.store.Request(ctx, entry)
	if err != nil {
		return err
	}
	answered, err := f.store.Turn(ctx, entry)
	if err != nil {
		return err
	}
	said := turn.Request{
		Message: request.Message, ToolResults: request.ToolResults, Files: request.Files, Images: request.Images,
	}
	original := entry.Turn
	copied := lanes.Entry{
		Turn: turn.Turn{
			ID: f.copyID(original.ID), State: original.State, StopReason: original.StopReason, Model: original.Model,
			FinishedAt: original.FinishedAt,
		},
		Previous: f.copyID(entry.Previous), Unfinished: f.copyIDs(entry.Unfinished),
	}
	// No session kept a turn that was cut or gave no answer, so its attempts must tell the model what it did.
	if original.State != turn.Succeeded || original.StopReason.IsCut() {
		copied.Turn.Attempts = original.Attempts
	}
	// The sessions have the images of any turn that was not cut, and a prelude only counts those.
	if !original.StopReason.IsCut() {
		said.Images = make([]turn.Image, len(request.Images))
	}
	body := encodeCopy(copied, lanes.Payload{Request: &said, Text: answered.Text, Calls: answered.ToolCalls})
	return f.keep(ctx, f.turns, copied.Turn.ID, body)
}

// encodeCopy lays an entry out like the body of a record of the log, with all of its payload inline.
func encodeCopy(entry lanes.Entry, payload lanes.Payload) []byte {
	contents, readers := describePayload(payload)
	return appendParts(append(encode(entry), '\n'), contents, readers)
}

// copySession copies the chunks of a session's file, from that of the turn last back to the file's start.
func (f *forker) copySession(ctx context.Context, last turn.ID) error {
	for last != "" && f.chunks[f.copyID(last)] == nil {
		chunk, err := f.past.Chunk(ctx, last)
		if err != nil {
			return err
		}
		copied, previous, err := transcript.Relink(chunk, f.copyID)
		if err != nil {
			return fmt.Errorf("the session chunk of %s: %w", last, lanes.ErrMalformed)
		}
		if err := f.keep(ctx, f.chunks, f.copyID(last), copied); err != nil {
			return err
		}
		last = previous
	}
	return nil
}

// keep adds a copy to an archive, if the limit and the call's memory budget allow.
func (f *forker) keep(ctx context.Context, copies archive, key turn.ID, data []byte) error {
	if f.size += len(data); f.size > f.limit {
		return ErrForkTooLarge
	}
	copies[key] = data
	return budget.CoverReply(ctx, f.size)
}
