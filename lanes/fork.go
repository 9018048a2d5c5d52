package lanes

import (
	"slices"
	"time"
)

// Inheritance is what a fork takes from the conversation that it was forked from. It is a copy, which is stored with
// the fork's first entry, so that either conversation can be erased without the other.
type Inheritance struct {
	// Turns has the messages and answers, and Chunks the session files. Only the store reads their encoding.
	Turns, Chunks []byte
}

// Size returns the bytes of the copy.
func (i Inheritance) Size() int { return len(i.Turns) + len(i.Chunks) }

// Forked returns the state with which a fork of the conversation starts. Its ids still name the original turns.
// A session whose file is not stored stays behind, since both conversations would write to the one that its host has.
func (s ConversationState) Forked(now time.Time) ConversationState {
	s.Revision, s.Since, s.Order, s.Fence = 0, 0, 0, 0
	s.Forgotten = false
	s.At = now // However old the turn is, the new conversation has not been idle.
	s.Needs |= NeedFork
	s.Bindings = slices.DeleteFunc(slices.Clone(s.Bindings), func(b Binding) bool { return b.File.Size == 0 })
	for index := range s.Bindings {
		s.Bindings[index].Worker = "" // No worker has a process for the fork.
	}
	return s
}

// StateAfter returns the conversation's state after a successful entry's turn. The entry must have a Conversation.
func (e Entry) StateAfter() ConversationState {
	state, _ := e.Conversation.Over(ConversationState{})
	return state
}

// Finds returns the conversation's state as the entry's turn finds it, given the stored one. Those differ only for the
// turn that makes a fork.
func (e Entry) Finds(stored ConversationState) ConversationState {
	state, _ := stored.startedAs(e.forkStart())
	return state
}

// forkStart returns the state with which the entry's turn starts its conversation, or nil if it makes no fork.
func (e Entry) forkStart() *ConversationState {
	if e.Plan.Start == nil {
		return nil
	}
	start := *e.Plan.Start
	start.Fork = e.Plan.Accepted
	return &start
}

// startedAs replaces the state of a conversation that has no past yet with a fork's start, which may be nil.
func (s ConversationState) startedAs(start *ConversationState) (_ ConversationState, changed bool) {
	if start == nil || s.hasPast() {
		return s, false
	}
	started := *start
	started.Revision, started.Since = s.Revision, s.Since
	return started, true
}

func (s ConversationState) hasPast() bool { return s.Turns > 0 || s.Seed != 0 || s.Fork != 0 }

// bringsPast reports whether the turn must be its conversation's first, because it brings a history or makes a fork.
func (p Plan) bringsPast() bool { return p.Seeds || p.Start != nil }
