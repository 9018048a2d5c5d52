package lanes

import (
	"slices"
	"time"

	"github.com/turnpike/turnpike/turn"
)

const (
	maxBindings   = 8
	maxUnfinished = 8
)

// ConversationState is what a conversation keeps between turns. A worker writes it only as part of a finished entry, so
// one whose turn was taken over cannot write it. The scheduler copies it to the sessions bucket before it issues the
// next turn's ticket.
type ConversationState struct {
	// Revision is that of the bucket's value from which this one was derived.
	Revision uint64 `json:"revision,omitempty"`
	// Since is the log sequence of the latest reset or forget. Nothing before it reaches a model again.
	Since     uint64 `json:"since,omitempty"`
	Forgotten bool   `json:"forgotten,omitempty"`
	// Seed is the accepted entry whose request has the history that the conversation began with.
	Seed uint64 `json:"seed,omitempty"`
	// Fork is the accepted entry with the Inheritance that the conversation began with. Seed is then a part of that.
	Fork uint64 `json:"fork,omitempty"`
	// Start is set only in an addition. It is the state that a fork starts with, though its first turn gave no answer.
	Start *ConversationState `json:"start,omitempty"`
	// Last is the latest success, with its Fence and the time At which it finished. Turns counts the successes since
	// the latest reset or forget.
	Last  turn.ID   `json:"last,omitempty"`
	Turns int       `json:"turns,omitempty"`
	Fence uint64    `json:"fence,omitempty"`
	At    time.Time `json:"at,omitzero"`
	// Order is the highest Turn.Order that has succeeded.
	Order uint64     `json:"order,omitempty"`
	Think turn.Think `json:"think,omitempty"`
	// Unfinished lists the turns since the latest success that gave no answer but may have acted, oldest first.
	Unfinished []turn.ID `json:"unfinished,omitempty"`
	// Open lists the calls with which the latest success ended, and which wait for their results.
	Open []OpenCall `json:"open,omitempty"`
	// Restarts lists what the next attempt on a provider must not repeat, oldest first.
	Restarts []Restart `json:"restarts,omitempty"`
	// Needs are those of the turns that the state refers to. Whoever continues the conversation must read those turns.
	Needs Needs `json:"needs,omitempty"`
	// Bindings has the most recently used first.
	Bindings []Binding `json:"sessions,omitempty"`
}

// Binding ties a conversation to one session of one provider, agent and login.
type Binding struct {
	Provider  string `json:"provider"`
	Agent     string `json:"agent"`
	Identity  string `json:"identity,omitempty"`
	SessionID string `json:"id"`
	// Worker and Host are the id and the name of the worker that last ran the session.
	Worker string `json:"worker"`
	Host   string `json:"host"`
	// Last and Fence are those of the session's latest turn. Turns is how many of the conversation's successes the
	// session knows.
	Last  turn.ID `json:"last"`
	Turns int     `json:"turns"`
	Fence uint64  `json:"fence"`
	// System is a digest of the system prompt that the session last had.
	System string `json:"system,omitempty"`
	// Carry is the running total of a CLI that reports usage cumulatively.
	Carry turn.Usage  `json:"carry,omitzero"`
	File  SessionFile `json:"file,omitzero"`
	// Open lists the calls at which the session ends. Another provider may have had their results since.
	Open []OpenCall `json:"open,omitempty"`
}

// OpenCall is a call of a caller's function that has no result yet.
type OpenCall struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// OpenCalls returns calls without their arguments.
func OpenCalls(calls []turn.ToolCall) (open []OpenCall) {
	for _, call := range calls {
		open = append(open, OpenCall{ID: call.ID, Name: call.Name})
	}
	return open
}

// Restart says that a provider's next attempt must start a new session with a prelude. A turn normally makes that
// attempt itself. One that may have had side effects cannot run again, so it leaves a Restart for the next turn.
type Restart struct {
	Provider string `json:"provider"`
	// Session is the Fence of the binding that cannot be resumed. It is 0 if the attempt resumed no session, and was
	// told more of the past than fitted.
	Session uint64             `json:"session,omitempty"`
	Reason  turn.SessionReason `json:"reason"`
}

// SessionFile describes the committed part of a portable session's file.
type SessionFile struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
	// Sum is a checksum of all Size bytes, and Tail one of the last few.
	Sum  uint32 `json:"sum"`
	Tail uint32 `json:"tail"`
}

// Cut returns the state of a conversation that starts blank with the accepted entry's turn.
func (s ConversationState) Cut(e Entry) ConversationState {
	return ConversationState{Revision: s.Revision, Since: e.Plan.Accepted, Order: e.Turn.Order}
}

// Succeed returns the state after the started entry's turn has succeeded.
func (s ConversationState) Succeed(e Entry, now time.Time) ConversationState {
	s.Last = e.Turn.ID
	s.Turns++
	s.Needs |= e.Needs
	s.Fence = e.Fence
	s.At = now
	s.Order = max(s.Order, e.Turn.Order)
	s.Forgotten = false
	s.Unfinished = nil
	if e.Plan.Seeds {
		s.Seed = e.Plan.Accepted
	}
	s.Restarts = slices.DeleteFunc(slices.Clone(s.Restarts), func(restart Restart) bool {
		return restart.Session == 0 && restart.Provider == e.Provider
	})
	return s
}

// unansweredAddition returns what a finished turn without an answer adds to its conversation, or nil for nothing.
// Whoever finishes such a turn may not have read the state, so this is only an addition, which Over applies.
func (e Entry) unansweredAddition() *ConversationState {
	addition := ConversationState{Needs: e.Needs, Start: e.forkStart()}
	// The history stays the start of the conversation, though the turn that brought it did not succeed.
	if e.Plan.Seeds {
		addition.Seed = e.Plan.Accepted
	}
	if e.Turn.MayHaveActed() && e.Turn.State != turn.Succeeded {
		addition.Unfinished = []turn.ID{e.Turn.ID}
	}
	if e.Plan.Stateless || !addition.isAddition() {
		return nil
	}
	return &addition
}

// isAddition tells an addition from a whole state, which either has a success or was derived from a stored one.
func (s ConversationState) isAddition() bool {
	return s.Turns == 0 && s.Revision == 0 && s.Fork == 0 && (s.Seed != 0 || s.Start != nil || len(s.Unfinished) > 0)
}

// Over applies a finished entry's Conversation to the state before it, and reports whether that changed anything.
// A whole state replaces the earlier one, and an addition is merged into it.
func (s ConversationState) Over(earlier ConversationState) (_ ConversationState, changed bool) {
	if !s.isAddition() {
		return s, true
	}
	// A fork or a seed counts only if its turn was the conversation's first.
	earlier, changed = earlier.startedAs(s.Start)
	if s.Seed != 0 && !earlier.hasPast() {
		earlier.Seed = s.Seed
		changed = true
	}
	if len(s.Unfinished) > 0 {
		earlier.Unfinished = newest(slices.Concat(earlier.Unfinished, s.Unfinished), maxUnfinished)
		earlier.Restarts = newest(slices.Concat(earlier.Restarts, s.Restarts), maxBindings)
		changed = true
	}
	if changed {
		earlier.Forgotten = false
		earlier.Needs |= s.Needs
	}
	return earlier, changed
}

func newest[T any](oldestFirst []T, count int) []T {
	return oldestFirst[max(len(oldestFirst)-count, 0):]
}

// RestartReason says why a provider must not resume the session whose binding has the given fence, or returns "".
// A fence of 0 asks about an attempt that has no session to resume.
func (s ConversationState) RestartReason(provider string, session uint64) turn.SessionReason {
	for _, restart := range slices.Backward(s.Restarts) {
		if restart.Provider == provider && restart.Session == session {
			return restart.Reason
		}
	}
	return ""
}

// Abandon returns the state in which a provider does not resume the session with the given fence.
func (s ConversationState) Abandon(restart Restart) ConversationState {
	s.Restarts = newest(append(slices.Clip(s.Restarts), restart), maxBindings)
	return s
}

// Bind returns the state with a session, in place of any that it replaces.
func (s ConversationState) Bind(binding Binding) ConversationState {
	others := slices.DeleteFunc(slices.Clone(s.Bindings), binding.Replaces)
	s.Bindings = append([]Binding{binding}, others[:min(len(others), maxBindings-1)]...)
	s.Restarts = slices.DeleteFunc(slices.Clone(s.Restarts), func(restart Restart) bool {
		stillBound := slices.ContainsFunc(s.Bindings, func(b Binding) bool { return b.Fence == restart.Session })
		return restart.Session != 0 && !stillBound
	})
	return s
}

// Replaces reports whether both bindings are for the same provider, agent and login.
func (b Binding) Replaces(other Binding) bool {
	return b.Provider == other.Provider && b.Agent == other.Agent && b.Identity == other.Identity
}

// Find returns the most recently used binding that matches.
func (s ConversationState) Find(matches func(Binding) bool) (Binding, bool) {
	index := slices.IndexFunc(s.Bindings, matches)
	if index < 0 {
		return Binding{}, false
	}
	return s.Bindings[index], true
}
