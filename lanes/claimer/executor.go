package claimer

import (
	"context"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/turn"
)

// Executor is the part of a worker that knows backends. The claimer decides which turns to run; the executor runs them.
type Executor interface {
	// Configured returns what the fleet is told about the worker's config.
	Configured() Configured
	// Offers returns how each of the worker's providers stands, in a slice that the caller may change.
	Offers() []turn.Offer
	// MissingWorkspaces lists the agents whose turns the worker must leave to others.
	MissingWorkspaces() []string
	// Withdrawn says why the host can run nothing for now, or is empty.
	Withdrawn() string
	// OffersChanged signals that Configured, Offers, MissingWorkspaces or Withdrawn has news.
	OffersChanged() <-chan struct{}
	// Width is how many of a lane's turns the worker's own config allows at once; 0 means any number.
	Width(lane string) int
	// Renew sets the time at which every CLI is killed, even if the worker is frozen by then.
	Renew(until time.Time)
	// PlanAttempt tells what an attempt at the entry's turn would be like on this worker.
	PlanAttempt(entry lanes.Entry, state lanes.ConversationState) AttemptPlan
	// Execute makes the claimed attempt, and commits it with claim.Succeed or claim.Fail. When ctx ends, it kills
	// the CLI and fails. If it returns a channel, the turn keeps its slot and its lane until that is closed, because
	// a CLI may linger after it has answered.
	Execute(ctx context.Context, claim *Claim) (released <-chan struct{})
	// Forget removes what the worker keeps of a conversation.
	Forget(conversation turn.ConversationID)
}

// Configured is what follows for the fleet from the config that a worker has in force.
type Configured struct {
	State fleet.ConfigState
	// Agents lists the agents that are pinned to the worker. The caller must not change it.
	Agents []string
	// ReloadedAt is when the config was put in force, or zero if the worker started with it.
	ReloadedAt time.Time
}

// AttemptPlan is what is known of an attempt before its turn is claimed.
type AttemptPlan struct {
	Offer turn.Offer
	// NoWorkspace says that the worker lacks the workspace of the turn's agent.
	NoWorkspace bool
	// SideEffects says that the attempt is able to change something outside its conversation.
	SideEffects bool
	// Workspace is the folder that the attempt can write in, and must have to itself. It is empty if there is none.
	Workspace string
	// WarmWorker is the id of the worker that may still have the session's process.
	WarmWorker string
	// SessionHost is set for a session that cannot move: only workers with this name can resume it.
	SessionHost string
}
