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
	// OpExpire forgets a conversation that has been idle for the whole retention. No listing shows it.
	OpExpire Op = "expire"
)

// Erases reports whether the op removes the conversation's earlier turns.
func (o Op) Erases() bool { return o == OpForget || o == OpExpire }

// Header is the part of an entry that every dispatcher reads, so it stays small.
type Header struct {
	Kind Kind `json:"kind"`
	Op   Op   `json:"op,omitempty"`
	Route
	// Batch says that the turn has turn.PriorityBatch.
	Batch bool `json:"batch,omitempty"`
	// Final says that no candidate follows the one that Route is for.
	Final bool `json:"final,omitempty"`
	// NotBefore is the earliest time for the next attempt.
	NotBefore time.Time `json:"notBefore,omitzero"`
	// Awaits lists the candidates whose cooldowns the turn waits for. If one ends early, NotBefore no longer applies.
	Awaits []Route `json:"awaits,omitempty"`
	// Aside says that the turn gave up its ticket, because no worker that can run it had a slot.
	Aside bool `json:"aside,omitempty"`
	// AwaitsWorkspace says that the turn gave up its ticket, because another turn was writing in its workspace.
	AwaitsWorkspace bool `json:"awaitsWorkspace,omitempty"`
	// Ticket and Holder are the claimed ticket's sequence and the claiming worker's id. On a waiting entry, Ticket
	// marks a turn that is nominated for one of its account's maxRunning places.
	Ticket uint64 `json:"ticket,omitempty"`
	Holder string `json:"holder,omitempty"`
	// Cancel asks the holder to stop.
	Cancel bool `json:"cancel,omitempty"`
	// Asking says that a running turn has a pending approval.
	Asking bool `json:"asking,omitempty"`
	// State and Class are those of a finished turn.
	State turn.State `json:"state,omitempty"`
	Class turn.Class `json:"class,omitempty"`
	// Charge is what this very entry adds to the usage. An Entry has it only until it is placed in the log, so that
	// the entry which is made from it does not charge the same again.
	Charge *Charge `json:"charge,omitempty"`
}

// Route is where a turn waits, and what it needs of a worker.
type Route struct {
	Provider string `json:"provider,omitempty"`
	// Pinned is the agent whose own lane the turn takes, if any.
	Pinned string `json:"pinned,omitempty"`
	// Agent and ModelKey tell which workers can run the turn; ModelKey is a hash of the model's name. Earlier releases
	// wrote neither, and a route without them is open to any worker of its lane.
	Agent    string `json:"agent,omitempty"`
	ModelKey string `json:"modelKey,omitempty"`
	// Needs are those of the turn's request. Once they are known, those of its conversation are added.
	Needs Needs `json:"needs,omitempty"`
}

// RouteTo returns the route of a provider/model, without an agent.
func RouteTo(ref string) Route {
	provider, model := turn.SplitModel(ref)
	return Route{Provider: provider, ModelKey: modelKey(model)}
}

// FullRoute returns the whole route of the turn's current candidate, whichever release wrote its header.
func (e Entry) FullRoute() Route {
	route := RouteTo(e.Turn.Model)
	route.Pinned = e.Pinned
	route.Agent = e.Turn.Agent
	route.Needs = e.Needs
	return route
}

// Lane returns the name of the route's lane.
func (r Route) Lane() string {
	if r.Pinned != "" {
		return "@" + r.Pinned
	}
	return r.Provider
}

// Waiting reports whether the turn is neither running nor finished.
func (h Header) Waiting() bool { return h.Kind == Accepted || h.Kind == Requeued }

// Check refuses a header that no version of Turnpike in this format writes.
func (h Header) Check() error {
	switch {
	case h.Kind == Finished && h.State.Finished():
	case h.Kind == Started && h.Holder != "" && h.Ticket > 0:
	case h.Waiting() && (h.Provider != "" || h.Op != ""):
	default:
		return errors.New("its header is incomplete")
	}
	return nil
}

// Erased reports whether the header records that the conversation's earlier turns are gone.
func (h Header) Erased() bool { return h.Op.Erases() && h.State == turn.Succeeded }
