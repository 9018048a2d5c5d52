package lanes

import (
	"time"

	"github.com/turnpike/turnpike/turn"
)

// Entry is one record of a turn in the log. The last one tells the whole state of the turn.
type Entry struct {
	// Seq is the entry's place in the log.
	Seq uint64 `json:"-"`
	// Tip is the last sequence on the turn's subject, which the next append must expect. It is Seq, unless a malformed
	// record lies after the entry.
	Tip    uint64 `json:"-"`
	Header `json:"-"`
	// Conversation, on a finished entry, is the conversation's new state or an addition to it: see Over.
	Conversation *ConversationState `json:"-"`
	// EncodedPayload lets the log find the entry's Payload.
	EncodedPayload []byte `json:"-"`

	Turn turn.Turn `json:"turn"`
	Plan Plan      `json:"plan"`
	// Claim is a nonce by which a worker recognises its own writes.
	Claim string `json:"claim,omitempty"`
	// Receipt is that of the claimed delivery. With it, the scheduler can return the ticket of a worker that is gone.
	Receipt string `json:"receipt,omitempty"`
	// Fence is the sequence of the latest claim. It tells the events and the session of one attempt from another's.
	Fence uint64 `json:"fence,omitempty"`
	// Previous, on a success, is the conversation's success before it.
	Previous turn.ID `json:"previous,omitempty"`
	// Unfinished, on a success, lists the turns between Previous and this one that gave no answer but may have acted.
	Unfinished []turn.ID `json:"unfinished,omitempty"`
	// LastMessageAt, on a success, is the offset of the last message in the turn's text.
	LastMessageAt int `json:"lastMessageAt,omitempty"`
}

// Payload is the large data that is stored with an entry. An accepted entry has a Request, and a finished one the rest.
type Payload struct {
	Request *turn.Request
	Text    string
	Calls   []turn.ToolCall
	// Chunk is what a portable session's file gained.
	Chunk []byte
	// Inherited goes with the Request of a fork.
	Inherited Inheritance
	// EncodedPayload is set by the first append, so that another try at it does not store the data again.
	EncodedPayload []byte
}

// Plan is what was decided when the turn was accepted, and how far along its chain the turn is.
type Plan struct {
	// Accepted is the sequence of the turn's first entry.
	Accepted uint64 `json:"accepted,omitempty"`
	// Digest tells a repeated request from another with the same key.
	Digest  string        `json:"digest,omitempty"`
	Chain   []string      `json:"chain,omitempty"`
	Timeout time.Duration `json:"timeout,omitempty"`
	// RetryWindow is how long after its first failed round the turn may still begin another.
	RetryWindow time.Duration `json:"patience,omitempty"`
	// After, if set, is the turn that this one must directly follow.
	After turn.ID `json:"after,omitempty"`
	// PlaceFree is the log sequence up to which no other turn had taken this one's place. Later checks start there.
	PlaceFree uint64 `json:"placeFree,omitempty"`
	// Seeds says that the request has history, with which the conversation is to begin.
	Seeds bool `json:"seeds,omitempty"`
	// Start is the state that the conversation is to begin with, if the request forks another. A finished entry has
	// none, since its Conversation tells the same.
	Start *ConversationState `json:"start,omitempty"`
	// Opens says that the request named no conversation, so it got a new one.
	Opens     bool `json:"opens,omitempty"`
	Stateless bool `json:"stateless,omitempty"`
	Attended  bool `json:"attended,omitempty"`
	// Approvals says that the request opted in to approvals, which may give the turn tools.
	Approvals bool `json:"approvals,omitempty"`
	// Think is the level that an OpThink sets.
	Think turn.Think `json:"think,omitempty"`
	// IdleSince, for an OpExpire, is the conversation's last entry when it was found idle. If another turn has come
	// since, the conversation is kept.
	IdleSince uint64 `json:"idleSince,omitempty"`

	// Failures holds, for this round, why each candidate before the current one failed.
	Failures []turn.Failure `json:"failures,omitempty"`
	Round    int            `json:"round,omitempty"`
	// RetryUntil is the end of the retry window, once a round has failed.
	RetryUntil time.Time `json:"retryUntil,omitzero"`
	// Cooling lists the candidates of this round that a cooldown holds back.
	Cooling []Route `json:"cooling,omitempty"`
	// Logins counts the current candidate's logins that were turned away in this round.
	Logins  int `json:"logins,omitempty"`
	Crashes int `json:"crashes,omitempty"`
	// HostFaults counts the attempts that were handed back for a fault of their host.
	HostFaults int `json:"hostFaults,omitempty"`
	// TriedAgain says that the turn has had its one retry of a failure that may have been a race.
	TriedAgain bool `json:"triedAgain,omitempty"`
	// Fresh, if set, is why the current candidate must not resume its session.
	Fresh turn.SessionReason `json:"fresh,omitempty"`
}

// Placed returns the entry with the fields that follow from its sequence in the log.
func (e Entry) Placed(seq uint64) Entry {
	e.Seq, e.Tip = seq, seq
	e.Charge = nil
	if e.Kind == Accepted {
		e.Plan.Accepted = seq
		if e.Turn.Order == 0 {
			e.Turn.Order = seq
		}
	}
	if e.Kind == Started && e.Fence == 0 {
		e.Fence = seq
	}
	return e
}

// WithAnswer returns the entry's turn with its text and its calls, which are stored apart.
func (e Entry) WithAnswer(text string, calls []turn.ToolCall) turn.Turn {
	e.Turn.Text, e.Turn.ToolCalls = text, calls
	if e.State == turn.Succeeded && e.Turn.StopReason == "" {
		e.Turn.StopReason = turn.StopEnd // The usual reason is not stored.
	}
	if e.LastMessageAt > 0 && e.LastMessageAt <= len(text) {
		e.Turn.LastMessage = text[e.LastMessageAt:]
	}
	return e.Turn
}
