package chat

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/turnpike/turnpike/internal/budget"
	"github.com/turnpike/turnpike/turn"
)

// Record is what a chat's turn keeps as its metadata.
type Record struct {
	// Request is the digest of a request that had a key.
	Request string `json:"chatRequest,omitempty"`
	// Stored is the request's, and is nil unless the caller may come back to the turn by its id.
	Stored *Stored `json:"response,omitempty"`
	// With Stored come the digest of whose chat it is, and the digest and extent of its messages up to the turn's
	// answer. They spare a request that goes on from the turn the reading of every earlier one.
	Scope  digest `json:"scope,omitzero"`
	Chat   digest `json:"chat,omitzero"`
	Extent extent `json:"extent,omitzero"`
}

// Stored is what a turn's own request does not say about a chat request whose answer can be looked up.
type Stored struct {
	Previous   turn.ID `json:"previous,omitempty"`
	Background bool    `json:"background,omitempty"`
	// InstructionBytes is how much of the system text, from its start, held for this turn alone.
	InstructionBytes int `json:"instructionBytes,omitempty"`
	// Labels and Format are the caller's metadata and its name for the schema, which are only given back.
	Labels map[string]string `json:"labels,omitempty"`
	Format string            `json:"format,omitempty"`
}

// RecordOf returns the zero Record for a turn that has none.
func RecordOf(of turn.Turn) (record Record) {
	if json.Unmarshal(of.Metadata, &record) != nil {
		return Record{}
	}
	return record
}

// Lookup returns a turn whose request asked for it to be stored. Unlike the native API, it shows not even the operator
// another account's turn, since a chat that went on from it would cross accounts.
func (s *Service) Lookup(ctx context.Context, account string, id turn.ID) (turn.Turn, error) {
	absent := turn.Refuse(turn.CodeNotFound,
		`there is no response with the id %.120q; it may have had "store": false, been forgotten, or expired`, id)
	if id.Check() != nil || id.Account() != account {
		return turn.Turn{}, absent
	}
	found, err := s.Dispatcher.Get(ctx, account, id)
	if refusedWith(err, turn.CodeNotFound) || err == nil && RecordOf(found).Stored == nil {
		return turn.Turn{}, absent
	}
	return found, err
}

// storedReader reads the turns that a request refers to. What it reads counts as part of the request: it has room in
// the budget until the request's messages are dropped, and is bounded by the limit on a history.
type storedReader struct {
	service *Service
	account string
	hold    budget.Hold
	// These count what the reader's messages hold. textBytes includes their files.
	textBytes, imageBytes, images int

	answers map[turn.ID]turn.Turn
}

// counting returns a context whose large reads from the store wait for room beside what the reader has already.
func (s *storedReader) counting(ctx context.Context) context.Context {
	return budget.WithReply(ctx, func(ctx context.Context, bytes int64) error { return s.cover(ctx, int(bytes)) })
}

// cover grows the room by doubling, since each growth may have to wait.
func (s *storedReader) cover(ctx context.Context, more int) error {
	room := budget.FreeBytes
	for room < s.textBytes+s.imageBytes+more {
		room *= 2
	}
	return s.hold.Cover(ctx, int64(room))
}

// keep counts a message that was made from a stored turn. It refuses the request once those are too long for any turn.
func (s *storedReader) keep(ctx context.Context, kept Message) error {
	s.textBytes += kept.textBytes()
	for _, file := range kept.Files {
		s.textBytes += len(file.Data)
	}
	limits := s.service.Limits
	if limit := limits.HistoryBytes + limits.FileBytes; s.textBytes > limit {
		return turn.Refuse(turn.CodeTooLarge,
			"the earlier messages that the request refers to have more than %d bytes "+
				"(TURNPIKE_MAX_HISTORY_BYTES and TURNPIKE_MAX_FILE_BYTES)", limit)
	}
	return s.cover(ctx, 0)
}

// answer returns a stored turn that succeeded.
func (s *storedReader) answer(ctx context.Context, id turn.ID) (turn.Turn, error) {
	if known, ok := s.answers[id]; ok {
		return known, nil
	}
	found, err := s.service.Lookup(s.counting(ctx), s.account, id)
	if err != nil {
		return found, err
	}
	if found.State != turn.Succeeded {
		return found, turn.Refuse(turn.CodeInvalid,
			"the response %q has no answer to go on from, since its state is %s", id, found.State)
	}
	if s.answers == nil {
		s.answers = map[turn.ID]turn.Turn{}
	}
	s.answers[id] = found
	return found, nil
}

// resolve replaces each reference in messages with what it names.
func (s *storedReader) resolve(ctx context.Context, messages []Message) error {
	for index, next := range messages {
		if next.Reference == nil {
			continue
		}
		found, err := s.answer(ctx, next.Reference.Turn)
		if err != nil {
			return err
		}
		switch call := next.Reference.Call; {
		case call == 0:
			messages[index].Text = found.Text
		case call <= len(found.ToolCalls):
			messages[index].Calls = slices.Clone(found.ToolCalls[call-1 : call])
		default:
			return turn.Refuse(turn.CodeNotFound, "the response %q has no call number %d", found.ID, call)
		}
		if err := s.keep(ctx, messages[index]); err != nil {
			return err
		}
	}
	return nil
}
