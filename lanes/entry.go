// Package lanes decides who runs what, and when.
//
// The log decides; lanes only wake workers. Each change of a turn is a compare-and-set append to that turn's subject.
// A Releaser follows the log and puts a ticket on a lane for each conversation's first open turn, and a Worker claims
// the turn in the log before it runs it, so a late or repeated ticket is harmless.
package lanes

import (
	"errors"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// Kind is the change that an entry records.
type Kind string

// A turn is accepted, then started and requeued any number of times, then finished.
const (
	Accepted Kind = "accepted"
	Started  Kind = "started"
	Requeued Kind = "requeued"
	Finished Kind = "finished"
)

// Op marks a turn that a dispatcher carries out itself, in conversation order.
type Op string

// A turn with no Op goes to a model.
const (
	OpReset  Op = "reset"
	OpThink  Op = "think"
	OpForget Op = "forget"
	// OpExpire is the sweep's forget. No listing shows it.
	OpExpire Op = "expire"
)

// Erases reports whether the op removes the conversation's earlier turns.
func (o Op) Erases() bool { return o == OpForget || o == OpExpire }

// Header is the part of an entry that every dispatcher reads, so it stays small.
type Header struct {
	Kind Kind `json:"kind"`
	Op   Op   `json:"op,omitempty"`
	Route
	// Final says that no candidate follows the one that Route is for.
	Final     bool      `json:"final,omitempty"`
	NotBefore time.Time `json:"notBefore,omitzero"`
	// Awaits lists the candidates that were cooling down. Once one no longer is, NotBefore is void.
	Awaits []Route `json:"awaits,omitempty"`
	// Aside says that the turn gave up its ticket, because no worker that can run it had a slot.
	Aside bool `json:"aside,omitempty"`
	// Ticket and Holder are the claimed ticket's sequence and the claiming worker's id.
	Ticket uint64 `json:"ticket,omitempty"`
	Holder string `json:"holder,omitempty"`
	// Cancel asks the holder to stop.
	Cancel bool       `json:"cancel,omitempty"`
	State  turn.State `json:"state,omitempty"`
	Class  turn.Class `json:"class,omitempty"`
}

// Route is where a turn waits, and what it needs of a worker.
type Route struct {
	Provider string `json:"provider,omitempty"`
	// Pinned is the agent whose own lane the turn takes, if any.
	Pinned string `json:"pinned,omitempty"`
	// Agent and ModelKey are absent from the marks of earlier releases. A route without them is open to any worker
	// of its lane.
	Agent    string `json:"agent,omitempty"`
	ModelKey string `json:"modelKey,omitempty"`
}

func RouteTo(ref string) Route {
	provider, model := turn.SplitModel(ref)
	return Route{Provider: provider, ModelKey: modelKey(model)}
}

// FullRoute returns the whole route of the turn's current candidate, whichever release wrote its mark.
func (e Entry) FullRoute() Route {
	route := RouteTo(e.Turn.Model)
	route.Pinned, route.Agent = e.Pinned, e.Turn.Agent
	return route
}

// Lane returns the name of the route's lane.
func (r Route) Lane() string {
	if r.Pinned != "" {
		return "@" + r.Pinned
	}
	return r.Provider
}

// Entry is one record of a turn in the log. The last one tells the whole state of the turn.
type Entry struct {
	// Seq is the entry's place in the log.
	Seq uint64 `json:"-"`
	// Tip is what the next append must expect: Seq, unless something malformed lies after the entry.
	Tip    uint64 `json:"-"`
	Header `json:"-"`
	// Conversation, on a finished entry, is the conversation's new state.
	Conversation *ConversationState `json:"-"`
	// EncodedPayload lets the log find the entry's Cargo.
	EncodedPayload []byte `json:"-"`

	Turn turn.Turn `json:"turn"`
	Plan Plan      `json:"plan"`
	// Claim is a nonce by which a worker recognises its own writes.
	Claim string `json:"claim,omitempty"`
	// Receipt is that of the claimed delivery.
	Receipt string `json:"receipt,omitempty"`
	// Fence is the sequence of the latest claim.
	Fence uint64 `json:"fence,omitempty"`
	// Previous, on a success, is the conversation's success before it.
	Previous turn.ID `json:"previous,omitempty"`
	// Unfinished, on a success, lists the turns between Previous and this one that gave no answer but may have acted.
	Unfinished []turn.ID `json:"unfinished,omitempty"`
	// LastMessageAt, on a success, is the offset of the last message in the turn's text.
	LastMessageAt int `json:"lastMessageAt,omitempty"`
}

// Payload is the bulk that goes with an entry: the request with an accepted one, the rest with a finished one.
type Payload struct {
	Request *turn.Request
	Text    string
	// Chunk is what a portable session's file gained.
	Chunk []byte
	// EncodedPayload is set by the first append, so that another try at it does not store the bulk again.
	EncodedPayload []byte
}

// Plan is what was settled when the turn was accepted, and how far along its chain the turn is.
type Plan struct {
	// Accepted is the sequence of the turn's first entry.
	Accepted uint64 `json:"accepted,omitempty"`
	// Digest tells a repeated request from another with the same key.
	Digest  string        `json:"digest,omitempty"`
	Chain   []string      `json:"chain,omitempty"`
	Timeout time.Duration `json:"timeout,omitempty"`
	// RetryWindow is how long after its first failed round the turn may still begin another.
	RetryWindow time.Duration `json:"patience,omitempty"`
	After       turn.ID       `json:"after,omitempty"`
	// Seeds says that the request has history, and Opens that it named no conversation.
	Seeds     bool `json:"seeds,omitempty"`
	Opens     bool `json:"opens,omitempty"`
	Stateless bool `json:"stateless,omitempty"`
	Attended  bool `json:"attended,omitempty"`
	// Think is the level that an OpThink sets.
	Think turn.Think `json:"think,omitempty"`
	// IdleSince is the conversation's last entry as the sweep saw it. An OpExpire is void if another has come since.
	IdleSince uint64 `json:"idleSince,omitempty"`

	// Failures holds, for this round, why each candidate before the current one failed.
	Failures   []turn.Failure `json:"failures,omitempty"`
	Round      int            `json:"round,omitempty"`
	RetryUntil time.Time      `json:"retryUntil,omitzero"`
	// Cooling lists the candidates of this round that a cooldown holds back.
	Cooling []Route `json:"cooling,omitempty"`
	// Logins counts the current candidate's logins that were turned away in this round.
	Logins  int `json:"logins,omitempty"`
	Crashes int `json:"crashes,omitempty"`
	// TriedAgain says that the turn has had its one retry of a failure that may have been a race.
	TriedAgain bool `json:"triedAgain,omitempty"`
	// Fresh, if set, is why the current candidate must not resume its session.
	Fresh turn.SessionReason `json:"fresh,omitempty"`
}

// Placed returns the entry as it is known once it lies at seq.
func (e Entry) Placed(seq uint64) Entry {
	e.Seq, e.Tip = seq, seq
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

// WithText returns the entry's turn with its text, which is stored apart.
func (e Entry) WithText(text string) turn.Turn {
	e.Turn.Text = text
	if e.LastMessageAt > 0 && e.LastMessageAt <= len(text) {
		e.Turn.LastMessage = text[e.LastMessageAt:]
	}
	return e.Turn
}

// Waiting reports whether the turn is neither running nor finished.
func (m Header) Waiting() bool { return m.Kind == Accepted || m.Kind == Requeued }

// Check refuses a mark that no version of Turnpike in this format writes.
func (m Header) Check() error {
	switch {
	case m.Kind == Finished && m.State.Finished():
	case m.Kind == Started && m.Holder != "" && m.Ticket > 0:
	case m.Waiting() && (m.Provider != "" || m.Op != ""):
	default:
		return errors.New("its mark is incomplete")
	}
	return nil
}

// Erased reports whether the mark records that the conversation's earlier turns are gone.
func (m Header) Erased() bool { return m.Op.Erases() && m.State == turn.Succeeded }
