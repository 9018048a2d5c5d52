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

// ConversationState is a conversation's state between turns. It travels in a finished entry, so a superseded worker cannot write
// it, and dispatchers copy it to the sessions bucket before they release the next turn.
type ConversationState struct {
	// Revision is that of the bucket's value from which this one was derived.
	Revision uint64 `json:"revision,omitempty"`
	// Since is the log sequence of the latest reset or forget. Nothing before it reaches a model again.
	Since     uint64 `json:"since,omitempty"`
	Forgotten bool   `json:"forgotten,omitempty"`
	// Seed is the accepted entry whose request has the history that the conversation began with.
	Seed uint64 `json:"seed,omitempty"`
	// Last is the latest success, Turns the number of successes since Since, and Fence the latest one's.
	Last  turn.ID   `json:"last,omitempty"`
	Turns int       `json:"turns,omitempty"`
	Fence uint64    `json:"fence,omitempty"`
	At    time.Time `json:"at,omitzero"`
	// Order is the highest Turn.Order that has succeeded.
	Order uint64     `json:"order,omitempty"`
	Think turn.Think `json:"think,omitempty"`
	// Unfinished lists the turns since the latest success that gave no answer but may have acted, oldest first.
	Unfinished []turn.ID `json:"unfinished,omitempty"`
	// Restarts lists what the next attempt on a provider must not repeat, oldest first.
	Restarts []Restart `json:"restarts,omitempty"`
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
	// Last and Fence are those of the session's latest turn. Turns is how many of the conversation's it knows.
	Last  turn.ID `json:"last"`
	Turns int     `json:"turns"`
	Fence uint64  `json:"fence"`
	// System is a digest of the system prompt that the session last had.
	System string `json:"system,omitempty"`
	// Carry is the running total of a CLI that reports usage cumulatively.
	Carry turn.Usage  `json:"carry,omitzero"`
	File  SessionFile `json:"file,omitzero"`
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
	// Sum covers all Size bytes, and Tail the last few.
	Sum  uint32 `json:"sum"`
	Tail uint32 `json:"tail"`
}

// Cut returns the memory of a conversation that starts blank with the accepted entry's turn.
func (m ConversationState) Cut(e Entry) ConversationState {
	return ConversationState{Revision: m.Revision, Since: e.Plan.Accepted, Order: e.Turn.Order}
}

// Succeed returns the memory after the started entry's turn has succeeded.
func (m ConversationState) Succeed(e Entry, now time.Time) ConversationState {
	m.Last, m.Turns, m.Fence, m.At = e.Turn.ID, m.Turns+1, e.Fence, now
	m.Order, m.Forgotten, m.Unfinished = max(m.Order, e.Turn.Order), false, nil
	if e.Plan.Seeds {
		m.Seed = e.Plan.Accepted
	}
	m.Restarts = slices.DeleteFunc(slices.Clone(m.Restarts), func(restart Restart) bool {
		return restart.Session == 0 && restart.Provider == e.Provider
	})
	return m
}

// unansweredAddition returns what a finished turn without an answer adds to its conversation, or nil for nothing.
// Whoever finishes such a turn may not have read the memory, so this is only an addition, which Over applies.
func (e Entry) unansweredAddition() *ConversationState {
	var addition ConversationState
	// The history stays the start of the conversation, though the turn that brought it did not succeed.
	if e.Plan.Seeds {
		addition.Seed = e.Plan.Accepted
	}
	if e.Turn.State != turn.Succeeded && slices.ContainsFunc(e.Turn.Attempts, func(a turn.Attempt) bool { return a.SideEffects }) {
		addition.Unfinished = []turn.ID{e.Turn.ID}
	}
	if e.Plan.Stateless || !addition.isAddition() {
		return nil
	}
	return &addition
}

func (m ConversationState) isAddition() bool {
	return m.Turns == 0 && m.Revision == 0 && (m.Seed != 0 || len(m.Unfinished) > 0)
}

// Over returns the conversation's state once a finished entry's memory follows an earlier one, and whether it changed.
func (m ConversationState) Over(earlier ConversationState) (_ ConversationState, changed bool) {
	if !m.isAddition() {
		return m, true
	}
	// A turn with a seed may have lost the race to be first.
	if m.Seed != 0 && earlier.Turns == 0 && earlier.Seed == 0 {
		earlier.Seed, earlier.Forgotten, changed = m.Seed, false, true
	}
	if len(m.Unfinished) > 0 {
		all := slices.Concat(earlier.Unfinished, m.Unfinished)
		earlier.Unfinished, earlier.Forgotten, changed = newest(all, maxUnfinished), false, true
	}
	if len(m.Restarts) > 0 {
		earlier.Restarts, changed = newest(slices.Concat(earlier.Restarts, m.Restarts), maxBindings), true
	}
	return earlier, changed
}

func newest[T any](oldestFirst []T, count int) []T {
	return oldestFirst[max(len(oldestFirst)-count, 0):]
}

// RestartReason says why a provider must not resume the session whose binding has the given fence, or returns "".
// A fence of 0 asks about an attempt that has no session to resume.
func (m ConversationState) RestartReason(provider string, session uint64) turn.SessionReason {
	for _, restart := range m.Restarts {
		if restart.Provider == provider && restart.Session == session {
			return restart.Reason
		}
	}
	return ""
}

// Bind returns the memory with a session, in place of any that it replaces.
func (m ConversationState) Bind(binding Binding) ConversationState {
	others := slices.DeleteFunc(slices.Clone(m.Bindings), binding.Replaces)
	m.Bindings = append([]Binding{binding}, others[:min(len(others), maxBindings-1)]...)
	m.Restarts = slices.DeleteFunc(slices.Clone(m.Restarts), func(restart Restart) bool {
		stillBound := slices.ContainsFunc(m.Bindings, func(b Binding) bool { return b.Fence == restart.Session })
		return restart.Session != 0 && !stillBound
	})
	return m
}

// Replaces reports whether both bindings are for the same provider, agent and login.
func (b Binding) Replaces(other Binding) bool {
	return b.Provider == other.Provider && b.Agent == other.Agent && b.Identity == other.Identity
}

// Find returns the most recently used binding that matches.
func (m ConversationState) Find(matches func(Binding) bool) (Binding, bool) {
	index := slices.IndexFunc(m.Bindings, matches)
	if index < 0 {
		return Binding{}, false
	}
	return m.Bindings[index], true
}
