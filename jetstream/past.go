package jetstream

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"iter"
	"sync"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// Past reads the turns that a conversation's state refers to. They are in the log, except for those that a fork has
// inherited, which are copies in its first entry's payload. It is safe for concurrent use.
type Past struct {
	store *Store
	// fork is the sequence of the entry with the copies, or 0.
	fork uint64
	// mutex guards turns and chunks, which are each read when they are first needed.
	mutex         sync.Mutex
	turns, chunks archive
}

// archive is one part of a lanes.Inheritance. It has the copies by their ids.
type archive map[turn.ID][]byte

// copiesOf returns the conversation in whose name an account's copied turns are. No caller can have it, since its name
// is not UTF-8. A copy cannot keep its id, which a later turn may have again once the original is forgotten.
func copiesOf(account string) turn.ConversationID { return turn.NewConversationID(account, "\xff") }

func isCopy(id turn.ID) bool { return id != "" && id.Conversation() == copiesOf(id.Account()) }

// seedKey has, among the copied turns, the one whose request has the history that the conversation began with.
const seedKey turn.ID = "seed"

// Past returns a reader for the earlier turns of the conversation with this state.
func (s *Store) Past(state lanes.ConversationState) *Past { return &Past{store: s, fork: state.Fork} }

// Last returns a turn's last entry. The store's Turn and Request read a copy's payload as they do any other.
func (p *Past) Last(ctx context.Context, id turn.ID) (lanes.Entry, error) {
	if !isCopy(id) {
		return p.store.Last(ctx, id)
	}
	return p.copiedEntry(ctx, id)
}

// readAhead is how many entries Successes may have read beyond the one that its caller is working on.
const readAhead = 8

// Successes yields the last entry of the success id, then that of the success before it, and so on. It stops at the
// conversation's start, after an error that another try would repeat, or before a turn for which stop reports true.
//
// Each entry names the one before it, so they can only be read one by one. Another goroutine does that, and calls stop,
// while the caller reads their payloads.
func (p *Past) Successes(ctx context.Context, id turn.ID, stop func(turn.ID) bool) iter.Seq2[lanes.Entry, error] {
	return func(yield func(lanes.Entry, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		entries := make(chan lanes.Entry, readAhead)
		var err error
		go func() {
			defer close(entries)
			for next := id; next != "" && !stop(next); {
				var entry lanes.Entry
				if entry, err = retry.Value(ctx, func() (lanes.Entry, error) { return p.Last(ctx, next) }); err != nil {
					return
				}
				select {
				case entries <- entry:
					next = entry.Previous
				case <-ctx.Done():
					err = ctx.Err()
					return
				}
			}
		}()
		defer func() {
			cancel()
			for range entries { //nolint:revive // This waits for the goroutine to end.
			}
		}()
		for entry := range entries {
			if !yield(entry, nil) {
				return
			}
		}
		if err != nil {
			yield(lanes.Entry{}, err)
		}
	}
}

// Chunk returns what a successful turn added to its session's file.
func (p *Past) Chunk(ctx context.Context, id turn.ID) ([]byte, error) {
	if isCopy(id) {
		return p.copied(ctx, &p.chunks, id, func(contents *manifest) *part { return &contents.PastChunks })
	}
	entry, err := p.store.Last(ctx, id)
	if err != nil {
		return nil, err
	}
	return p.store.SessionChunk(ctx, entry)
}

// Seed returns the history that the conversation began with. seq is the state's Seed, which is not 0.
func (p *Past) Seed(ctx context.Context, seq uint64) ([]turn.Message, error) {
	var first lanes.Entry
	var err error
	if seq < p.fork {
		first, err = p.copiedEntry(ctx, seedKey)
	} else {
		first, err = p.store.At(ctx, seq)
	}
	if err != nil {
		return nil, err
	}
	request, err := p.store.Request(ctx, first)
	return request.History, err
}

// OpenCalls returns the ids of the calls at which a conversation ends. Before its first success, those are its seed's.
func (p *Past) OpenCalls(ctx context.Context, state lanes.ConversationState) (ids []string, _ error) {
	if state.Turns > 0 || state.Seed == 0 {
		for _, call := range state.Open {
			ids = append(ids, call.ID)
		}
		return ids, nil
	}
	seed, err := p.Seed(ctx, state.Seed)
	if len(seed) == 0 {
		return nil, err
	}
	return turn.CallIDs(seed[len(seed)-1].ToolCalls), err
}

// copiedEntry decodes a copy, which is laid out like the body of a record of the log.
func (p *Past) copiedEntry(ctx context.Context, key turn.ID) (entry lanes.Entry, _ error) {
	body, err := p.copied(ctx, &p.turns, key, func(contents *manifest) *part { return &contents.PastTurns })
	if err != nil {
		return entry, err
	}
	line, encodedPayload, _ := bytes.Cut(body, []byte{'\n'})
	if turn.Unmarshal(line, &entry) != nil {
		return entry, fmt.Errorf("the copy %s: %w", key, lanes.ErrMalformed)
	}
	entry.Header = lanes.Header{Kind: lanes.Finished, State: entry.Turn.State}
	entry.EncodedPayload = encodedPayload
	return entry, nil
}

// copied returns one copy from an archive, and first reads the archive if it is still nil.
func (p *Past) copied(ctx context.Context, copies *archive, key turn.ID, pick func(*manifest) *part) ([]byte, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if *copies == nil && p.fork != 0 {
		first, err := p.store.At(ctx, p.fork)
		if err != nil {
			return nil, err
		}
		data, err := p.store.readPayload(ctx, first, pick)
		if err != nil {
			return nil, err
		}
		if gob.NewDecoder(bytes.NewReader(data)).Decode(copies) != nil {
			return nil, fmt.Errorf("the copies in %s: %w", first.Turn.ID, lanes.ErrMalformed)
		}
	}
	data, found := (*copies)[key]
	if !found {
		return nil, lanes.ErrAbsent
	}
	return data, nil
}

func (a archive) encode() []byte {
	var data bytes.Buffer
	_ = gob.NewEncoder(&data).Encode(a) // A map of bytes can always be encoded, and a buffer takes every write.
	return data.Bytes()
}
