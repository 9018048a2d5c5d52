package lanes

import (
	"context"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// Lane is a queue of tickets with one consumer, which all workers share.
type Lane struct {
	Name string
	// Width is how many tickets may be out at once; 0 means any number.
	Width int
	// Lease is how long a ticket stays with a silent worker.
	Lease  time.Duration
	Paused bool
}

// Ticket says that a turn may be runnable.
type Ticket struct {
	Turn turn.ID `json:"turn"`
	// Seq is that of the accepted or requeued entry which made the turn wait.
	Seq  uint64 `json:"seq"`
	Lane string `json:"lane"`
}

// SpentBy reports whether the turn has moved past the ticket for good.
func (t Ticket) SpentBy(last Entry) bool {
	if last.Kind == Started {
		return last.Ticket != t.Seq
	}
	return last.Kind == Finished || last.Seq != t.Seq
}

// ClaimedTicket returns the ticket under which a started entry runs.
func (e Entry) ClaimedTicket() Ticket { return Ticket{Turn: e.Turn.ID, Seq: e.Ticket, Lane: e.Lane()} }

// Delivery is a ticket that a lane has given to a worker.
type Delivery struct {
	Ticket
	// Receipt lets any worker answer the lane for this delivery.
	Receipt string `json:"receipt"`
}

// RequestKind is what one process asks of a worker.
type RequestKind string

// Each request is answered with yes or no.
const (
	// RequestTake offers a delivery to a worker that has a free slot.
	RequestTake RequestKind = "take"
	// RequestQueue gives a delivery to a worker, to run when it has a slot.
	RequestQueue RequestKind = "queue"
	// RequestHolds asks whether the worker is running the ticket's turn.
	RequestHolds RequestKind = "holds"
	// RequestCancel asks the worker to stop the attempt that it is running.
	RequestCancel RequestKind = "cancel"
	// RequestAnswered says that the log may have an answer to one of the attempt's questions. It carries no answer.
	RequestAnswered RequestKind = "answered"
)

// WorkerRequest is a request to one worker.
type WorkerRequest struct {
	Kind     RequestKind `json:"verb"`
	Delivery Delivery    `json:"delivery"`
}

// Broadcast is news for every worker. An empty one says that the lanes may have changed.
type Broadcast struct {
	// Forget is a conversation to remove from disk and state.
	Forget turn.ConversationID `json:"forget,omitempty"`
	// EndCooldowns is a provider whose cooldowns end now. With OnlyModel, only those of that model do.
	EndCooldowns string `json:"thaw,omitempty"`
	OnlyModel    string `json:"onlyModel,omitempty"`
}

// Messenger reaches a worker by its id. An error means that the worker is gone or silent.
type Messenger interface {
	Ask(ctx context.Context, worker string, request WorkerRequest) (bool, error)
}
